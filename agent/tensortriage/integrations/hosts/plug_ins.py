"""Plug-ins that fail to load. Their errors are put aside while the host starts, then reported with one summary."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from tensortriage.runtime.call_scope import CallScope
from tensortriage.runtime.chains import message_of
from tensortriage.runtime.guard import guarded, suppress
from tensortriage.runtime.threads import Thread

if TYPE_CHECKING:
    from tensortriage.client import Client
    from tensortriage.outbox.history import Entry

MAX_FAILURES = 200  # at one start
START_WAIT_S = 1.5  # What has not been read by then is read while the host goes on.
EXIT_WAIT_S = 30
MAX_LINES = 8  # of the summary
MAX_NAMES = 3  # on one of them
MAX_REASON = 200

_TAB = "The side bar's Failures tab"


class FailedPlugIn(NamedTuple):
    name: str
    error: str  # its type and its first line, which may hold anything and so stay on this machine
    entry: Entry


class PlugInLoads(CallScope):
    """It is open while the host loads its plug-ins."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._is_loading = False
        self._waiting: deque[tuple[str, BaseException]] = deque()
        self._reader: Thread | None = None
        self._failed: dict[str, FailedPlugIn] = {}

    def put_aside(self, name: str, error: BaseException) -> bool:
        """False if no loading is under way whose end it could wait for."""
        if self._is_loading and len(self._waiting) < MAX_FAILURES and all(error is not it for _, it in self._waiting):
            self._waiting.append((name, error))
        return self._is_loading

    def failure_of(self, name: str) -> FailedPlugIn | None:
        self._wait(START_WAIT_S)
        return self._failed.get(name)

    def failures(self) -> list[FailedPlugIn]:
        return list(self._failed.values())

    def failed_names(self) -> list[str]:
        return list(dict.fromkeys([*self._failed, *(name for name, _ in list(self._waiting))]))

    def open(self) -> None:
        self._is_loading = True

    def close(self, error: BaseException | None) -> None:
        self._is_loading = False
        with guarded("plug-ins"):
            if error is None:
                self._client.outcomes.note_success("start")
            if self._waiting and self._wait(0):
                with suppress(RuntimeError):  # No thread can start, so they wait for the exit.
                    self._reader = Thread(self._report)
                self._wait(START_WAIT_S)

    def finish(self) -> None:
        """The process is ending."""
        if self._wait(EXIT_WAIT_S):
            self._report()

    def _wait(self, timeout_s: float) -> bool:
        return self._reader is None or self._reader.join(timeout_s)

    def _report(self) -> None:
        failed: dict[str, FailedPlugIn] = {}
        while self._waiting:
            name, error = self._waiting[0]
            if entry := self._client.capture(error, "plug-in"):
                headline = f"{type(error).__name__}: {message_of(error).strip()}".splitlines()[0]
                self._failed[name] = failed.setdefault(name, FailedPlugIn(name, headline, entry))
            self._waiting.popleft()
        if failed:
            self._client.console.say(summary_of(list(failed.values())))


def summary_of(failed: list[FailedPlugIn]) -> str:
    """One failure gets its whole diagnosis. Several get a line for each reason, the commonest first."""
    from dataclasses import replace

    from tensortriage.evidence.environment.interpreter import own_command
    from tensortriage_core.render import as_text, plain

    if len(failed) == 1:
        [(name, error, entry)] = failed
        advice = as_text(replace(entry.event, diagnoses=entry.local_diagnoses), brief=True)
        return plain(f"tensortriage: The plug-in {name} failed to load: {_short(error)}\n{advice}")
    by_reason: dict[str, list[FailedPlugIn]] = {}
    for it in failed:
        by_reason.setdefault(next((found.summary for found in it.entry.local_diagnoses), it.error), []).append(it)
    groups = sorted(by_reason.items(), key=lambda pair: -len(pair[1]))
    lines = [f"  {alike[0].entry.event.id[:8]}  {_names(alike)}: {_short(why)}" for why, alike in groups[:MAX_LINES]]
    lister, shower = ("`tensortriage events list`", "`tensortriage events show ID`") if own_command() else (_TAB, _TAB)
    if rest := [it for _, alike in groups[MAX_LINES:] for it in alike]:
        lines.append(f"  For other reasons: {_names(rest)}. {lister} has them all.")
    lines.append(f"  {shower} says what to do about one.")
    if mendable := [alike[0].entry.event.id[:8] for _, alike in groups[:MAX_LINES] if _offers_fix(alike[0].entry)]:
        lines[-1] += f" `tensortriage fix ID` can mend {', '.join(mendable)}."
    return plain("\n".join([f"tensortriage: {len(failed)} plug-ins failed to load.", *lines]))


def _offers_fix(entry: Entry) -> bool:
    return any(f" fix {entry.event.id[:8]}" in step for it in entry.local_diagnoses for step in it.steps)


def _names(failed: list[FailedPlugIn]) -> str:
    more = len(failed) - MAX_NAMES
    return ", ".join(it.name for it in failed[:MAX_NAMES]) + (f" and {more} more" if more > 0 else "")


def _short(text: str) -> str:
    return text if len(text) <= MAX_REASON else f"{text[:MAX_REASON].rpartition(' ')[0]} ..."
