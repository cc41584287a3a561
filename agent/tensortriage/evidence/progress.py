"""How far a tqdm bar got."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from tensortriage.runtime.chains import steps_of
from tensortriage.runtime.frames import is_own
from tensortriage.runtime.objects import attributes, descends, loaded

if TYPE_CHECKING:
    from tensortriage.evidence.stack import Stack
    from tensortriage_core.evidence import Progress


class _Bar(NamedTuple):
    start_s: float
    description: Any
    done: Any
    total: Any


class _Closed(NamedTuple):
    """An unfinished bar, and where its owner stood when it closed."""

    bar: _Bar
    frame_id: int
    function: str
    line: int
    error_id: int  # of the error that was passing, if a `with` or `finally` closed it


_closed: deque[_Closed] = deque(maxlen=16)


def forget_bars() -> None:
    _closed.clear()


def current_progress() -> Progress | None:
    """The open bar that started last."""
    return _latest(_open_bars())


def bar_positions() -> set[tuple[float, float]]:
    """When each open bar started, and how far it is."""
    return {(bar.start_s, bar.done) for bar in _open_bars() if type(bar.done) in (int, float)}


def _open_bars() -> list[_Bar]:
    try:
        return [_figures(bar) for bar in list(getattr(attributes(loaded("tqdm.std")).get("tqdm"), "_instances", ()))]
    except RuntimeError:  # another thread opened a bar meanwhile
        return []


def read_progress(stack: Stack) -> Progress | None:
    """The innermost bar that the failure interrupted."""
    errors = set(map(id, stack.errors))
    for scope in (*stack.scopes, *stack.generators):
        own = [it for it in list(_closed) if (it.frame_id, it.function) == (scope.frame_id, scope.function)]
        bars = [closed.bar for closed in own if closed.line == scope.line or closed.error_id in errors]
        bars += [_figures(value) for value in scope.values if descends(value, "tqdm") and _is_open(value)]
        if bars and scope.module == "tqdm.std":  # its iterator tells the bar only ten times a second
            bars = [bar._replace(done=scope.variables.get("n", bar.done)) for bar in bars]
        if bars:
            return _latest(bars, [step.tb_frame.f_code for error in stack.errors for step in steps_of(error)])
    return current_progress() if stack.generators else None


def _is_open(bar: object) -> bool:
    return attributes(bar).get("disable") is False


def _figures(bar: object) -> _Bar:
    state = attributes(bar)
    return _Bar(state.get("start_t", 0), state.get("desc"), state.get("n"), state.get("total"))


def remember_bar(bar: object) -> None:
    """Call this as a bar is about to close."""
    figures = _figures(bar)
    if not _is_open(bar) or figures.done == figures.total:
        return
    frame = sys._getframe(1)
    while frame.f_back and (is_own(frame) or frame.f_code.co_name in ("close", "__iter__", "__exit__", "__del__")):
        frame = frame.f_back
    error = sys.exc_info()[1]
    error_id = 0 if type(error) is GeneratorExit else id(error)
    _closed.append(_Closed(figures, id(frame), frame.f_code.co_name, frame.f_lineno, error_id))


def _latest(bars: list[_Bar], codes: Sequence[CodeType] = ()) -> Progress | None:
    from tensortriage_core.allow_list.labels import public_label
    from tensortriage_core.evidence import Progress

    bar = max(bars, key=lambda bar: bar.start_s, default=None)
    if bar is None or type(bar.done) not in (int, float):
        return None
    total = int(bar.total) if type(bar.total) in (int, float) and 0 < bar.total < 2**63 else None
    label = public_label(bar.description, codes) if type(bar.description) is str and bar.description else None
    return Progress(label=label, done=int(bar.done), total=total)
