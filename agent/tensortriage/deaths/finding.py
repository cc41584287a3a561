"""Finds the processes that died without removing their record."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tensortriage.deaths import records
from tensortriage.deaths.dead_process import DeadProcess
from tensortriage.outbox.usage import Counts, Outcome
from tensortriage.runtime.files import list_folder, locked, remove
from tensortriage.runtime.guard import guarded, suppress
from tensortriage.runtime.ignore import is_ignored_name
from tensortriage.runtime.objects import attributes
from tensortriage.runtime.python import Python
from tensortriage.runtime.run_folder import RunFolder
from tensortriage.settings import Settings
from tensortriage_core.dsn import address_of
from tensortriage_core.event import Event

# Lets a supervisor add what only it saw, given everything that its own run left.
Witness = Callable[[list[DeadProcess]], list[DeadProcess]]


class Finding(NamedTuple):
    event: Event | None  # raw, and None if the end was no crash
    settings: Settings  # as the process had them
    usage: Counts
    is_earlier: bool  # whether it ended before this run began
    python: Python | None = None


def find_deaths(settings: Settings, run_folder: RunFolder | None, witness: Witness | None) -> list[Finding]:
    """`run_folder` names the run that the caller belongs to. Deaths in other live runs are their supervisors'."""
    own_run = str(run_folder.path) if run_folder else None
    signalled = _signalled_children()
    found = [replace(dead, returncode=signalled.get(dead.pid)) for dead in _claim(settings, own_run)]
    ours = [dead for dead in found if dead.returncode or (own_run and dead.process.get("run") == own_run)]
    earlier = [dead for dead in found if dead not in ours]
    dead_pids, findings = {dead.pid for dead in found}, []
    for dead, now in [(it, False) for it in earlier] + [(it, True) for it in (witness(ours) if witness else ours)]:
        # Workers that vanish along with their parent are that one failure.
        if dead.fault or dead.returncode is not None or dead.parent_pid not in dead_pids:
            with guarded("death"):
                findings.append(_finding(dead, settings, now))
    return findings


def _signalled_children() -> dict[int, int]:
    """The return codes that multiprocessing has seen, by pid. No child is waited for, as that is the host's to do.

    They tell a crash from a kill where a library has displaced faulthandler, as tvm-ffi does in vLLM's workers.
    """
    with suppress(RuntimeError):  # Another thread made a process meanwhile.
        processes = list(attributes(sys.modules.get("multiprocessing.process")).get("_dangling", ()))
        children = (attributes(attributes(it).get("_popen")) for it in processes)
        return {it["pid"]: it["returncode"] for it in children if (it.get("returncode") or 0) < 0}
    return {}


def _claim(settings: Settings, own_run: str | None) -> list[DeadProcess]:
    """Read and remove the records that are this process's to report."""
    claimed = []
    for folder in filter(records.is_abandoned, list_folder(settings.home / "running")):
        with guarded("record"):
            with locked(folder / records.LOCK) as mine:
                dead = DeadProcess.read(folder) if mine else None
                if dead is None or not _is_ours_to_report(dead, settings, own_run):
                    continue
                remove(folder / records.PROCESS)
                if not (folder / records.PROCESS).exists():  # Else every start would report it again.
                    claimed.append(dead)
            records.remove_record(folder)
    return claimed


def _is_ours_to_report(dead: DeadProcess, settings: Settings, own_run: str | None) -> bool:
    if not dead.process or _still_runs(dead):
        return False
    run = dead.process["run"]
    if run is not None and run == own_run:
        return True
    if run is not None and RunFolder(Path(run)).is_supervised():
        return False
    return not dead.process["filtered"] or _is_same_host(dead, settings)


def _still_runs(dead: DeadProcess) -> bool:
    """A process can lose its lock and live, by closing every descriptor."""
    with suppress(Exception):  # The process is gone, or psutil is broken.
        import psutil

        process = psutil.Process(dead.pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < dead.process["alive_at"] + 1
    return False


def _is_same_host(dead: DeadProcess, settings: Settings) -> bool:
    theirs = address_of(dead.process.get("dsn") or ""), dead.process.get("app")
    return theirs == (address_of(settings.dsn or ""), settings.app)


def _finding(dead: DeadProcess, ours: Settings, now: bool) -> Finding:
    settings = _settings_of(dead, ours, now) if dead.process else ours
    counts = Counter({Outcome(*row[:-1]): row[-1] for row in dead.state.get("usage", ())})
    event = dead.to_event()
    if event is None or is_ignored_name(event.exceptions[0].type, settings.ignore):
        return Finding(None, settings, counts, not now)
    if phase := dead.activity.get("phase"):
        from tensortriage_core.facets import facets_for

        facets = facets_for(event)
        counts[Outcome(phase, facets.get("format"), facets.get("loader"), succeeded=False)] += 1
    return Finding(event, settings, counts, not now, dead.python)


def _settings_of(dead: DeadProcess, ours: Settings, now: bool) -> Settings:
    """The dead process's settings, and ours where it left none."""
    process, same_host = dead.process, _is_same_host(dead, ours)
    before_send = ours.before_send if same_host else None
    settings = Settings(
        home=ours.home,
        dsn=process["dsn"],
        app=process["app"],
        release=process["release"],
        usage=process["usage"],
        quiet=process["quiet"] or not (now or same_host),
        model_names=process["model_names"] and ours.model_names,
        ignore=tuple(process["ignored"]),
        before_send=before_send,
        fixes=process.get("fixes"),
    )
    if not process["consented"] or (process["filtered"] and before_send is None):
        return settings._replace(own_consent=False)
    # Its yes is weighed as one that was relayed when it last lived, so any no since then is above it.
    own_consent, answered_at_ns = ours.own_consent if same_host else None, int(process["alive_at"] * 1e9)
    return settings._replace(own_consent=own_consent, relayed_consent=True, answered_at_ns=answered_at_ns)
