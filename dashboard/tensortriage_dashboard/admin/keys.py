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
    return own_command("run", "--dsn", dsn, "--", sys.executable, "-c", "raise Exception('A first test')")


def own_command(*arguments: object) -> str:
    """A `tensortriage` command that names the server's own Python, whose scripts may not be on the PATH."""
    command = [sys.executable, "-m", "tensortriage", *map(str, arguments)]
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)
