"""Passes a host's standard error on byte for byte, and reads what native code prints there before it fails.

A terminal is left alone where it can be: programs set modes through it, and would set them on ours instead.
"""

from __future__ import annotations

import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from tensortriage.runtime.guard import guarded
from tensortriage.runtime.run_folder import RunFolder

TAIL_BYTES = 256 * 1024
MAX_LINES = 8
SCAN_PAUSE_S = 0.02
DRAIN_S = 0.2  # how long a daemon that the host left behind can keep us waiting for the end of its output

_STDOUT, _STDERR = 1, 2
# A diagnosis quotes native lines in this section, and comes through the same stream.
_OUR_REASONS = re.compile(rb"(?m)^(?:\x1b\[1m)?Why {7}.*\n(?: {10}.*\n)*")


class Relay:
    def __init__(self, run_folder: RunFolder | None) -> None:
        self._run_folder = run_folder
        self._is_terminal = os.isatty(_STDERR)
        self._source, self.stderr = _terminal_pair() if self._is_terminal else os.pipe()
        # Two streams that go to one place must share one pipe, or their lines would change order.
        self.stdout = self.stderr if _same_file(_STDOUT, _STDERR) else None
        self._tail = b""
        self._unscanned = self._untaken = 0
        self._arrived_at = 0.0
        self._lines: deque[tuple[float, str]] = deque(maxlen=MAX_LINES)
        self._buffer = threading.Lock()
        self._scanning = threading.Lock()
        self._arrived = threading.Event()
        self._leaving = False
        self._pump = threading.Thread(target=self._pass_on, name="tensortriage-relay", daemon=True)
        self._resize()

    def start(self) -> None:
        os.close(self.stderr)
        self._pump.start()
        threading.Thread(target=self._keep_scanning, name="tensortriage-scanner", daemon=True).start()
        if sys.platform != "win32":
            signal.signal(signal.SIGWINCH, lambda *_: self._resize())

    def _resize(self) -> None:
        if self._is_terminal and sys.platform != "win32":
            import fcntl
            import termios

            with suppress(OSError):
                fcntl.ioctl(self._source, termios.TIOCSWINSZ, fcntl.ioctl(_STDERR, termios.TIOCGWINSZ, bytes(8)))

    def finish(self) -> None:
        """Pass on all that the host wrote. If some child of it still holds the pipe, `cat` takes over."""
        self._pump.join(DRAIN_S)
        if self._pump.is_alive() and sys.platform != "win32":
            self._leaving = True
            self._pump.join()
        self._scan()

    def tail(self) -> str:
        return self._tail.decode(errors="replace")

    def take_output(self, quiet_s: float) -> str:
        """What has come since the last call, once it has paused for so long."""
        with self._buffer:
            if not self._untaken or time.monotonic() - self._arrived_at < quiet_s:
                return ""
            fresh, self._untaken = self._tail[-self._untaken :], 0
        return fresh.decode(errors="replace")

    def native_lines(self, since: float) -> tuple[str, ...]:
        return tuple(line for at, line in list(self._lines) if at > since)

    def _pass_on(self) -> None:
        with suppress(OSError):  # Our reader has gone, and closing the pipe tells the host; or a terminal's host has.
            while not self._leaving:
                if self._is_readable() and not self._pass_chunk():
                    break
            else:
                if not self._is_readable() or self._pass_chunk():  # One chunk is all that a pipe holds.
                    subprocess.Popen(["cat"], stdin=self._source, stdout=_STDERR, stderr=subprocess.DEVNULL)
        os.close(self._source)

    def _is_readable(self) -> bool:
        return sys.platform == "win32" or bool(select.select([self._source], [], [], DRAIN_S)[0])

    def _pass_chunk(self) -> bool:
        chunk = os.read(self._source, 2**20)
        with self._buffer:
            self._tail = (self._tail + chunk)[-TAIL_BYTES:]
            self._unscanned += len(chunk)
            self._untaken += len(chunk)
            self._arrived_at = time.monotonic()
        self._arrived.set()
        _write_all(chunk)
        return bool(chunk)

    def _keep_scanning(self) -> None:
        while True:
            self._scan()
            self._arrived.wait()
            self._arrived.clear()
            time.sleep(SCAN_PAUSE_S)

    def _scan(self) -> None:
        with self._scanning, guarded("native lines"):
            from tensortriage_core.logs import read_native_lines
            from tensortriage_core.scrub import scrub_text

            with self._buffer:
                fresh = self._tail[-self._unscanned :] if self._unscanned else b""
                end = max(fresh.rfind(b"\n"), fresh.rfind(b"\r")) + 1
                self._unscanned = len(fresh) - end
            if lines := read_native_lines(_OUR_REASONS.sub(b"", fresh[:end]).decode(errors="replace")):
                self._lines.extend((time.time(), scrub_text(line)) for line in lines)
                if self._run_folder:
                    self._run_folder.publish_native_lines(list(self._lines))


def can_relay(terminal_too: Callable[[], bool]) -> bool:
    if os.isatty(_STDERR):
        return sys.platform != "win32" and terminal_too()
    return sys.stderr is not None


def _terminal_pair() -> tuple[int, int]:
    import termios

    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST  # The real terminal turns "\n" into "\r\n".
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs


def _same_file(first: int, second: int) -> bool:
    with suppress(OSError, AttributeError):
        if sys.platform == "win32":  # Its pipes have no inode numbers.
            import ctypes
            import msvcrt

            handles = (ctypes.c_void_p(msvcrt.get_osfhandle(it)) for it in (first, second))
            return bool(ctypes.WinDLL("kernelbase").CompareObjectHandles(*handles))
        return os.path.sameopenfile(first, second)
    return False


def _write_all(chunk: bytes) -> None:
    while chunk:
        try:
            chunk = chunk[os.write(_STDERR, chunk) :]
        except BlockingIOError:
            select.select([], [_STDERR], [])
        except BrokenPipeError:
            raise
        except OSError:
            return  # A full disk loses this output, but it is no reason to break the host's pipe.
