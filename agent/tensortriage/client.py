"""The path of one failure: evidence is read, the user is told, privacy decides what may leave, the outbox sends.

A healthy host needs none of the code that builds an event, so each step imports its own.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tensortriage.console import Console
from tensortriage.evidence.block import activity_of, current_block
from tensortriage.evidence.memory.timeline import Timeline
from tensortriage.evidence.outcomes import Outcomes
from tensortriage.outbox.outbox import Outbox
from tensortriage.outbox.repeat_key import Key, key_of_chain, key_of_exceptions, key_of_text
from tensortriage.plug_in_reports import PlugInReports, copy_for
from tensortriage.runtime.budget import Budget
from tensortriage.runtime.chains import UNREPORTED, chain_of, links_of, mark_reported, reported_as, with_hidden_causes
from tensortriage.runtime.guard import guarded
from tensortriage.runtime.ignore import is_ignored, is_ignored_name
from tensortriage.runtime.memory_reserve import Reserve
from tensortriage.runtime.notes import read_note, write_note
from tensortriage.runtime.python import Python, own_python
from tensortriage.runtime.run_folder import RunFolder
from tensortriage.runtime.threads import RLock, running_frames, shielded
from tensortriage.settings import IgnoreRule, Settings

if TYPE_CHECKING:
    from tensortriage.deaths.finding import Finding, Witness
    from tensortriage.echoes import Echoes
    from tensortriage.evidence.activity import Activity
    from tensortriage.outbox.history import Entry
    from tensortriage.outbox.usage import Counts
    from tensortriage.recoveries.watch import Recoveries
    from tensortriage_core.event import Event, ExceptionInfo, Mechanism
    from tensortriage_core.evidence import Evidence

T = TypeVar("T")
# Takes the raw event and its live error, if it has one, and returns the event with what it knows added.
Amendment = Callable[["Event", BaseException | None], "Event"]
# Is held while an error is reported, and drops it by giving False.
Gate = Callable[[BaseException], AbstractContextManager[bool]]

_BUDGETED = ("logged", "printed", "task", "thread")  # what a host can do without end, and did not ask us to read
_working = ContextVar("tensortriage_working", default=False)


class Client:
    def __init__(self, settings: Settings, run_folder: RunFolder | None = None) -> None:
        self.settings, self.run_folder = settings, run_folder
        self.ignore_rules: list[IgnoreRule] = []  # Integrations add to these four.
        self.deferrals: list[Callable[[BaseException], bool]] = []  # One that gives True will report the error later.
        self.amendments: list[Amendment] = []
        self.gates: list[Gate] = []
        self.plug_ins = PlugInReports()
        self.reserve = Reserve()
        self.outcomes = Outcomes()
        self.is_exiting = False
        self.begin_process()

    def begin_process(self) -> None:
        """Make what a forked child must not share with its parent."""
        self.reported = 0
        self.timeline = Timeline()
        self.console = Console(self.settings.quiet)
        self.outbox = Outbox(self.settings, self._say, self.run_folder)
        self.started_at = time.time()
        self._echoes: Echoes | None = None
        self._recoveries: Recoveries | None = None
        self.budget = Budget()
        self._claiming = RLock()

    @property
    def echoes(self) -> Echoes:
        from tensortriage.echoes import Echoes

        with self._claiming:
            self._echoes = self._echoes or Echoes(self.settings.home, self.started_at)
        return self._echoes

    @property
    def recoveries(self) -> Recoveries | None:
        """None unless the user shares usage data."""
        if not (self.settings.usage and self.settings.dsn) or "snapshots" in self.settings.disabled:
            return None
        if self._recoveries is None:
            from tensortriage.recoveries.watch import Recoveries

            with self._claiming:
                self._recoveries = self._recoveries or Recoveries(self.outbox, self.outcomes)
        return self._recoveries

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.outbox.configure(settings)
        self.console.quiet = settings.quiet

    def ignores(self, error: BaseException) -> bool:
        return is_ignored(error, (*self.settings.ignore, *self.ignore_rules))

    def capture(self, error: BaseException, mechanism: Mechanism) -> Entry | None:
        """Report an error once, however many integrations see it."""
        if _working.get() or self.ignores(error):
            return None
        if mechanism in _BUDGETED and any(defers(error) for defers in self.deferrals):
            return None
        with self._claiming:  # Two threads can be handed one error, by a future.
            entry: Entry | None = reported_as(error)
            if is_new := entry is UNREPORTED:
                mark_reported(chain := chain_of(error), None)
        if is_new:
            key = key_of_chain(chain)
            outcome = self._once(key, mechanism, partial(self._report_error, key, chain, mechanism))
            mark_reported(chain, outcome)  # One that the budget refused is read after all if it ends the host.
            entry = None if outcome is UNREPORTED else outcome
            if entry:
                _relabel_usage(error, entry.event)
        if block := current_block():
            block.fail(entry.event if entry else None)
        return entry

    def capture_printed(self, error: BaseException, mechanism: Mechanism) -> Callable[[], None] | None:
        """Report an error whose traceback the host is about to print. The result is to be called when it has."""
        return self.console.under_traceback(self.capture(error, mechanism))

    def capture_text(self, text: str, mechanism: Mechanism) -> Entry | None:
        """Report an error of which only the formatted traceback is left."""
        key = key_of_text(text)
        outcome = self._once(key, mechanism, partial(self._report_text, key, text, mechanism))
        return None if outcome is UNREPORTED else outcome

    def capture_silent(
        self,
        failure: ExceptionInfo,
        activity: Activity | None = None,
        values: Mapping[str, object] | None = None,
        **found: Any,
    ) -> Entry | None:
        """Report a failure that raised nothing. If it has no frames, they are those where the host now stands.

        `found` are fields of the evidence, and `values` what a fix may quote on this machine alone.
        """
        from dataclasses import replace

        from tensortriage.evidence.exceptions import frames_of

        frames = failure.frames or frames_of((it, it.f_lineno) for it in running_frames())[::-1]
        exceptions = (replace(failure, frames=frames),)
        key = key_of_exceptions(exceptions)

        def report() -> Entry | None:
            raw = self._read(exceptions, "silent", None, activity)
            return self._report(
                key, replace(raw, evidence=replace(raw.evidence, **found)), activity=activity, values=values
            )

        entry: Entry | None = self._once(key, "silent", report)
        self.console.show_due(waited=True)
        return entry

    def capture_refusal(
        self, failure: ExceptionInfo, explain: Callable[[Event], Event], about: str = ""
    ) -> Entry | None:
        """Report what the host has refused to do, without an error. `explain` is given the raw event.

        Refusals with one wording are repeats only if they are `about` the same thing.
        """
        key = key_of_exceptions((failure,))
        key = key._replace(words=key.words + about)
        outcome = self._once(key, "logged", lambda: self._report(key, explain(self._read((failure,), "logged"))))
        return None if outcome is UNREPORTED else outcome

    def capture_deaths(self, witness: Witness | None = None) -> None:
        """Report the processes that have died, each as it would have reported itself."""
        self.work(partial(self._report_deaths, witness))

    def preview(self, error: BaseException) -> Entry | None:
        """An error's event, which is not stored, printed or sent."""
        if self.ignores(error):
            return None
        known: Entry | None = reported_as(error)  # Its event was read earlier, when more of the cause was there.
        if known is not UNREPORTED:
            return known

        def build() -> Entry | None:
            from tensortriage.evidence.exceptions import describe

            chain = chain_of(error)
            return self._judge(self._read(describe(chain), "captured", error), chain, self.settings, own_python())[1]

        return self.work(build)

    def read_evidence(self, error: BaseException | None, activity: Activity | None = None) -> Evidence:
        from tensortriage.evidence.collect import collect_evidence

        activity = activity or activity_of(error)
        return collect_evidence(error, activity=activity, timeline=self.timeline, replay=self.settings.replay)

    def work(self, task: Callable[[], T], budgeted: bool = False) -> T | None:
        """Do the costly part of a capture. What fails in it, such as `before_send`, is not captured in turn."""

        def run() -> T | None:
            token, started = _working.set(True), time.thread_time()
            try:
                with guarded("capture"):
                    self.reserve.release()
                    return task()
                return None
            finally:
                _working.reset(token)
                self.budget.spend(time.thread_time() - started if budgeted else 0)

        return run() if _working.get() else shielded(run)

    def flush(self, deadline: float) -> bool:
        emptied = bool(shielded(partial(self.outbox.flush, deadline)))
        self.console.show_due(waited=True)
        return emptied

    def finish(self, deadline: float | None = None) -> None:
        """The last chance to print and send."""
        self.console.show_all()
        self.outbox.finish(deadline)
        self.console.show_all()

    def _say(self, text: str, python: Python | None = None) -> None:
        if python:
            from tensortriage.evidence.local_event import worded_for

            text = worded_for(text, python)
        self.console.say(text)

    def _once(self, key: Key, mechanism: Mechanism, report: Callable[[], Entry | None]) -> Any:
        """Only count a failure that keeps repeating, and report others. `UNREPORTED` if the budget is used up."""
        if _working.get():
            return None
        self.reported += 1
        self.outcomes.note_failure(key.place)
        if entry := self.outbox.count_repeat(key):
            return entry
        if mechanism in _BUDGETED and not self.budget.allows(key.place):
            self.console.say("tensortriage: Errors are coming faster than they can be read, so some are skipped.")
            return UNREPORTED
        entry = self.work(lambda: self.outbox.count_stored_repeat(key) or report(), mechanism in _BUDGETED)
        if self.is_exiting:  # in an exit handler that runs after ours
            self.outbox.finish()
        return entry

    def _report_error(self, key: Key, chain: list[BaseException], mechanism: Mechanism) -> Entry | None:
        from tensortriage.evidence.exceptions import describe

        with ExitStack() as held:
            if not all(held.enter_context(gate(chain[-1])) for gate in self.gates):
                return None
            exceptions = describe(chain)
            return (
                self.echoes.of_error(exceptions[0], is_remote=exceptions[0].type != type(chain[0]).__name__)
                or self.echoes.of_complaint(exceptions[0], self.run_folder is not None, self.capture_deaths)
                or self._report(key, self._read(exceptions, mechanism, chain[-1]), chain)
            )

    def _report_text(self, key: Key, text: str, mechanism: Mechanism) -> Entry | None:
        from tensortriage.evidence.exceptions import exceptions_in

        exceptions = exceptions_in(text)
        if not exceptions or is_ignored_name(exceptions[-1].type, (*self.settings.ignore, *self.ignore_rules)):
            return None
        return self.echoes.of_text(exceptions[0]) or self._report(key, self._read(exceptions, mechanism))

    def _report_deaths(self, witness: Witness | None) -> None:
        from tensortriage.deaths.finding import find_deaths

        for death in find_deaths(self.settings, self.run_folder, witness):
            with guarded("death"):
                if death.event:
                    self.reported += 1
                    key = key_of_exceptions(death.event.exceptions)
                    if not self.outbox.count_stored_repeat(key, death.settings):
                        self._report(key, death.event, death=death)
                self.report_usage(death.usage, death.settings)
                if not death.is_earlier:
                    self.outbox.deliver(death.settings)
        self.console.show_due(waited=True)

    def report_usage(self, counts: Counts, settings: Settings) -> None:
        if counts and settings.usage:
            from tensortriage.evidence.machine.system import read_hardware

            self.outbox.add_usage(counts, read_hardware(), settings)

    def _read(
        self,
        exceptions: tuple[ExceptionInfo, ...],
        mechanism: Mechanism,
        error: BaseException | None = None,
        activity: Activity | None = None,
    ) -> Event:
        """The raw event, which holds the user's words and never leaves this process."""
        from tensortriage_core.event import Event

        evidence = self.read_evidence(error, activity)
        lines = self.run_folder.recent_native_lines() if self.run_folder else ()
        event = Event(source="agent", mechanism=mechanism, exceptions=exceptions, native_lines=lines, evidence=evidence)
        for amend in self.amendments:
            with guarded("amendment"):
                event = amend(event, error)
        return event

    def _report(
        self,
        key: Key,
        raw: Event,
        chain: Sequence[BaseException] = (),
        death: Finding | None = None,
        activity: Activity | None = None,
        values: Mapping[str, object] | None = None,
    ) -> Entry | None:
        """`death` is given where the process that failed is not this one."""
        settings, python = (death.settings, death.python) if death else (self.settings, own_python())
        local, entry = self._judge(raw, chain, settings, python, values)
        if entry is None:
            return None
        if raw.mechanism != "death":
            self.echoes.remember(entry, from_text=not chain)
        if not settings.quiet and raw.mechanism != "plug-in":  # Those of one start share a summary.
            self.console.hold(local, bool(death and death.is_earlier))
        if not self.outbox.add(key, entry, settings):
            self.console.drop(local.id)  # It is a crash loop, and the user has been told often enough.
        elif death is None:
            self._tell_owner(raw, chain, entry, values)
        with guarded("recoveries"):
            if death is None and (recoveries := self.recoveries):
                recoveries.note_failure(raw, entry.event, chain, activity)
        return entry

    def _tell_owner(
        self, raw: Event, chain: Sequence[BaseException], entry: Entry, values: Mapping[str, object] | None
    ) -> None:
        """Give a failure to the plug-in that owns it, if that has a destination of its own."""
        with guarded("plug-in's report"):
            if (owner := self.plug_ins.of_owner(entry.event, chain, self.settings)) is None:
                return
            wanted = self.settings._replace(model_names=owner.model_names, fixes=owner.fixes)
            judged = entry if wanted == self.settings else self._judge(raw, chain, wanted, entry.python, values)[1]
            if judged and (copy := copy_for(owner, judged._replace(copy_of=entry.event.id))):
                self.outbox.add_copy(copy, owner)

    def _judge(
        self,
        raw: Event,
        chain: Sequence[BaseException],
        settings: Settings,
        python: Python | None,
        values: Mapping[str, object] | None = None,
    ) -> tuple[Event, Entry | None]:
        """The event as the user may see it, and as it may leave. The second is None if the host's filter drops it."""
        from tensortriage.evidence.environment.install import install_of
        from tensortriage.evidence.local_event import catalogue_of, examined, labelled
        from tensortriage.outbox.history import Entry
        from tensortriage.privacy.public_event import public_event
        from tensortriage.remedies.offer import with_remedy
        from tensortriage_core.analysis import analyze

        (catalogue, faults), errors = catalogue_of(settings), with_hidden_causes(list(chain)) if chain else []
        if faults and not settings.quiet:
            self.console.say("\n".join(f"tensortriage: Some fixes are left out. {fault}" for fault in faults))
        install = install_of(python)
        raw, facts, private = examined(labelled(raw, settings), errors, python, install, settings, values or {})
        facts, remedy = with_remedy(raw, errors, install, facts)
        local = analyze(raw, catalogue, local=facts)
        public = public_event(raw, local, errors, catalogue, settings, facts, private)
        return local, Entry(public, settings.dsn, False, local.diagnoses, python, remedy) if public else None


def _relabel_usage(error: BaseException, event: Event) -> None:
    """The blocks that an error has left counted it before its event was read."""
    with guarded("usage"):
        for link in links_of(error):
            if waiting := read_note(link, "counted"):
                write_note(link, "counted", ())
                for relabel in waiting:
                    relabel(event.facets)
