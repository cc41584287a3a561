"""How pages word numbers, times and users' text."""

import math
import re
from datetime import date, datetime, timezone
from urllib.parse import urlsplit

from markupsafe import Markup, escape

_AGES = ((365 * 86400, "y"), (30 * 86400, "mo"), (86400, "d"), (3600, "h"), (60, "m"))
_GITHUB_THREAD = re.compile(r"github\.com/([\w-]+/[\w.-]+)/(?:issues|pull|discussions)/([0-9]+)")


def ago(moment: datetime) -> str:
    elapsed_s = (datetime.now(timezone.utc) - moment).total_seconds()
    return next((f"{int(elapsed_s // size)}{unit} ago" for size, unit in _AGES if elapsed_s >= size), "just now")


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b}"


def timestamp(moment: datetime) -> str:
    return f"{day(moment)} {moment:%Y, %H:%M:%S} UTC"


def number(value: float) -> str:
    """A count in full, or a measurement to four figures."""
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "NaN"
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.4g}"
    return text.replace("inf", "∞").replace("e+", "e")


def compact(count: float) -> str:
    """A count in at most five characters: 982, 12.4k, 3.1M."""
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= size * 0.9995:
            return f"{count / size:.3g}{unit}"
    return f"{count:.3g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def percent(share: float) -> str:
    """A share that never rounds to none or to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{round(share * 100, 1):g}%" if share < 0.1 else f"{share:.0%}"


def in_sentence(label: str) -> str:
    """A label without its opening capital, unless that begins an initialism or a name."""
    return label if label[:2].isupper() or label == "Python" else label[:1].lower() + label[1:]


def code_spans(text: str) -> Markup:
    """Plain text in which `backticks` mark code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else escape(p) for i, p in enumerate(parts))


def web_link(url: str, label: str | None = None) -> Markup:
    """A link if `url` is http(s), and text otherwise. By default it reads as its address."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return escape(label or url)
    if not url.lower().startswith(("http://", "https://")) or not parts.hostname:
        return escape(label or url)
    address = parts.hostname.removeprefix("www.") + parts.path.rstrip("/")
    if thread := _GITHUB_THREAD.fullmatch(address):
        address = f"{thread[1]}#{thread[2]}"
    return Markup('<a href="{}" rel="noopener noreferrer nofollow">{}</a>').format(url, label or address)


FILTERS = (ago, code_spans, compact, in_sentence, number, percent, plural, timestamp, web_link)
