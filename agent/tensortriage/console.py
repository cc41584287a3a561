"""The agent's only output: diagnoses and notices, on standard error. A diagnosis never stands above its error."""

import io
import os
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from tensortriage.runtime.chains import UNREPORTED, reported_as
from tensortriage.runtime.guard import suppress

if TYPE_CHECKING:
    from tensortriage.outbox.history import Entry
    from tensortriage_core.event import Event

HOLD_S = 0.5  # how long a diagnosis waits for a traceback that may never be printed
MAX_HOLD_S = 10  # and how long while the host is still handling or printing the error
MAX_HELD = 32


class _Held(NamedTuple):
    heading: str  # names the error, where no traceback is just above
    text: str
    since: float
    is_being_printed: bool = False


class Console:
    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self._held: dict[str, _Held] = {}  # by event id
        self._notices: deque[str] = deque(maxlen=MAX_HELD)
        self._said: deque[str] = deque(maxlen=MAX_HELD)

    def hold(self, event: "Event", earlier: bool = False) -> None:
        """An error with no diagnosis prints nothing: the host has shown all that is known."""
        from tensortriage_core.render import as_text

        text = as_text(event, brief=True, color=_wants_color())
        has_no_traceback = event.mechanism in ("death", "silent")
        if self.quiet or len(self._held) >= MAX_HELD or not (text or has_no_traceback):
            return
        self._held[event.id] = _Held(_heading(event, earlier), text, monotonic())

    def drop(self, event_id: str) -> None:
        self._held.pop(event_id, None)

    def under_traceback(self, entry: "Entry | None") -> Callable[[], None] | None:
        """The host is about to print this event's traceback. The result is to be called when it has."""
        if entry is None or (held := self._held.get(entry.event.id)) is None:
            return None
        self._held[entry.event.id] = held._replace(is_being_printed=True)
        return partial(self._show, entry.event.id, with_heading=False)

    def say(self, text: str) -> None:
        """Print a notice once, after any diagnosis that is waiting."""
        if text not in self._said and not self.quiet:
            self._said.append(text)
            self._notices.append(text)
            self._show_notices()

    def show_due(self, waited: bool = False) -> None:
        """Print the diagnoses whose tracebacks are no longer expected."""
        handled = _events_being_handled() if self._held else ()
        for event_id, held in list(self._held.items()):
            is_expected = held.is_being_printed or event_id in handled
            if monotonic() - held.since >= (MAX_HOLD_S if is_expected else 0 if waited else HOLD_S):
                self._show(event_id)

    def show_all(self) -> None:
        for event_id in list(self._held):
            self._show(event_id)
        self._show_notices()

    def _show(self, event_id: str, with_heading: bool = True) -> None:
        if held := self._held.pop(event_id, None):
            _write(f"{held.heading}\n{held.text}" if with_heading or _stream() is not sys.stderr else held.text)
            self._show_notices()

    def _show_notices(self) -> None:
        with suppress(IndexError):
            while not self._held:
                _write(self._notices.popleft())


def _events_being_handled() -> list[str]:
    """Those whose errors some thread is in an `except` or `finally` for, and so may yet print or raise."""
    found = (it[1] if isinstance(it, tuple) else it for it in sys._current_exceptions().values())  # type: ignore[attr-defined,unused-ignore]
    entries = (reported_as(error) for error in found if error is not None)
    return [entry.event.id for entry in entries if entry not in (None, UNREPORTED)]


def _heading(event: "Event", earlier: bool) -> str:
    from tensortriage_core.render import plain
    from tensortriage_core.signature import title_for

    openings = {"death": "An earlier run died" if earlier else "A process died", "silent": "No error was raised"}
    frame = event.signature.frame if event.signature else None
    place = f" ({frame.path}, line {frame.line}, in {frame.function})" if frame else ""
    return plain(f"tensortriage: {openings.get(event.mechanism or '', 'About this error')}: {title_for(event)}{place}")


def _wants_color() -> bool:
    # A Windows console prints escape codes as they are unless its mode is changed, and the mode is the host's.
    understood = os.environ.get("TERM", "dumb") != "dumb" or "WT_SESSION" in os.environ
    with suppress(AttributeError, OSError, ValueError):
        return understood and not os.environ.get("NO_COLOR") and _stream().isatty()
    return False


def _write(text: str) -> None:
    with suppress(Exception):  # A stream is None, broken or closed, or this interrupts a write to it.
        sys.stdout.flush()  # The traceback may be waiting in its buffer.
    with suppress(Exception):
        _stream().write(f"\n{text.rstrip()}\n")
        _stream().flush()


def _stream() -> Any:
    """What a host gathers with `redirect_stderr` is its data, and no console."""
    return sys.__stderr__ if isinstance(sys.stderr, io.StringIO) else sys.stderr
