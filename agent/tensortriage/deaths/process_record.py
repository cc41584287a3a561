"""What a living process keeps on disk, in a folder that it locks and removes when it ends of its own will."""

from __future__ import annotations

import faulthandler
import os
import re
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensortriage.deaths import records, stop_signals
from tensortriage.deaths.fault_dump import fault_dump
from tensortriage.deaths.oom_killer import oom_counter
from tensortriage.deaths.records import ACTIVITY, FAULT, GROWTH, LOCK, PROCESS, STATE, STOPPED, UNWATCHED
from tensortriage.outbox.consent import consented_destination
from tensortriage.runtime.files import encode_record, make_folder, remove, try_lock, write_record
from tensortriage.runtime.guard import suppress
from tensortriage.runtime.held_file import HeldFile
from tensortriage.runtime.python import own_python
from tensortriage.runtime.threads import RLock

if TYPE_CHECKING:
    from tensortriage.evidence.activity import Activity
    from tensortriage.outbox.usage import Usage
    from tensortriage.runtime.run_folder import RunFolder
    from tensortriage.settings import Settings

SAVE_INTERVAL_S = 5
MOVED_MIB = 16
SURVIVED_S = 10  # Windows' error reporting can keep a crashed process alive for a while.

# All are opened at the start: one that our thread opened later could get a number that a daemon is about to close.
_HELD = {LOCK: 0, FAULT: os.O_APPEND, STOPPED: os.O_APPEND, UNWATCHED: 0, STATE: 0, ACTIVITY: 0, GROWTH: os.O_APPEND}


class ProcessRecord:
    """Without a writable home there is no record, and every method does nothing."""

    def __init__(self, home: Path, run_folder: RunFolder | None) -> None:
        self._home, self._run_folder = home, run_folder
        self._folder: Path | None = None
        self._pid = os.getpid()
        self._files: dict[str, HeldFile] = {}
        self._activities: list[Activity] = []
        self._model_names = True
        self._writing = RLock()
        self._saved_at = 0.0
        self._saved_mib = 0

    def open(self, settings: Settings) -> None:
        with suppress(OSError):
            name = f"{os.getpid()}-{os.getppid()}-{os.urandom(4).hex()}"
            self._folder = make_folder(make_folder(self._home / "running") / name)
            self.repair()
            self.describe(settings)

    def repair(self) -> None:
        """Open each file that the host has closed or replaced, and keep the handlers pointed at the right ones."""
        with self._writing, suppress(OSError):
            if self._folder is None or self._pid != os.getpid():  # Native code forks without telling us.
                return
            if lost := [name for name in _HELD if name not in self._files or not self._files[name].is_intact()]:
                for name in lost:
                    self._files[name] = HeldFile.open(self._folder / name, _HELD[name])
                try_lock(self._files[LOCK].number)
                self.watch_signals()
            fault_dump.aim(self._files[FAULT])

    def watch_signals(self) -> None:
        if (stopped := self._files.get(STOPPED)) and stopped.is_intact():
            self._overwrite(UNWATCHED, b"" if stop_signals.watch(stopped.number) else b"SIGTERM")

    def describe(self, settings: Settings) -> None:
        """Record what whoever finds this process dead needs in order to report it as it would have."""
        self._model_names = settings.model_names
        record = {name: getattr(settings, name) for name in ("dsn", "app", "release", "quiet", "model_names", "usage")}
        record |= {
            "consented": consented_destination(settings) is not None,
            "fixes": settings.fixes,
            "filtered": settings.before_send is not None,
            "ignored": [rule for rule in settings.ignore if isinstance(rule, str)],
            "run": str(self._run_folder.path) if self._run_folder else None,
            "python": [sys.executable, "{}.{}.{}".format(*sys.version_info)],
            "interpreter": own_python(),
            "alive_at": time.time(),
        }
        if self._folder:
            with suppress(OSError):
                write_record(self._folder / PROCESS, record)

    def update(self, timeline: dict[str, Any], usage: Usage) -> None:
        """Save the timeline when memory has moved, and now and then."""
        self.repair()
        self._forget_survived_fault()
        if not timeline["timeline"]:
            return
        latest = timeline["timeline"][-1]
        used_mib = latest.get("rss_mib", 0) + sum(gpu.get("reserved_mib", 0) for gpu in latest["gpus"])
        moved_mib = used_mib - self._saved_mib
        if abs(moved_mib) < MOVED_MIB and time.monotonic() - self._saved_at < SAVE_INTERVAL_S:
            return
        counts = [[*outcome, count] for outcome, count in list(usage.counts.items())]
        self._overwrite(STATE, encode_record({"timeline": timeline, "usage": counts, "oom_counter": oom_counter()}))
        if moved_mib >= MOVED_MIB and self._saved_at and (growth := self._emptied(GROWTH)):
            faulthandler.dump_traceback(growth.number)
        self._saved_at, self._saved_mib = time.monotonic(), used_mib

    def save_soon(self) -> None:
        self._saved_at = min(self._saved_at, time.monotonic() - SAVE_INTERVAL_S)

    def began(self, activity: Activity) -> None:
        self._activities.append(activity)
        self._save_activity()

    def ended(self, activity: Activity) -> None:
        with suppress(ValueError):  # It began before a fork.
            self._activities.remove(activity)
        self._save_activity()

    def close(self) -> None:
        with self._writing:
            if folder := self._folder:
                remove(folder / PROCESS)
                self.disown()
                records.remove_record(folder)
        if folder and sys.platform != "win32":  # What outlives its parent is often killed with the terminal.
            records.mark_stopped(self._home, lambda _, parent_pid: parent_pid == os.getpid())

    def disown(self) -> None:
        """Let go of the folder without removing it, as a forked child must."""
        self._folder = None
        fault_dump.release()
        while self._files:
            self._files.popitem()[1].close()

    def _forget_survived_fault(self) -> None:
        """On Windows, faulthandler also dumps a fault that native code goes on to handle. Its thread then moves on."""
        with suppress(OSError):
            if self._folder and (file := self._files.get(FAULT)) and (found := os.fstat(file.number)).st_size:
                dump = (self._folder / FAULT).read_bytes()
                place = re.findall(rb"(?:Stack|Current thread).*\s+File .*, line (\d+)", dump)[-1:]
                has_moved = place and int(place[0]) not in [it.f_lineno for it in sys._current_frames().values()]
                if (has_moved and sys.platform == "win32") or time.time() - found.st_mtime > SURVIVED_S:
                    self._emptied(FAULT)

    def _save_activity(self) -> None:
        from tensortriage_core.records import dump

        record: dict[str, Any] = {}
        for activity in self._activities[-1:]:
            record = {"phase": activity.phase, "model": dump(activity.describe_model()) or {}}
            if not self._model_names:
                record["model"].pop("name", None)
        self._overwrite(ACTIVITY, encode_record(record))

    def _overwrite(self, name: str, content: bytes) -> None:
        """In place, padded to the old length: replacing or truncating a file makes ext4 write it out at once."""
        with self._writing, suppress(OSError):
            if (file := self._files.get(name)) and file.is_intact():
                os.lseek(file.number, 0, os.SEEK_SET)
                os.write(file.number, content.ljust(os.fstat(file.number).st_size))

    def _emptied(self, name: str) -> HeldFile | None:
        with self._writing, suppress(OSError):
            if (file := self._files.get(name)) and file.is_intact():
                os.ftruncate(file.number, 0)
                os.lseek(file.number, 0, os.SEEK_SET)
                return file
        return None
