"""Gives one card one name, however a driver or a person wrote it."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern

_MAX_NAME = 200
_TRADEMARK = lazy_pattern(r"\((?:R|TM)\)|[®™]", re.IGNORECASE)
_LAPTOP = lazy_pattern(
    r"[ _-]?(?:Generation )?(?:\d+ ?GB? )?(?:\(?Laptop|\(?Mobile|with Max-Q|Max-Q Design)", re.IGNORECASE
)
_DECORATION = lazy_pattern(
    r"^(?:cuda|xpu|mps|privateuseone):?\d* *| : \w+$|^(?:NVIDIA|AMD|Intel) (?=\S)|GeForce ", re.I
)
_VENDORS = {
    "NVIDIA": lazy_pattern(r"nvidia|geforce|quadro|tesla|\b[rg]tx", re.IGNORECASE),
    "AMD": lazy_pattern(r"\bamd\b|radeon|instinct|\bgfx\d", re.IGNORECASE),
    "Intel": lazy_pattern(r"\bintel\b|\barc\b|\biris\b", re.IGNORECASE),
    "Apple": lazy_pattern(r"\bapple\b", re.IGNORECASE),
}
_SPELLING = {
    word.upper(): word for word in ("Ti", "Xp", "Pro", "Max", "Ultra", "Flex", "Orin", "Xavier", "Thor", "Nano")
}


class GpuModel(NamedTuple):
    name: str
    vendor: str | None = None
    architecture: str | None = None
    capability: str | None = None  # "8.6", or "gfx1100"


class GpuMention(NamedTuple):
    start: int
    end: int
    model: GpuModel
    bare: bool  # "4090" or "T4", which are cards only in the right company


def identify_gpu(name: str) -> GpuModel:
    """The card that a name stands for. One that the table lacks keeps its name."""
    return _identify_gpu(name[:_MAX_NAME])


@lru_cache(maxsize=512)
def _identify_gpu(name: str) -> GpuModel:
    name = " ".join(_TRADEMARK.sub(" ", name).split())
    vendor = next((vendor for vendor, pattern in _VENDORS.items() if pattern.search(name)), None)
    for mention in gpu_mentions(name):
        if vendor in (None, mention.model.vendor):
            return mention.model
    return _model(_DECORATION.sub("", _DECORATION.sub("", name)), vendor)


def gpu_mentions(line: str) -> list[GpuMention]:
    """Every card that a line may name, earliest and then longest first."""
    line = _TRADEMARK.sub("", line)
    return sorted(_mentions(line), key=lambda mention: (mention.start, -mention.end))


def _mentions(line: str) -> Iterator[GpuMention]:
    for pattern, entry in _names():
        for match in pattern.finditer(line):
            words = [_SPELLING.get(part.strip().upper(), part.strip().upper()) for part in match.groups() if part]
            name = " ".join(entry["name"].format(*words, "", "", "").split())
            if entry["vendor"] == "NVIDIA" and _LAPTOP.match(line, match.end()):
                name += " Laptop"
            yield GpuMention(match.start(), match.end(), _model(name, entry["vendor"]), "bare" in entry)


@cache
def _names() -> list[tuple[re.Pattern[str], dict[str, str]]]:
    # A name stands alone, or follows a count: "8xH100", "2*4090".
    return [
        (lazy_pattern(rf"(?:(?<![a-z0-9.])|(?<=\dx))(?:{entry['pattern']})(?=x\d|[^a-z0-9.]|\.(?!\d)|$)", re.I), entry)
        for entry in knowledge("gpus")["names"]
    ]


def _model(name: str, vendor: str | None) -> GpuModel:
    for card in knowledge("gpus")["cards"]:
        if vendor in (None, card["vendor"]) and re.match(card["cards"], name):
            return GpuModel(name, card["vendor"], card["architecture"], card.get("capability"))
    return GpuModel(name, vendor)


def is_integrated(name: str) -> bool:
    """Whether a name is that of a processor's own graphics."""
    return bool(re.search(knowledge("gpus")["integrated"], _TRADEMARK.sub("", name[:_MAX_NAME])))


def architecture_of(capability: str) -> str | None:
    """The architecture of a card that the table lacks, from the capability that its driver reports."""
    known = (card["architecture"] for card in knowledge("gpus")["cards"] if card.get("capability") == capability)
    return next(known, None)
