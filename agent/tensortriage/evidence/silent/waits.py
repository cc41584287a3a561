"""The stacks of the host's threads, and what one that stands still is waiting on."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import FrameType

from tensortriage.runtime.frames import frame_locals, is_own
from tensortriage.runtime.objects import attributes, is_a
from tensortriage_core.evidence import ThreadStack
from tensortriage_core.knowledge import knowledge
from tensortriage_core.paths import short_path

MAX_DEPTH = 300
MAX_SHOWN = 12

Frames = list[FrameType]  # innermost first


def thread_stacks() -> dict[int, Frames]:
    """By the threads' ids. Those of the agent's own threads are left out."""
    stacks = {thread: list(_outwards(frame)) for thread, frame in sys._current_frames().items()}
    return {thread: frames for thread, frames in stacks.items() if not is_own(frames[-1])}


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    for _ in range(MAX_DEPTH):
        if frame is None:
            return
        yield frame
        frame = frame.f_back


def wait_of(frames: Frames) -> str | None:
    places = [f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}" for frame in frames]
    waits = knowledge("waits").items()
    return next((kind for kind, pattern in waits if any(re.search(pattern, place) for place in places)), None)


def lock_file_in(frames: Frames) -> str | None:
    for frame in frames[:MAX_SHOWN]:
        variables = frame_locals(frame)
        for held in (variables, attributes(variables.get("self"))):
            path = held.get("lock_filename") or held.get("lock_file") or held.get("lock_file_path")
            if type(path) is str or is_a(path, PurePath):
                return str(path)
    return None


def described(frames: Frames) -> ThreadStack:
    shown = [frame for frame in frames if not is_own(frame)][:MAX_SHOWN]
    return ThreadStack(frames=tuple(map(_place, reversed(shown))))


def _place(frame: FrameType) -> str:
    """The name of a template, or of anything else that was compiled from text, can be a user's."""
    path = frame.f_code.co_filename
    if not (path.endswith(".py") and os.path.isfile(path)):
        return "<path>"
    return f"{short_path(os.path.abspath(path))}:{frame.f_lineno} in {frame.f_code.co_name}"
