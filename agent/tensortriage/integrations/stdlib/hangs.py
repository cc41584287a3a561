"""Loads and generations that stand still. They are seen from the agent's thread, and never interrupted."""

from __future__ import annotations

import math
import os
from time import monotonic, process_time
from types import ModuleType
from typing import TYPE_CHECKING

from tensortriage.agent import Agent
from tensortriage.integrations.phases import PhaseBlock, open_blocks
from tensortriage.runtime.guard import suppress
from tensortriage.runtime.patches import Patches

if TYPE_CHECKING:
    from tensortriage.evidence.silent.motion import Totals
    from tensortriage.evidence.silent.waits import Frames

DEFAULT_HANG_S = 600
LOOKS = 20  # within the time that makes a hang
# The agent's thread wakes every second, so after a longer gap the machine slept or the process was stopped.
MAX_TICK_S = 3

_POLLED = ("lock-file", "build-lock")  # Their loops count attempts, which is no progress.


def watch_hangs(agent: Agent, patches: Patches, _: ModuleType) -> None:
    text, limit_s = os.environ.get("TENSORTRIAGE_HANG_S", "").strip(), math.nan
    with suppress(ValueError):
        limit_s = float(text or DEFAULT_HANG_S)
    if not 0 <= limit_s < math.inf:
        limit_s = DEFAULT_HANG_S
        agent.client.console.say(f"tensortriage: TENSORTRIAGE_HANG_S is no number of seconds, so {limit_s} is used.")
    if limit_s:
        patches.append(agent.on_sample, _Watch(agent, limit_s).tick)


class _Stall:
    """For how long one block has shown nothing new."""

    def __init__(self) -> None:
        self.is_reported = False
        self.restart()

    def restart(self, *positions: object) -> None:
        self.seconds, self.cpu_s, self.positions = 0.0, process_time(), set(positions)


class _Watch:
    def __init__(self, agent: Agent, limit_s: float) -> None:
        self._agent, self._limit_s = agent, limit_s
        self._ticked_at, self._unseen_s = monotonic(), 0.0
        self._stalls: dict[PhaseBlock, _Stall] = {}
        self._totals: Totals | None = None

    def tick(self) -> None:
        gap_s, self._ticked_at = monotonic() - self._ticked_at, monotonic()
        blocks = list(open_blocks)
        self._stalls = {block: self._stalls.get(block) or _Stall() for block in blocks}
        if not blocks or gap_s > MAX_TICK_S:
            self._unseen_s, self._totals = 0, None
            return
        self._unseen_s += gap_s
        if self._unseen_s >= self._limit_s / LOOKS:
            seconds, self._unseen_s = self._unseen_s, 0
            self._look(seconds)

    def _look(self, seconds: float) -> None:
        from tensortriage.evidence.silent.motion import Totals, position_of
        from tensortriage.evidence.silent.waits import thread_stacks, wait_of

        earlier = self._totals
        self._totals = Totals.read(sum(block.activity.steps for block in self._stalls if block.activity))
        has_moved = earlier is None or self._totals.moved_since(earlier, seconds)
        stacks, outer = thread_stacks(), [block.outer for block in self._stalls]
        for block, stall in self._stalls.items():
            # A block that is on no stack is a paused generator's, whose reader has nothing to do.
            thread, frames = next((it for it in stacks.items() if block.frame_id in map(id, it[1])), (0, None))
            if frames is None or block in outer or (wait := wait_of(frames)) == "person":
                stall.restart()
                continue
            position = wait if wait in _POLLED else position_of(thread, frames)
            if has_moved or position not in stall.positions:
                stall.restart(position, *(() if has_moved or len(stall.positions) > LOOKS else stall.positions))
                continue
            stall.seconds += seconds
            if stall.seconds >= self._limit_s and not stall.is_reported:
                self._report(block, stall, frames, [it for it in stacks.values() if it is not frames])

    def _report(self, block: PhaseBlock, stall: _Stall, frames: Frames, others: list[Frames]) -> None:
        from tensortriage.evidence.exceptions import frames_of
        from tensortriage.evidence.silent.waits import described, lock_file_in, wait_of
        from tensortriage_core.event import HANG, ExceptionInfo
        from tensortriage_core.evidence import Hang

        for it in self._stalls.values():  # Blocks that wait for each other are one hang.
            it.is_reported |= it.seconds > 0
        hang = Hang(
            waited_s=round(stall.seconds),
            waits_on=wait_of(frames),
            is_busy=process_time() - stall.cpu_s > stall.seconds / 2,
            threads=tuple(map(described, others)),
        )
        message = f"A {'load' if block.name == 'load' else 'generation'} made no progress."
        failure = ExceptionInfo(HANG, message, frames_of((it, it.f_lineno) for it in reversed(frames)))
        values = {"lock_file": lock_file_in(frames)}
        frames.clear()  # The host may go on at any moment, and its frames must not outlive their calls.
        others.clear()
        self._agent.client.capture_silent(failure, block.activity, values, hang=hang)
