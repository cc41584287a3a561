"""The card, the driver and the machine that a report names."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from tensortriage_core.evidence import Gpu, Hardware
from tensortriage_core.facets import normalize
from tensortriage_core.gpus import GpuMention, gpu_mentions, identify_gpu, is_integrated
from tensortriage_core.logs.facts.search import first, size_bytes

MAX_GPU_LINES = 400
_MAX_LINE = 2000

# Lines in which a tool printed the card's name.
_LISTED = re.compile(
    r"""(?ix)
      (?: \bGPU\ ?\d[\d,]*: | \bDevice\ \d+: | \b(?:Name|Device):\ (?:cuda|xpu):\d | Marketing\ Name: | Card\ Series:
        | \bGPU\ (?:type|name|model): | \bAccelerator: | \bGPU\ models\ and\ configuration:(?!\ GPU)
        | \bggml_vulkan:\ \d\ = | \binference\ compute\b.{0,200}?\ (?:name|description)="(?=[^"]{0,60}\ )
        | \|\ {1,3}\d{1,2}\ \ (?=[a-z])
      ) [ \t]* (?P<name> [^\n,|"]{3,80}? )
      (?= \ \ | \ :\  | \ \(UUID | \ O(?:n|ff)\ | \ ?(?:[+&;]|and\ |GPU\ ?\d:) | [,|"\n] | $ )
    """
)
_PROCESSOR = re.compile(r"(?i)\b(?:ryzen|epyc|xeon|threadripper|core\(tm\)|processor|cpu)\b")
_WORTH_READING = re.compile(
    r"(?i)rtx|gtx|nvidia|geforce|quadro|tesla|titan|radeon|jetson|spark|vega|\barc\b|gpu|card|显卡|vram|\brx|\bmac|apple"
    r"|\dx|(?<![a-z\d])(?:g?[abhlptvw]|mi|gh|r)\d{1,4}[a-z]?(?![a-z\d])|\bm[1-6]\b|\b[1-9]\d[05-9]0(?![\d.:])"
)
_CARD_WORD = re.compile(r"(?i)gpu|card|vram|graphics|显卡|卡|nvidia|hardware")
_COUNT_OR_PREPOSITION = re.compile(
    r"(?i)(?:\d ?[x×*] ?|\b(?:on|with|using|use|my|have|dual|single|two|four|colab|kaggle)(?: an?| the| \d)? )$"
)
_TIMES_OR_SIZE = re.compile(r"(?i) ?(?:[x×*] ?\d{1,2}\b|\(?\d{1,3} ?GB?\b)")
_OTHER_CARD = re.compile(
    r"(?i)(?:support(?:s|ed)?|requires?|such as|e\.g\.,?|(?<!not )(?<!n't )works?|fine|ok|well|unlike|than)"
    r"(?: (?:only|on|with|in|for|an?|the|my|nvidia|amd))* \(?$"
)
_NOT_A_CARD = re.compile(r"(?i)(?:line|port|pid|step|size|length|len|seed|cuda|rank|#|=|:)\s?$")
_SIZE = r"(\d{1,6}(?:\.\d+)? ?[MG]i?B?)\b"


def read_hardware(statements: str, text: str) -> Hardware | None:
    hardware = Hardware(
        gpus=_gpus(statements),
        driver=first(statements, r"\bdriver(?: version)?[ \t]*[:=]?[ \t]*(\d{3}\.\d{1,3}(?:\.\d{1,3})?)\b"),
        ram_bytes=size_bytes(
            first(
                statements,
                rf"\b(?:total )?RAM[ \t]*:?[ \t]*{_SIZE}",
                r"(?<![\w.])(\d{1,4} ?GB?) (?:of )?(?:system )?RAM\b",
            )
        ),
        os=_system(statements, text),
    )
    return None if hardware == Hardware() else hardware


def _gpus(text: str) -> tuple[Gpu, ...]:
    """The card that does the work, and before it the integrated graphics if a tool listed those first."""
    listed = [name for match in islice(_LISTED.finditer(text), MAX_GPU_LINES) if _is_card(name := match["name"])]
    cards = [name for name in listed if not is_integrated(name)]
    known = [name for name in cards if identify_gpu(name).architecture]
    name = next(iter(known or cards), None) or _most_mentioned(text) or next(iter(listed), None)
    if name is None:
        return ()
    if listed and is_integrated(listed[0]) and not is_integrated(name):
        return Gpu(name=listed[0].strip(), index=0), Gpu(name=name.strip())
    capability = first(
        text,
        r"compute(?<!GPUs with compute) capability[ \t]*(?:among GPUs detected)?:?[ \t]*\(?(\d{1,2}\.\d)\b",
        r"\b(?:Name|arch):[ \t]*(gfx\w+)",
    )
    return (Gpu(name=name.strip(), total_bytes=_vram(text, name), capability=capability),)


def _is_card(name: str) -> bool:
    """rocminfo lists processors under the same heading as cards."""
    card = identify_gpu(name)
    return card.architecture is not None or (card.vendor is not None and not _PROCESSOR.search(name))


def _most_mentioned(text: str) -> str | None:
    lines = (line[:_MAX_LINE] for line in dict.fromkeys(text.split("\n")))
    worth_reading = sorted(filter(_WORTH_READING.search, lines), key=lambda line: not _CARD_WORD.search(line))
    votes: Counter[str] = Counter()
    for line in worth_reading[:MAX_GPU_LINES]:
        for name in _cards_in(line):
            votes[name] += 3 if re.match(r"(?i)[\W_]*(?:gpus?|graphics|video card|hardware|显卡)\b", line) else 1
    return max(votes, key=lambda name: (not is_integrated(name), votes[name]), default=None)


def _cards_in(line: str) -> Iterator[str]:
    line = re.sub(r"(?i)\((?:R|TM)\)|[®™]", "", line)
    end = 0
    for mention in gpu_mentions(line):
        if mention.start >= end and _is_meant(mention, line):
            yield mention.model.name
        end = max(end, mention.end)


def _is_meant(mention: GpuMention, line: str) -> bool:
    """False for a card that is only held up as an example, and for a number that merely looks like one."""
    before, after = line[max(mention.start - 60, 0) : mention.start], line[mention.end : mention.end + 30]
    if _OTHER_CARD.search(before) or re.match(r"(?i)\+| or (?:newer|later|above)|B\b", after):
        return False
    if not mention.bare:
        return True
    if re.match(r"(?i)[-:/]\d| ?(?:[KM]i?B|bytes|tokens|ms)\b", after) or before.endswith(("-", "/", "_")):
        return False
    if (
        _COUNT_OR_PREPOSITION.search(before)
        or _TIMES_OR_SIZE.match(after)
        or line.strip(" -*`") == line[mention.start : mention.end]
    ):
        return True
    labelled = re.search(r"(?i)(?:gpus?|card|显卡)\W{0,3}$", before)
    return bool(labelled or (_CARD_WORD.search(before[-25:] + after[:12]) and not _NOT_A_CARD.search(before)))


def _vram(text: str, name: str) -> int | None:
    number = first(name, r"(\d{2,4})") or re.escape(name[-6:])
    return size_bytes(
        first(
            text,
            r"\d+MiB / +(\d+MiB)",
            r"Total VRAM:? (\d+ MB)",
            r"(?<!Torch )VRAM Total: (\d+)",
            rf"{number}[^\n,]{{0,20}}, (\d+ MiB)",
            rf"(?<!\d){number}[a-z]?(?:[ _-]?(?:ti|super|xtx?|laptop|gpu|sxm\d?|pcie|nvl|with))*"
            r"[ _,(-]{0,2}(\d{1,3} ?GB?)\b(?! RAM)",
            r"^\W*VRAM\W{1,4}(\d{1,3} ?GB?)\b",
            r"(?<![\w.])(\d{1,3} ?GB?) (?:of )?VRAM\b",
        )
    )


def _system(statements: str, text: str) -> str | None:
    """The paths are the best witness: someone who says "Windows" may be running under WSL."""
    if re.search(r'(?:File "?|^)[A-Za-z]:\\|\\site-packages\\|Windows fatal exception|\[WinError ', text, re.MULTILINE):
        return "Windows"
    if re.search(r'File "?/(?:Users|Volumes|Applications|Library|opt/homebrew)/', text):
        return "macOS"
    if re.search(r'File "?/(?:home|root|usr/lib|mnt|content|workspace|sgl-workspace|kaggle)\b|/dist-packages/', text):
        return "Linux"
    stated = first(
        statements,
        r"^\W*(?:OS|(?:Python )?platform|Operating System)\W{1,30}(windows|nt\b|linux|ubuntu|debian|centos|mac|darwin)",
        r"\b(win(?:dows)? ?1[01]|macOS|Ubuntu)\b",
    )
    if stated:
        return normalize("os", stated)
    has_apples_python = re.search(r"\[Clang [\d.]{1,12} \(clang-\d", text)  # by its banner
    return "macOS" if has_apples_python else None
