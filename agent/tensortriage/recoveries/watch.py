"""Matches this process's failures and successes with the failures that its host remembers."""

import os
from collections.abc import Sequence
from functools import cached_property

from tensortriage.evidence.activity import Activity
from tensortriage.evidence.environment.snapshot import host_key
from tensortriage.evidence.outcomes import Outcomes
from tensortriage.outbox.consent import consented_destination
from tensortriage.outbox.destination import Destination
from tensortriage.outbox.outbox import Outbox
from tensortriage.recoveries.remembered import Failure, make_room, remembered
from tensortriage.recoveries.setup import ON_DISK, Setup, read_setup
from tensortriage.recoveries.work import Work, command, is_imported, is_plug_in_imported, work_behind, work_in
from tensortriage.runtime.threads import RLock
from tensortriage_core.event import Event
from tensortriage_core.evidence import Environment

MAX_SOURCES = 20
MAX_EVENTS = 20


class Recoveries:
    def __init__(self, outbox: Outbox, outcomes: Outcomes) -> None:
        self._outbox, self._outcomes = outbox, outcomes
        self._host, self._run, self._lock = host_key(), os.urandom(8).hex(), RLock()
        self._done: dict[str, Work] = {}
        self._has_failed = False

    @cached_property
    def _awaited(self) -> set[str]:
        return {it.work for it in self._failures() if it.is_open}

    def awaits(self, kind: str) -> bool:
        return any(key.startswith(kind) for key in list(self._awaited))

    def note_success(self, work: Work) -> None:
        """This is cheap. `settle` does the rest, off the host's thread."""
        if work.key in self._awaited:
            self._done[work.key] = work

    def note_clean_exit(self) -> None:
        if self._awaited and not self._has_failed:
            self.note_success(command())

    def note_activity(self, activity: Activity) -> None:
        if self._awaited:
            self.note_success(work_in(activity))

    def note_failure(
        self, raw: Event, public: Event, chain: Sequence[BaseException], activity: Activity | None
    ) -> None:
        self._has_failed = True
        settings, work = self._outbox.settings, work_behind(raw, chain, activity)
        if work is None or public.signature is None or not (destination := consented_destination(settings)):
            return
        keys = [it for it in public.signature.keys if it not in public.signature.former_keys]
        sources = list(dict.fromkeys(it.path for it in reversed(raw.exceptions[0].frames)))[:MAX_SOURCES]
        with self._lock:
            self._settle_done()
            earlier = next((it for it in self._failures() if it.work == work.key and {*keys} & {*it.keys}), None)
            failure = Failure(
                name=earlier.name if earlier else f"{self._host}-{public.id}.json",
                dsn=destination.dsn,
                work=work.key,
                events=[*(earlier.events[1 - MAX_EVENTS :] if earlier else ()), public.id],
                keys=keys,
                near=_near(raw, public),
                sources=sources,
                setup=read_setup(work, settings, sources),
                run=self._run,
                concerns_a_file=raw.evidence.checkpoint is not None,
            )
            if earlier:
                self._note_return(earlier, failure)
            else:
                make_room(settings.home)
            failure.save(settings.home)
            self._awaited.add(work.key)

    def settle(self) -> None:
        """Report the failures whose work has now succeeded."""
        with self._lock:
            for kind, _, name in (key.partition(" ") for key in list(self._awaited)):
                if kind == "import" and is_imported(name):
                    self.note_success(Work("import", name))
                elif kind == "plug-in" and "start" in self._outcomes.worked:
                    if name not in self._outcomes.failed and is_plug_in_imported(name):
                        self.note_success(Work("plug-in", name))
                    self._awaited.discard(f"{kind} {name}")
            self._settle_done()

    def _settle_done(self) -> None:
        while self._done:
            key, work = self._done.popitem()
            self._awaited.discard(key)
            for failure in [it for it in self._failures() if it.work == key and it.is_open]:
                failure.is_open = False
                self._compare(failure, read_setup(work, self._outbox.settings, failure.sources), worked=True)
                failure.save(self._outbox.settings.home)

    def _note_return(self, earlier: Failure, failure: Failure) -> None:
        if earlier.run == self._run:  # A process goes on with what it imported, whatever is on the disk by now.
            then = Setup(*earlier.setup)
            failure.setup.values.update({kind: then.values.get(kind, {}) for kind in ON_DISK})
        earlier.events = failure.events
        self._compare(earlier, failure.setup, worked=False)
        failure.told, failure.fixed = earlier.told, earlier.fixed

    def _compare(self, failure: Failure, now: Setup, *, worked: bool) -> None:
        """Say nothing where the difference may lie in something that cannot be named, such as an edited script."""
        settings, then = self._outbox.settings, Setup(*failure.setup)
        changes = now.changes_since(then, failure.near)
        is_edited = now.script != then.script and all(it.kind != "host" for it in changes)
        is_same = now.unnamed == then.unnamed and not failure.concerns_a_file and (worked or failure.is_open)
        is_told = (changes or is_same) and not is_edited and consented_destination(settings)
        if is_told and (item := failure.report(settings.home, worked, changes)):
            self._outbox.queue(failure.dsn, item)

    def _failures(self) -> list[Failure]:
        settings = self._outbox.settings
        destination = Destination(settings.home, settings.dsn or "")
        ours = remembered(settings.home, self._host)
        return [it for it in ours if destination.covers(Destination(settings.home, it.dsn))]


def _near(raw: Event, public: Event) -> list[str]:
    found = raw.evidence.environment or Environment()
    named = [it.name for it in (*found.changes, found.provider, *found.unmet, found.rival, found.user) if it]
    on_stack = [it.path.partition("/")[0].replace("_", "-").lower() for it in reversed(public.exceptions[0].frames)]
    return list(dict.fromkeys([*named, *on_stack]))
