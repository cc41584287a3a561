"""What frames say about a failure: whose code is responsible, and what the host was doing."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tensortriage_core.event import Event, Frame
from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern
from tensortriage_core.memo import remembered
from tensortriage_core.paths import PLUGIN_FOLDERS, SOURCE_FOLDERS

_KNOWN = knowledge("frames")
_PLUMBING_PACKAGES = frozenset(_KNOWN["plumbing"]["packages"])
_NOT_PLUMBING = lazy_pattern(_KNOWN["plumbing"]["except"])
_PLUMBING_FRAME = lazy_pattern("|".join(_KNOWN["plumbing"]["frames"]))
_DISPATCHER = lazy_pattern(_KNOWN["plumbing"]["dispatchers"])
_ZIPPED = lazy_pattern(_KNOWN["plumbing"]["zipped"])
_CHECK = lazy_pattern(_KNOWN["plumbing"]["checks"])
_PHASES = {phase: lazy_pattern(pattern, re.IGNORECASE) for phase, pattern in _KNOWN["phases"].items()}
_WEAK_PHASES = {phase: lazy_pattern(pattern) for phase, pattern in _KNOWN["weak_phases"].items()}
_DOWNLOAD_SUFFIX = lazy_pattern(r"-(?:main|master)$")
_BUILD_SUFFIX = lazy_pattern(_KNOWN["names"]["build_suffix"])
_PACKAGE_OF_FLATTENED = lazy_pattern(r"torch(?=_(?:dynamo|inductor|library|ops|tensor|utils|compile|init_)\b)")


def top_folder(frame: Frame) -> str:
    """The first folder of a short path, or "" for a file that stands alone."""
    top, slash, _ = frame.path.partition("/")
    if _PACKAGE_OF_FLATTENED.match(top):  # Markdown eats the backslash of `torch\_ops.py`
        return "torch"
    return top if slash else ""


def package_of(frame: Frame) -> str | None:
    """The library, host or plug-in that a frame belongs to. None for a user's own script."""
    top = top_folder(frame)
    if top in PLUGIN_FOLDERS:
        return _DOWNLOAD_SUFFIX.sub("", frame.path.split("/")[1].lower())
    if not top or top in SOURCE_FOLDERS:
        return None
    owner: str = _KNOWN["owners"].get(top, top)
    return owner


@remembered
def stem_of(frame: Frame) -> str | None:
    """What a plug-in's or a library's name shares with its ports, renamed folders and builds, if that is not all."""
    package = package_of(frame) or ""
    stem = _BUILD_SUFFIX.sub("", package)
    if top_folder(frame) in PLUGIN_FOLDERS:
        stem = "".join(word for word in re.split(r"[-_. ]", stem) if word not in _KNOWN["names"]["plug_in_words"])
    return stem if stem and stem != package else None


@remembered
def is_plumbing(frame: Frame) -> bool:
    """True for code that only reports the mistakes of its callers, such as `Module._apply`."""
    # The embedded Python of a portable build prints its standard library's paths with no folder before them.
    return was_plumbing(frame) or bool(_ZIPPED.match(frame.path) or _CHECK.match(frame.function))


@remembered
def was_plumbing(frame: Frame) -> bool:
    """The same in signature version 1."""
    if top_folder(frame) in _PLUMBING_PACKAGES:
        return not _NOT_PLUMBING.match(frame.path)
    return _PLUMBING_FRAME.match(f"{frame.path}:{frame.function}") is not None


def is_dispatcher(frame: Frame) -> bool:
    """Whether a host only calls other code here, so that a stack which ends here does not show whose failure it is."""
    return _DISPATCHER.search(f"{frame.path}:{frame.function}") is not None


def frames_of(event: Event) -> list[Frame]:
    """The frames of the whole chain as one stack, innermost last."""
    return [frame for exception in reversed(event.exceptions) for frame in exception.frames]


def phase_of(frames: Sequence[Frame]) -> str | None:
    """`import`, `load`, `warmup`, `generate` or `train`, if the functions on a stack show it."""
    strong = [phase for frame in frames if (phase := _phase_of_function(frame.function, weak=False))]
    if "warmup" in strong:  # a warm-up runs the same code as a generation
        return "warmup"
    if strong:
        return strong[-1]
    weak = [phase for frame in frames if (phase := _phase_of_function(frame.function, weak=True))]
    if weak:
        return weak[-1]
    importing = len(frames) > 1 and frames[-1].function == "<module>" and package_of(frames[-1])
    return "import" if importing else None


@lru_cache(maxsize=4096)
def _phase_of_function(function: str, weak: bool) -> str | None:
    patterns = _WEAK_PHASES if weak else _PHASES
    return next((phase for phase, pattern in patterns.items() if pattern.fullmatch(function)), None)
