"""A project's keys as people need them: each with its DSN."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime

from tensortriage_collector.accounts.project_keys import list_keys
from tensortriage_dashboard.access import current_actor
from tensortriage_dashboard.context import services


@dataclass(frozen=True, slots=True)
class Key:
    id: int
    key: str
    dsn: str
    created_at: datetime


def keys_of(project_id: int) -> list[Key]:
    """Newest first. A viewer gets none, since a key lets its holder add events."""
    if not current_actor().can("triager"):
        return []
    with services().store.reading() as connection:
        keys = list_keys(connection, project_id)
    return [Key(key.id, key.key, services().settings.dsn(project_id, key.key), key.created_at) for key in keys]


def first_event_command(dsn: str) -> str:
    """It names the server's own Python, whose scripts may not be on the PATH."""
    failing = [sys.executable, "-c", "import a_first_test_of_tensortriage"]
    command = [sys.executable, "-m", "tensortriage", "run", "--dsn", dsn, "--", *failing]
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)
