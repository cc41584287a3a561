"""What this machine adds to an event: the host's name, the install's id, the fixes in use and the local facts."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tensortriage.evidence.environment.facts import facts_of
from tensortriage.evidence.environment.install import Install, install_of
from tensortriage.evidence.environment.interpreter import interpreter_of
from tensortriage.evidence.environment.look import look_at, may_follow_a_change
from tensortriage.evidence.environment.private import private_names
from tensortriage.outbox.destination import destination_of
from tensortriage.runtime.guard import guarded
from tensortriage.runtime.python import Python
from tensortriage.settings import Settings
from tensortriage_core.event import Event
from tensortriage_core.evidence import Software
from tensortriage_core.fixes import Catalogue, FixError, builtin_catalogue, load_catalogue
from tensortriage_core.fixes.machine import text_for_machine
from tensortriage_core.local_facts import LocalFacts


def labelled(event: Event, settings: Settings) -> Event:
    software = event.evidence.software or Software()
    software = replace(software, app=settings.app or software.app, release=settings.release or software.release)
    install = destination.install_id() if (destination := destination_of(settings)) else None
    return replace(event, install=install, evidence=replace(event.evidence, software=software))


def examined(
    event: Event,
    errors: Sequence[BaseException],
    python: Python | None,
    install: Install,
    settings: Settings,
    known: Mapping[str, object],
) -> tuple[Event, LocalFacts, set[str]]:
    """The event with its `environment`, the local facts, and the names that may not leave the machine.

    `python` is that of the process that failed, which is unknown if it died and left no record. `known` are local
    facts that whoever saw the failure has read already.
    """
    event, values = look_at(event, errors, install)
    values |= known
    if errors and any(name in sys.modules for name in ("torch", "transformers", "diffusers")):
        with guarded("mistake"):
            from tensortriage.evidence.mistakes.reading import with_mistake

            event, of_mistake = with_mistake(event, errors, install)
            values |= of_mistake
    if may_follow_a_change(event):
        with guarded("changes"):
            from tensortriage.evidence.environment.changes import with_changes

            event, of_changes = with_changes(event, errors, install, settings)
            values |= of_changes
    return event, replace(_local_facts(python, install), values=values), private_names(event, install)


def _local_facts(python: Python | None, install: Install) -> LocalFacts:
    facts = LocalFacts()
    if python is None:
        return facts
    with guarded("interpreter"):
        facts = LocalFacts(interpreter=interpreter_of(python))
    with guarded("install"):
        return facts_of(facts.interpreter, install)
    return facts


def worded_for(text: str, python: Python | None) -> str:
    """A maintainer's advice, made true of the Python that failed."""
    return text_for_machine(text, _local_facts(python, install_of(python))) if python else text


def catalogue_of(settings: Settings) -> tuple[Catalogue, list[str]]:
    """The user's fixes, the host's and ours. A faulty file costs only its own fixes, and is among the errors."""
    users = settings.home / "fixes"
    loaded = [_fixes_in(users)] if os.path.isdir(users) else []
    loaded += [_fixes_in(Path(settings.fixes))] if settings.fixes else []
    return sum((it for it, _ in loaded), builtin_catalogue()), [error for _, errors in loaded for error in errors]


@lru_cache(maxsize=8)
def _fixes_in(folder: Path) -> tuple[Catalogue, list[str]]:
    errors: list[FixError] = []
    return load_catalogue(folder, errors=errors), list(map(str, errors))  # An error keeps the host's frames alive.
