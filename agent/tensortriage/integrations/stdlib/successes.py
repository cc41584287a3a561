"""Once the host has worked, saves a snapshot of the install and reports the failures that it has got over."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING

from tensortriage.runtime.guard import guarded
from tensortriage.runtime.patches import Patches
from tensortriage.runtime.threads import RLock

if TYPE_CHECKING:
    from tensortriage.agent import Agent
    from tensortriage.evidence.environment.snapshot import Recorder

_ONLY_ASKS = {"-h", "--help", "--version"}
_NOT_THE_HOSTS = ("_", "tensortriage", "psutil", "pynvml", "sitecustomize")
_TOOLS = r"[\\/](?:pip[\d.]*|ensurepip|venv|uv|tensortriage)(?:\.exe)?(?:[\\/](?:__\w+|_vendor.*)\.py)?$"


def watch_successes(agent: Agent, patches: Patches, _: object) -> None:
    outcomes, saving = agent.client.outcomes, RLock()
    recorder: Recorder | None = None
    has_given_up = False

    def exiting(status: object = None) -> None:
        nonlocal has_given_up
        has_given_up = status not in (None, 0)

    def save() -> None:
        nonlocal recorder
        if outcomes.worked and outcomes.pid == os.getpid() and _is_host():
            with guarded("snapshot"), saving:
                from tensortriage.evidence.environment.snapshot import Recorder

                recorder = recorder or Recorder(outcomes)
                recorder.save(agent.settings)
        with guarded("recoveries"):
            if recoveries := agent.client.recoveries:
                recoveries.settle()

    def ending() -> None:
        if not has_given_up and not hasattr(sys, "last_value") and _ONLY_ASKS.isdisjoint(sys.argv):
            if _has_imported():
                outcomes.note_success("exit")
            if (recoveries := agent.client.recoveries) and _is_host():
                recoveries.note_clean_exit()
        save()

    patches.observe(sys, "exit", exiting)
    patches.append(agent.on_sample, save)
    patches.append(agent.before_exit, ending)


def _has_imported() -> bool:
    """A program that uses only Python itself shows nothing about the install."""
    names = {name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names
    return not all(name.startswith(_NOT_THE_HOSTS) for name in names)


def _is_host() -> bool:
    """A worker's success says nothing of its parent's work, and under `run` an installer has an agent too."""
    workers = sys.modules.get("multiprocessing.process")
    return not (workers and workers.parent_process()) and not (sys.argv and re.search(_TOOLS, sys.argv[0]))
