"""Cuts text into the words that are indexed and asked for."""

import re
from collections.abc import Iterable
from itertools import islice

from tensortriage_core.event import Event

MAX_WORD = 64
SEARCHED_FACETS = ("cause", "owner", "gpu", "gpu_vendor", "model", "architecture", "format", "quant", "loader", "os")

_MAX_PARTS = 64  # of one name
_NAME = re.compile(r"[^\W_]+(?:[-_.]+[^\W_]+)*")
_JOINT = re.compile(r"[-_.]+")
# After a joint, at a capital inside a name, and at each character of a script that is written without spaces.
_PART_START = re.compile(
    r"^|(?<=_)|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?=[\u3040-\u9fff])|(?<=[\u3040-\u9fff])"
)


def words_in(text: str) -> list[str]:
    """A name such as `ComfyUI-GGUF` or `nodes.py` is one word."""
    return list(dict.fromkeys(name.casefold()[:MAX_WORD] for name in _names(text)))


def indexed_words(texts: Iterable[str]) -> list[str]:
    """Each name from each of its parts on. Words match by their starts, so `state_dict` finds `load_state_dict`."""
    names = dict.fromkeys(name for text in texts for name in _names(text))
    starts = ((name, part.start()) for name in names for part in islice(_PART_START.finditer(name), _MAX_PARTS))
    return list(dict.fromkeys(word for name, at in starts if (word := name[at:].lstrip("_").casefold()[:MAX_WORD])))


def setup_of(event: Event) -> list[str]:
    """The machine, the model and the plug-in."""
    software, hardware = event.evidence.software, event.evidence.hardware
    texts = [
        *map(event.facets.get, SEARCHED_FACETS),
        *((software.node, software.node_package) if software else ()),
        *(gpu.name for gpu in (hardware.gpus if hardware else ())),
        event.issue.title if event.issue else None,
    ]
    return [text for text in texts if text]


def messages_of(event: Event) -> list[str]:
    return [*(f"{error.type}: {error.message}" for error in event.exceptions), *event.native_lines]


def places_of(event: Event) -> list[str]:
    """The functions and files of its stacks, innermost first, and the signature that follows from them."""
    places = [f"{frame.function} {frame.path}" for error in event.exceptions for frame in reversed(error.frames)]
    return [event.signature.text, *places] if event.signature else places


def _names(text: str) -> list[str]:
    return [_JOINT.sub("_", name) for name in _NAME.findall(text)]
