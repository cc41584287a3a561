"""A failure that is remembered on the disk, and the reports on what became of it."""

import os
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tensortriage.evidence.environment.snapshot import mark_of
from tensortriage.outbox import disk
from tensortriage.outbox.destination import Destination
from tensortriage.outbox.history import History
from tensortriage.runtime.guard import suppress
from tensortriage_core.envelope import Item
from tensortriage_core.evidence import Change
from tensortriage_core.records import dump
from tensortriage_core.wire import RECOVERY_ITEM, Recovery

MAX_FAILURES = 64
MAX_AGE_S = 30 * 86_400
MAX_REPORTS = 16  # on one failure


@dataclass
class Failure:
    name: str  # of its file, which starts with its host's key
    dsn: str
    work: str
    events: list[str]  # the ids of its latest events, oldest first
    keys: list[str]
    near: list[str]  # the packages and plug-ins that took part, nearest first
    sources: list[str]
    setup: Any  # a `Setup`, as JSON has it
    run: str  # of the process in which it last happened
    concerns_a_file: bool  # whose replacement could not be seen
    is_open: bool = True
    failed_at: float = field(default_factory=time.time)
    told: list[int] = field(default_factory=list)  # the marks of its reports
    fixed: dict[str, str] = field(default_factory=dict)  # what `tensortriage fix` last installed for it

    def save(self, home: Path) -> None:
        disk.write(folder_in(home) / self.name, {"failure": asdict(self)})

    def report(self, home: Path, worked: bool, changes: tuple[Change, ...]) -> Item | None:
        """The item to send, which is also kept beside the event. None if the same has been said before."""
        mark = mark_of(ascii((worked, sorted(map(ascii, changes)))))
        install = Destination(home, self.dsn).install_id()
        if install is None or mark in self.told or len(self.told) >= MAX_REPORTS:
            return None
        self.told.append(mark)
        recovery = Recovery(
            id=os.urandom(16).hex(),
            install=install,
            event=self.events[-1],
            keys=tuple(self.keys),
            outcome="worked" if worked else "returned",
            changes=changes,
            by_fix=any(it.after and self.fixed.get(it.name) == it.after for it in changes),
        )
        History(home).add_recovery(self.events[-1], payload := dump(recovery))
        return Item(RECOVERY_ITEM, recovery.id, payload)


def folder_in(home: Path) -> Path:
    return home / "failures"


def remembered(home: Path, host: str = "") -> Iterator[Failure]:
    for name in disk.names(folder_in(home)):
        if name.startswith(host) and name.endswith(".json"):
            with suppress(KeyError, TypeError):
                failure = Failure(**disk.read(folder_in(home) / name)["failure"])
                if abs(time.time() - failure.failed_at) < MAX_AGE_S:
                    yield failure


def make_room(home: Path) -> None:
    if len(names := disk.names(folder_in(home))) >= MAX_FAILURES:
        kept = sorted(remembered(home), key=lambda it: (it.is_open, it.failed_at))[-MAX_FAILURES // 2 :]
        for name in set(names).difference(it.name for it in kept):
            disk.delete(folder_in(home) / name)
