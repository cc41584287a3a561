"""Chooses how much of the stack stands beside the message in a key."""

import re

from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, SILENT_TYPES, Event, ExceptionInfo, Frame
from tensortriage_core.frames import frames_of, is_dispatcher, is_plumbing, package_of, phase_of, stem_of
from tensortriage_core.knowledge import knowledge
from tensortriage_core.out_of_memory import read_allocator
from tensortriage_core.signature.messages import Gist, reporter_of

# A request for this share of the card is its caller's doing. A smaller one merely came last.
LARGE_ALLOCATION = 0.25

_NAMES = knowledge("frames")["names"]
_COMMON = frozenset(name.strip("_") for name in _NAMES["common"])

Places = tuple[list[str], str]  # the second half of each key, most specific first, and the reason for that choice


def places_of(event: Event, exception: ExceptionInfo, gist: Gist, frame: Frame | None, version: int) -> Places:
    if gist.scope == "message":
        return [""], "This message has one source, so the stack is not part of the key."
    if gist.scope == "build":
        library = _kernel_library(frame) or reporter_of(exception, event.native_lines)
        return [library], "The library that holds the kernel is at fault, whoever calls it."
    if frame is None:
        return _without_stack(event, exception, gist, version)
    places, why = _in_stack(event, exception, gist, frame)
    if version == 1:
        return places, why
    if is_dispatcher(frame) and exception.type != NATIVE_CRASH:
        more, _ = _without_stack(event, exception, gist, version)
        return places + more, "The stack ends where the host calls other code, so it also counts as no stack."
    if (package := package_of(frame)) and (stem := stem_of(frame)):
        places += [stem + place.removeprefix(package) for place in places if place.startswith(package)]
    return places, why


def _without_stack(event: Event, exception: ExceptionInfo, gist: Gist, version: int) -> Places:
    if gist.scope == "device" and version > 1:
        reporter = reporter_of(exception, event.native_lines)
        return [f"reported by {reporter}"], "There is no stack, so the key holds who reported the fault."
    if exception.type in (NATIVE_CRASH, PROCESS_KILLED, *SILENT_TYPES):
        return [event.evidence.phase or ""], "There is no stack, so the key holds the declared phase."
    return [""], "There is no stack, so the key is the message alone."


def _in_stack(event: Event, exception: ExceptionInfo, gist: Gist, frame: Frame) -> Places:
    if exception.type == NATIVE_CRASH and frame.line is None and gist.scope == "frame":
        return [frame.function], "A debugger names a library or a source file, or neither, so only the function counts."
    owner = package_of(frame) or _file_name(frame)
    if gist.scope == "device" and not _large_allocation(exception):
        place = " during ".join(filter(None, (owner, phase_of(frames_of(event)))))
        return [place], "This fault surfaces at whichever call comes next, so the stack is unreliable and is left out."
    if gist.scope == "package" and package_of(frame):
        why = "The message names what is wrong, so any function of this package that raises it joins the group."
        return [place_of(frame), owner], why
    return [place_of(frame)], "Line numbers, install paths and the route to the responsible frame are left out."


def _kernel_library(frame: Frame | None) -> str | None:
    """None where the stack shows no library with kernels of its own."""
    package = package_of(frame) if frame and not is_plumbing(frame) else None
    return None if package in _NAMES["on_torch"] else package


def _large_allocation(exception: ExceptionInfo) -> bool:
    allocator = read_allocator(exception.message)
    if allocator is None or not allocator.requested_bytes or not allocator.total_bytes:
        return False
    return allocator.requested_bytes >= LARGE_ALLOCATION * allocator.total_bytes


def place_of(frame: Frame) -> str:
    """A frame's name in a key. Files move between releases, so a distinctive function goes without its file."""
    package, function = package_of(frame), frame.function.rpartition(".")[2]
    function = re.sub(r"^<cell line: \d+>$", "<module>", function)
    distinctive = package and function.strip("_") not in _COMMON and not function.startswith("<")
    return " ".join(filter(None, (package, None if distinctive else _file_name(frame), function)))


def _file_name(frame: Frame) -> str:
    folders = frame.path.split("/")
    return "/".join(folders[-2:]) if folders[-1] in ("__init__.py", "init.py") and len(folders) > 3 else folders[-1]
