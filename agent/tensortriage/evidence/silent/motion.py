"""Whether the process is getting anywhere. All of it is read from the agent's thread, and costs the host nothing."""

import os
import sys
import threading
from types import FrameType
from typing import NamedTuple

from tensortriage.evidence.machine.ram import NEEDS_PSUTIL, read_ram
from tensortriage.evidence.progress import bar_positions
from tensortriage.runtime.frames import frame_locals
from tensortriage.runtime.guard import suppress
from tensortriage.runtime.imports import optional_module
from tensortriage.runtime.objects import attributes

MIN_BYTES_PER_S = 1000  # A log line now and then is less.
MIN_GROWTH_BYTES = 4 << 20
MIN_CHILD_LOAD = 0.1
READERS = 4  # The objects of the innermost frames, such as a response, count what has arrived.


class Totals(NamedTuple):
    """What the whole process has done, since a block's thread may be waiting for another that works."""

    steps: int
    bars: set[tuple[float, float]]
    io_bytes: int
    resident_bytes: int  # A mapped file is read without a call.
    child_cpu_s: float

    @classmethod
    def read(cls, steps: int) -> "Totals":
        return cls(steps, bar_positions(), _io_bytes(), read_ram().resident_bytes or 0, _child_cpu_s())

    def moved_since(self, earlier: "Totals", seconds: float) -> bool:
        return (
            self.steps != earlier.steps
            or bool(self.bars - earlier.bars)
            or self.io_bytes - earlier.io_bytes > MIN_BYTES_PER_S * seconds
            or self.resident_bytes - earlier.resident_bytes > MIN_GROWTH_BYTES
            or self.child_cpu_s - earlier.child_cpu_s > MIN_CHILD_LOAD * seconds
        )


def position_of(thread_id: int, frames: list[FrameType]) -> int:
    """Where a thread stands, what its loops have counted or gathered, and what it has read.

    One that only polls keeps coming back to a few positions.
    """
    held = [value for frame in frames for value in frame_locals(frame).values()]
    held += [it for frame in frames[:READERS] for it in list(attributes(frame_locals(frame).get("self")).values())]
    counters = [
        it if type(it) is int else len(it) for it in held if type(it) in (int, list, dict, str, bytes, bytearray)
    ]
    return hash((*((frame.f_code, frame.f_lineno) for frame in frames), *counters, _read_by(thread_id)))


def _read_by(thread_id: int) -> bytes:
    native_id = next((it.native_id for it in threading.enumerate() if it.ident == thread_id), None)
    with suppress(OSError), open(f"/proc/self/task/{native_id}/io", "rb", buffering=0) as file:
        return file.read(512).partition(b"\n")[0]
    return b""


def _io_bytes() -> int:
    """The agent's own files are left out: by thread on Linux, and elsewhere by counting only what was read."""
    with suppress(Exception):  # macOS has no such counters.
        if NEEDS_PSUTIL:
            return int(optional_module("psutil").Process().io_counters().read_bytes)
        return _io_of("self") - _io_of("thread-self")
    return 0


def _io_of(task: str) -> int:
    with open(f"/proc/{task}/io", "rb", buffering=0) as file:
        return sum(int(line.split()[1]) for line in file.read(512).splitlines()[:2])


def _child_cpu_s() -> float:
    """A compiler or a model's own server may be doing the work."""
    with suppress(Exception):
        if sys.platform == "linux":
            return sum(map(_cpu_s_of_tree, _children_of("self")))
        children = optional_module("psutil").Process().children(recursive=True)
        return float(sum(sum(child.cpu_times()[:2]) for child in children))
    return 0


def _children_of(pid: str) -> list[str]:
    found = []
    for task in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError), open(f"/proc/{pid}/task/{task}/children", encoding="ascii") as file:
            found += file.read().split()
    return found


def _cpu_s_of_tree(pid: str) -> float:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        ticks = sum(map(int, file.read().rpartition(b")")[2].split()[11:15]))  # its own, and its ended children's
        return ticks / os.sysconf("SC_CLK_TCK") + sum(map(_cpu_s_of_tree, _children_of(pid)))
    return 0
