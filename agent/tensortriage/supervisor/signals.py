"""Gives the host each signal that its supervisor gets, once, and ends the supervisor as the host ended."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import psutil

_PASSED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGBREAK")
_WITNESS_WAIT_S = 0.05
_PR_SET_PDEATHSIG = 1
_EXEC_S, _CLOCK_SLACK_S = 30, 0.1


class Forwarder:
    """A terminal, `killpg` and systemd signal the host as well as us, and a second Ctrl-C would abort its clean-up.

    No system tells the receiver whether a signal was for a whole group. So an idle shell waits in the group as a
    witness: a signal that ends it has reached the host too.
    """

    def __init__(self) -> None:
        self.host: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        self._witness = _start_witness()
        for name in _PASSED:
            # What is ignored, as under `nohup`, must stay ignored for the host to inherit.
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
                signal.signal(getattr(signal, name), self._receive)

    def attach(self, host: "subprocess.Popen[bytes]") -> None:
        self.host = host
        for number in self._early:
            host.send_signal(number)

    def close(self) -> None:
        if self._witness:
            self._witness.communicate()

    def _receive(self, number: int, _: object) -> None:
        if sys.platform == "win32":  # The console has given it to the host, and there is no way to send it again.
            return
        if self.host is None:
            self._early.append(number)
        elif not self._reached_group():
            self.host.send_signal(number)

    def _reached_group(self) -> bool:
        if self._witness is None or self._witness.returncode is not None:
            return False
        try:
            self._witness.wait(_WITNESS_WAIT_S)
        except subprocess.TimeoutExpired:
            return False
        self._witness = _start_witness()
        return True


def _start_witness() -> "subprocess.Popen[bytes] | None":
    if sys.platform == "win32":
        return None
    with suppress(OSError):
        command = ["/bin/sh", "-c", "trap exit QUIT; read line"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return None


def dying_with_parent() -> Callable[[], object] | None:
    """A `preexec_fn` that passes on the one signal that cannot be caught. Linux only."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def successor(read_execs: Callable[[], dict[int, float]]) -> "psutil.Process | None":
    """On Windows `exec` starts a child and ends its caller. This is such a child that still runs."""
    execs: dict[int, float] = {}
    while execs != (execs := read_execs()):  # The child may call `exec` too, and end, while it is looked for.
        import psutil

        for process in psutil.process_iter(["ppid", "create_time"]):
            called_at = execs.get(process.info["ppid"])
            if called_at and -_CLOCK_SLACK_S < (process.info["create_time"] or 0) - called_at < _EXEC_S:
                return process
    return None


def exit_like(returncode: int) -> NoReturn:
    if sys.platform == "win32":
        sys.exit(returncode - 2**32 if returncode >= 2**31 else returncode)
    if returncode < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The host's core file is the one worth having.
        with suppress(OSError):
            signal.signal(-returncode, signal.SIG_DFL)
        os.kill(os.getpid(), -returncode)
    sys.exit(returncode if returncode >= 0 else 128 - returncode)  # A container's first process cannot kill itself.
