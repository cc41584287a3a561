"""`loading()` and `generating()`: how a host says what it is doing."""

from __future__ import annotations

import sys
from _weakref import ref
from collections.abc import Callable
from functools import partial
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, Literal

from tensortriage import agent
from tensortriage.evidence.block import Block, current_block, innermost_block
from tensortriage.integrations import telemetry
from tensortriage.outbox.usage import Outcome, Usage
from tensortriage.runtime.call_scope import CallScope
from tensortriage.runtime.chains import links_of
from tensortriage.runtime.compiler import is_compiling
from tensortriage.runtime.guard import guarded
from tensortriage.runtime.notes import read_note, write_note
from tensortriage.settings import settings_from

if TYPE_CHECKING:
    from tensortriage.evidence.activity import Activity
    from tensortriage.runtime.wrappers import Function

PhaseName = Literal["load", "generate"]

without_agent = False  # whether blocks keep their facts although no agent runs, for a host's own Sentry

open_blocks: set[PhaseBlock] = set()  # in any thread


def loading(model: object = None, loader: str | None = None) -> Phase:
    """Mark a block or a function as loading `model`: a path, a hub name or the model itself."""
    return Phase("load", model, loader, None)


def generating(model: object = None, settings: object = None, loader: str | None = None) -> Phase:
    """Mark a block or a function as generating. Only known sampler settings are read from `settings`."""
    return Phase("generate", model, loader, settings)


def block_for(describe: Callable[..., Phase | None], /, *args: Any, **kwargs: Any) -> CallScope:
    """The block for a call of someone else's function, from what `describe` makes of the arguments. None is no block.

    With `describe` bound by `functools.partial`, it is the `around` of `Patches.surround`.
    """
    with guarded("describe a call"):
        if agent.running and (phase := describe(*args, **kwargs)):
            return PhaseBlock(phase)
    return CallScope()


class Phase:
    """A context manager and a decorator. It can be used again, and it does not keep the model alive.

    `library` is set where the agent marks a call to that library, and the host has said nothing.
    """

    def __init__(
        self, name: PhaseName, model: object, loader: str | None, settings: object, library: str | None = None
    ) -> None:
        self.name, self.loader, self.settings, self.library = name, loader, settings, library
        self._model = _weakly(model)
        self._entered: list[PhaseBlock] = []

    @property
    def model(self) -> object:
        return self._model()

    def __enter__(self) -> None:
        if is_compiling():
            return
        block = PhaseBlock(self)
        self._entered.append(block)
        block.open()
        block.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if is_compiling() or not self._entered:
            return
        mine = current_block()
        block = next((it for it in self._entered if it is mine), self._entered[-1])
        self._entered.remove(block)
        block.__exit__()
        block.close(error)

    def __call__(self, function: Function) -> Function:
        from tensortriage.runtime.wrappers import wrap

        return wrap(function, lambda *_, **__: PhaseBlock(self))


class PhaseBlock(Block, CallScope):
    """One use of a phase."""

    def __init__(self, phase: Phase) -> None:
        super().__init__(phase.name)
        self.phase = phase
        self.span = CallScope()
        self.frame_id = 0  # of the frame that is on a thread's stack whenever the block's work runs
        self._counts = True
        self._reported_before = 0

    def __enter__(self) -> None:
        innermost_block.set(self)
        self.span.__enter__()

    def __exit__(self, *_: object) -> None:
        self.span.__exit__()
        if innermost_block.get() is self:
            innermost_block.set(self.outer)

    def open(self) -> None:
        self.outer, self.is_open = current_block(), True
        running = agent.running
        if running is None and not without_agent and not telemetry.is_in_use():
            return
        with guarded("phase"):
            from tensortriage.evidence.activity import Activity

            self.activity = Activity(self.phase.name, *map(self._inherited, ("model", "loader", "settings")))
            if running and running.settings.usage:
                self.activity.look_at_files()
            disabled = (running.settings if running else settings_from({})).disabled
            self.activity.start(running.client.timeline if running else None, watch_steps="torch" not in disabled)
            # A host that streams runs `generate` on a thread of its own, and has counted it already.
            declared = [block.name for block in list(open_blocks) if block.phase.library is None]
            self._counts = self.phase.library is None or self.name not in declared
            self.frame_id = id(_holder(sys._getframe(2)))
            open_blocks.add(self)
            if running:
                self._reported_before = running.client.reported
                running.record.began(self.activity)
            self.span = telemetry.span_for(self, self.phase.library, getattr(self.outer, "span", None))
            self.span.open()

    def close(self, error: BaseException | None) -> None:
        self.is_open = False
        if self.activity is None or sys.is_finalizing():  # A paused generator is closed last of all.
            return
        open_blocks.discard(self)
        if self.phase.library and isinstance(error, GeneratorExit):  # Its reader stops it when it has enough.
            error = None
        with guarded("phase"):
            self.activity.finish()
            if isinstance(error, Exception) and not any(read_note(link, "activity") for link in links_of(error)):
                write_note(error, "activity", self.activity)
            if running := agent.running:
                running.record.ended(self.activity)
                self._conclude(running, self.activity, error)
        with guarded("span"):
            self.span.close(error)

    def _conclude(self, running: agent.Agent, activity: Activity, error: BaseException | None) -> None:
        # A worker thread's error is not this block's own, but it is the same NaN, and has been reported.
        client = running.client
        if error is None and client.reported == self._reported_before and (failure := activity.silent_failure()):
            activity.assume_loader(self.phase.library)
            entry = client.capture_silent(failure, activity)
            self.fail(entry.event if entry else None)
        if error is None and not self.failed and not self.is_nested:
            client.outcomes.note_success(self.phase.name)
        if error is None and not self.failed and (recoveries := client.recoveries):
            recoveries.note_activity(activity)
        if (
            running.settings.usage
            and self._counts
            and not self.is_nested
            and (error is None or not client.ignores(error))
        ):
            self._count(running.usage, activity, error)

    def _count(self, usage: Usage, activity: Activity, error: BaseException | None) -> None:
        model = activity.describe_model()
        name, model_format, loader = (model.name, model.format, model.loader) if model else (None, None, None)
        outcome = Outcome(self.name, model_format, loader or self.phase.library, error is None and not self.failed)
        usage.add(outcome, name)
        if self.failure_facets:
            usage.relabel(outcome, name, self.failure_facets)
        elif error is not None:  # Its event is yet to be read.
            write_note(error, "counted", (*read_note(error, "counted", ()), partial(usage.relabel, outcome, name)))

    def _inherited(self, fact: str) -> Any:
        """What this block was told, or else what the nearest block around it was."""
        value = getattr(self.phase, fact)
        return self.outer._inherited(fact) if value is None and isinstance(self.outer, PhaseBlock) else value


def _holder(frame: FrameType) -> FrameType:
    """The frame whose `with` holds a block open, also through an `ExitStack` or a `contextmanager`."""
    while (caller := frame.f_back) and "contextlib" in (frame.f_globals.get("__name__"), _entering(caller)):
        frame = caller
    return frame


def _entering(frame: FrameType) -> object:
    return frame.f_globals.get("__name__") if frame.f_code.co_name in ("__enter__", "__aenter__") else None


def _weakly(model: object) -> Callable[[], object]:
    try:
        return ref(model)
    except TypeError:  # a name or a path
        return lambda: model
