"""A temporary folder through which a supervisor and the processes under it talk."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensortriage.runtime.files import list_folder, locked, read_record, remove, write_record
from tensortriage.runtime.guard import suppress
from tensortriage.settings import RUN_FOLDER, Settings

LOCK = "lock"
NATIVE_LINE_AGE_S = 5  # Older lines belong to something else.

_NATIVE_LINES = "native-lines.json"
_REQUEST = ".deliver"
_SENDING = ("dsn", "app", "quiet", "usage", "own_consent", "relayed_consent", "answered_at_ns", "do_not_track")
_ATTACHED = "attached"
_EXEC = ".exec"
_TAKEN = ".taken"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines_read_at = 0.0

    @classmethod
    def from_environment(cls) -> RunFolder | None:
        path = os.environ.get(RUN_FOLDER)
        return cls(Path(path)) if path else None

    def is_supervised(self) -> bool:
        """False once the supervisor has gone, which a daemon may outlive."""
        with locked(self.path / LOCK) as free:
            return not free

    def announce_agent(self) -> None:
        with suppress(OSError):
            (self.path / _ATTACHED).touch()

    def has_agent(self) -> bool:
        """Whether the agent has started in any process of this run."""
        return (self.path / _ATTACHED).exists()

    def announce_exec(self) -> None:
        with suppress(OSError):
            (self.path / f"{os.getpid()}{_EXEC}").touch()

    def execs(self) -> dict[int, float]:
        """When each process called `exec`, by its pid."""
        return {int(path.stem): path.stat().st_mtime for path in list_folder(self.path, _EXEC)}

    def ask_to_deliver(self, settings: Settings) -> bool:
        """Have the supervisor send this host's spool, under this host's consent. False if the caller must do it."""
        request = {name: getattr(settings, name) for name in _SENDING} | {"home": str(settings.home)}
        with suppress(OSError):
            write_record(self.path / f"{os.getpid()}-{hash(settings.dsn)}{_REQUEST}", request)
            return True
        return False

    def take_requests(self) -> Iterator[Settings]:
        for path in list_folder(self.path, _REQUEST):
            request = read_record(path)
            remove(path)
            if request:
                yield Settings(Path(request["home"]), **{name: request[name] for name in _SENDING})

    def publish_native_lines(self, timed_lines: Sequence[tuple[float, str]]) -> None:
        with suppress(OSError):
            write_record(self.path / _NATIVE_LINES, {"lines": timed_lines})

    def recent_native_lines(self) -> tuple[str, ...]:
        """What native code has just printed, unless an earlier event of this process took it."""
        since, self._lines_read_at = max(self._lines_read_at, time.time() - NATIVE_LINE_AGE_S), time.time()
        lines = [(at, line) for at, line in read_record(self.path / _NATIVE_LINES).get("lines", ()) if at > since]
        if lines:
            with suppress(OSError):
                write_record(self.path / f"{os.getpid()}{_TAKEN}", {"until": lines[-1][0]})
        return tuple(line for _, line in lines)

    def native_lines_taken_until(self, pid: int | None) -> float:
        """The time of the last line that went to an event of this process. It says nothing of a later death."""
        return float(read_record(self.path / f"{pid}{_TAKEN}").get("until", 0))
