"""Starts the host, sends its events, and reports its death, which is the one thing that it cannot do itself."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tensortriage.client import Client
from tensortriage.deaths.oom_killer import oom_counter
from tensortriage.deaths.records import any_abandoned
from tensortriage.outbox.history import History
from tensortriage.runtime.chains import TRACEBACK_HEADER
from tensortriage.runtime.files import locked
from tensortriage.runtime.guard import guarded
from tensortriage.runtime.run_folder import LOCK, RunFolder
from tensortriage.settings import Settings
from tensortriage.supervisor.environment import host_environment
from tensortriage.supervisor.pythons import Pythons
from tensortriage.supervisor.relay import Relay, can_relay
from tensortriage.supervisor.signals import Forwarder, dying_with_parent, successor

if TYPE_CHECKING:
    import psutil

    from tensortriage.deaths.dead_process import DeadProcess
    from tensortriage_core.event import Event, Mechanism

POLL_S = 0.25
LAST_WORDS_S = 30  # Writing a core file can put this long between a native error line and the end.
TRACEBACK_PAUSE_S = 1
ATTACH_S = 15

_NO_AGENT = (
    "tensortriage: The agent could not attach (it needs Python 3.10 or later, not frozen, without -I, -E or -S), so "
)
_FROM_OUTPUT = "failures are diagnosed from the output alone."
_FROM_STATUS = "only a crash is noticed. To have the output diagnosed, add `2> FILE` or, off Windows, --read-terminal."


class Supervisor:
    def __init__(self, settings: Settings, read_terminal: bool) -> None:
        self._client = Client(settings)
        self._client.amendments.append(_without_our_process)
        self._read_terminal = read_terminal
        self._run_folder: RunFolder | None = None
        self._relay: Relay | None = None
        self._oom_counters = deque([oom_counter()], maxlen=8)

    def run(self, command: Sequence[str]) -> int:
        """The host's return code. Raises OSError if it cannot be started."""
        pythons = Pythons(command)
        with _run_folder() as self._run_folder, pythons.reached(self._run_folder):
            self._client.run_folder = self._run_folder
            forwarder = Forwarder()
            with guarded("run"):
                if any_abandoned(self._client.settings.home):
                    self._client.capture_deaths()
            host = self._start(command, pythons)
            forwarder.attach(host)
            with guarded("resume"):
                self._client.outbox.resume()
            pid, code = host.pid, self._watch(host)
            while self._run_folder and (restarted := successor(self._run_folder.execs)):
                pid, code = restarted.pid, self._watch(restarted)
            forwarder.close()
            with guarded("run"):
                self._examine(pid, code, pythons.are_named)
        with guarded("run"):
            self._client.finish()
        return code

    def _start(self, command: Sequence[str], pythons: Pythons) -> "subprocess.Popen[bytes]":
        if can_relay(lambda: self._read_terminal or pythons.are_all_out_of_reach()):
            self._relay = Relay(self._run_folder)
        relay = self._relay
        program = shutil.which(command[0]) if sys.platform == "win32" else None  # finds `.bat` files too
        host = subprocess.Popen(
            [os.path.normpath(program) if program else command[0], *command[1:]],
            env=host_environment(self._client.settings.home, self._run_folder),
            stdout=relay.stdout if relay else None,
            stderr=relay.stderr if relay else None,
            close_fds=False,
            preexec_fn=dying_with_parent(),
        )
        if relay:
            relay.start()
        return host

    def _watch(self, host: "subprocess.Popen[bytes] | psutil.Process") -> int:
        ended, codes = threading.Event(), []

        def wait() -> None:
            with guarded("wait"):
                codes.append(host.wait())
            ended.set()

        threading.Thread(target=wait, name="tensortriage-waiter", daemon=True).start()
        someone_died = False
        while not ended.wait(POLL_S):
            with guarded("run"):
                # One poll late, since a shell script that is about to pass on the status can name the signal.
                if someone_died:
                    self._client.capture_deaths(self._with_output)
                someone_died = not someone_died and self._has_own_dead()
                self._oom_counters.append(oom_counter())
                self._read_output("printed", expects_agent=time.time() - self._client.started_at > ATTACH_S)
                self._deliver()
                self._client.console.show_due()
                self._client.outbox.tick()
        return next(filter(None, codes), 0)

    def _has_own_dead(self) -> bool:
        return any_abandoned(self._client.settings.home, str(self._run_folder.path) if self._run_folder else None)

    def _examine(self, pid: int, code: int, expects_agent: bool) -> None:
        if self._relay:
            self._relay.finish()
        self._deliver()
        self._read_output("uncaught" if code else "printed", expects_agent, quiet_s=0)
        if self._has_own_dead() or not 0 <= code < 256:
            self._client.capture_deaths(lambda found: self._with_output(self._with_status(found, pid, code)))

    def _read_output(self, mechanism: "Mechanism", expects_agent: bool, quiet_s: float = TRACEBACK_PAUSE_S) -> None:
        """Only where no agent runs: one that does has seen these errors, and may have been told to drop them."""
        if self._run_folder is None or self._run_folder.has_agent():
            return
        text = self._relay.take_output(quiet_s) if self._relay else ""
        if expects_agent or TRACEBACK_HEADER in text:
            self._client.console.say(_NO_AGENT + (_FROM_OUTPUT if self._relay else _FROM_STATUS))
        entry = self._client.capture_text(text, mechanism) if TRACEBACK_HEADER in text else None
        if show := self._client.console.under_traceback(entry):
            show()

    def _with_status(self, found: "list[DeadProcess]", pid: int, code: int) -> "list[DeadProcess]":
        from tensortriage.deaths.dead_process import DeadProcess

        if any(it.pid == pid for it in found):
            return [replace(it, returncode=code) if it.pid == pid else it for it in found]
        if len(found) == 1 and (code > 128 and code != 255):  # A shell or a launcher has passed on its child's status.
            return [replace(found[0], returncode=128 - code if code < 256 else code)]
        if found or 0 <= code < 256 or self._has_failed():
            return found
        # The host is not Python, or it could not write its record.
        return [DeadProcess(pid=pid, returncode=code, state={"oom_counter": self._oom_counters[0]})]

    def _with_output(self, found: "list[DeadProcess]") -> "list[DeadProcess]":
        if (relay := self._relay) is None:
            return found

        def last_words(dead: "DeadProcess") -> tuple[str, ...]:
            taken = self._run_folder.native_lines_taken_until(dead.pid) if self._run_folder else 0
            return relay.native_lines(since=max(taken, time.time() - LAST_WORDS_S))

        # Python's own fatal errors, and the dumps of a process with no record, go only to standard error.
        tail = relay.tail()
        return [
            replace(it, fault=it.fault or (tail if it.returncode else ""), native_lines=last_words(it)) for it in found
        ]

    def _has_failed(self) -> bool:
        """Then the status tells nothing new: a script passed it on after a pause, or a library aborted at the exit."""
        latest = next(History(self._client.settings.home).newest_first(), None)
        is_recent = latest is not None and latest.event.time.timestamp() > self._client.started_at
        return bool(latest and is_recent and latest.event.mechanism in ("uncaught", "death"))

    def _deliver(self) -> None:
        for request in self._run_folder.take_requests() if self._run_folder else ():
            settings = self._client.settings
            self._client.configure(settings._replace(app=request.app, quiet=settings.quiet or request.quiet))
            self._client.outbox.deliver(request)


def _without_our_process(event: "Event", _: object) -> "Event":
    from tensortriage.deaths.dead_process import machine_evidence

    return replace(event, evidence=machine_evidence())


@contextmanager
def _run_folder() -> Iterator[RunFolder | None]:
    """None where no temporary folder can be made. The host then sends for itself."""
    with ExitStack() as stack:
        folder = None
        with suppress(OSError):
            temporary = tempfile.TemporaryDirectory(prefix="tensortriage-run-", ignore_cleanup_errors=True)
            name = stack.enter_context(temporary)
            stack.enter_context(locked(Path(name) / LOCK))
            folder = RunFolder(Path(name))
        yield folder
