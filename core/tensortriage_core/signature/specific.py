"""Tells the messages that name one bug from those that any code can raise."""

import re

from tensortriage_core.event import NATIVE_CRASH
from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern
from tensortriage_core.memo import remembered
from tensortriage_core.signature.messages import Gist

MIN_WORDS = 4  # or one fewer, if none is a filler

_KNOWN = knowledge("messages")["specific"]
_STOCK = lazy_pattern("|".join(_KNOWN["stock"]), re.IGNORECASE)
_NAME = lazy_pattern(_KNOWN["name"])
# A name so long is one bug, whichever subclass lacks it.
_LONG_MEMBER = lazy_pattern(r"^[A-Z]\w* (has no attribute (?=\w{16})[a-z]+_[a-z]+_\w+)$")
_FILLERS = frozenset(_KNOWN["fillers"])
_WIDESPREAD = lazy_pattern(_KNOWN["widespread"])
_MISSING_LIBRARY = lazy_pattern(
    rf"No\ module\ named\ (?:{_KNOWN['everyday_modules']}|{knowledge('parties')['libraries']})$", re.VERBOSE
)
_TYPES = lazy_pattern(r"^(?:(?:[\w.]*(?:Error|Exception|Warning)|(?i:error|fatal)): |ERROR )+")
_UNTYPED = ("Error", NATIVE_CRASH)
_WORD = lazy_pattern(r"(?<![<\w])(?:[A-Za-z]\w+|[^\W\d_a-zA-Z]{2,4})")
_OPTIONAL_ENDING = lazy_pattern(_KNOWN["optional_ending"])
_NOT_WORDS = lazy_pattern(r"[\W_]+")


def specific_messages(kind: str, gist: Gist) -> list[str]:
    """A gist's letters without its type, which a dialog leaves out. Empty if they could be any bug's.

    Each layer of a program puts its own words before a reason, so the reason counts alone too.
    """
    text = _OPTIONAL_ENDING.sub("", _TYPES.sub("", gist.text.removeprefix(f"{kind}: ")))
    if gist.scope in ("device", "build") or text == kind:
        return []
    messages = [text] if _is_specific(text) else []
    if (kind in _UNTYPED or (messages and not gist.known)) and (reason := _reason_in(text)):
        messages.append(reason)
    messages += _LONG_MEMBER.findall(text)
    return list(dict.fromkeys(_NOT_WORDS.sub("", it).lower() for it in messages))


def _reason_in(text: str) -> str | None:
    """The shortest end after a colon that is specific by itself."""
    ends = (text[colon.end() :] for colon in reversed(list(re.finditer(": |(?<=error):", text))))
    return next((it for it in ends if " " in it and _is_specific(it)), None)


def is_widespread(gist: Gist) -> bool:
    return bool(_WIDESPREAD.search(gist.text) or _MISSING_LIBRARY.match(gist.text))


@remembered
def _is_specific(text: str) -> bool:
    own = _STOCK.sub(" ", text)
    words = _WORD.findall(own.lower())
    return len(words) + _FILLERS.isdisjoint(words) >= MIN_WORDS or _NAME.search(own) is not None
