"""Reads the ends that raise nothing: native crashes, with faulthandler's stack if there is one, and kills."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, ExceptionInfo, Frame
from tensortriage_core.evidence import Death
from tensortriage_core.logs.failure import Failure
from tensortriage_core.logs.log import Log, numbered_matches
from tensortriage_core.logs.patterns import DEATHS, STATUSES
from tensortriage_core.logs.streams import Line
from tensortriage_core.logs.syntax import THREAD

_KILLED = "Killed"
_FAULT_OF = {status: fault for fault, statuses in STATUSES.items() for status in statuses}
_EXITS = (
    re.compile(
        r"ode(?:(?<=[Ee]xit [Cc]ode)|(?<=exitcode)|(?<=return code)|(?<=returncode)|(?<=with code)|(?<=rror code)"
        r"|(?<=xception [Cc]ode))[:= (]{1,4}(-?\d{1,20}|0x[0-9a-fA-F]{8})\b"
    ),
    re.compile(r"(?:exit status|Exception) (0x[cC][0-9a-fA-F]{7})\b"),
    re.compile(r"with (?:signal |<Signals\.)(SIG[A-Z]{3,4})"),
)
_WINDOWS_FAULTS = range(0xC0000000, 0xD0000000)
_CTRL_C = 0xC000013A
_OOM_KILLER = re.compile(r"Out of memory: Killed process|OOMKilled(?!\W{1,3}false)")
_MAX_DUMPS = 64
_MAX_DUMP_LINES = 2000  # between the fault and the stack of the thread that it struck


def read_deaths(log: Log, streams: Sequence[Sequence[Line]]) -> list[Failure]:
    faults = sorted(chain(_stated_faults(log), _exit_statuses(log)))
    failures = [Failure([_death(fault)], number, number) for number, fault in faults]
    for start, end, frames in islice(chain.from_iterable(map(_struck_threads, streams)), _MAX_DUMPS):
        before = [(number, fault) for number, fault in faults if 0 <= start - number < _MAX_DUMP_LINES]
        number, fault = next((found for found in reversed(before) if found[1] != _KILLED), (start, ""))
        failures.append(Failure([_death(fault, frames)], number, end))
    return failures


def death_evidence(log: Log, exception: ExceptionInfo) -> Death | None:
    if exception.type not in (NATIVE_CRASH, PROCESS_KILLED):
        return None
    signal = STATUSES.get(exception.message, [None])[0]
    oom_killer = True if exception.type == PROCESS_KILLED and _OOM_KILLER.search(log.text) else None
    return Death(signal=signal, oom_killer=oom_killer) if isinstance(signal, str) else None


def _death(fault: str, frames: tuple[Frame, ...] = ()) -> ExceptionInfo:
    return ExceptionInfo(PROCESS_KILLED if fault == _KILLED else NATIVE_CRASH, fault, frames)


def _stated_faults(log: Log) -> Iterator[tuple[int, str]]:
    for pattern, fault in DEATHS:
        for number, _ in numbered_matches(pattern, log.text):
            yield number, fault


def _exit_statuses(log: Log) -> Iterator[tuple[int, str]]:
    for pattern in _EXITS:
        for number, match in numbered_matches(pattern, log.text):
            if fault := _fault_of(match[1]):
                yield number, fault


def _fault_of(status: str) -> str | None:
    if status.startswith("SIG"):
        return _FAULT_OF.get(status)
    code = int(status, 16 if "x" in status else 10)
    if code >= 2**63:  # LM Studio widens a Windows status to 64 bits, and JavaScript rounds away its last three digits.
        return "Windows fault" if code % 2**32 + 2048 in _WINDOWS_FAULTS else None
    code = code + 2**32 if code < -255 else code  # Windows' statuses are printed signed, too
    is_windows_fault = code in _WINDOWS_FAULTS and code != _CTRL_C
    return _FAULT_OF.get(code, f"Windows fault {code:#x}" if is_windows_fault else None)


def _struck_threads(stream: Sequence[Line]) -> Iterator[tuple[int, int, tuple[Frame, ...]]]:
    """The first and last line and the frames of each stack that faulthandler marks as the current one."""
    start: int | None = None
    frames: list[Line] = []
    for line in chain(stream, [Line(0, "Thread (most recent call first)", None, 0)]):
        if line.frame and line.frame.dumped:
            frames.append(line)
        elif "call first" in line.text and (thread := THREAD.search(line.text)):
            if start is not None and frames:
                yield start, frames[-1].number, tuple(each.frame.frame for each in reversed(frames) if each.frame)
            start, frames = line.number if thread["current"] else None, []
