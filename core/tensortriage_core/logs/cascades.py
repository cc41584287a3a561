"""A program that has no exceptions tells of one failure in a run of lines, a line from each of its layers."""

import re
from collections.abc import Iterator

from tensortriage_core.event import NATIVE_CRASH
from tensortriage_core.logs.complaints import marked_message
from tensortriage_core.logs.failure import Failure
from tensortriage_core.logs.lines import MAX_WIDTH, is_output
from tensortriage_core.logs.log import Log
from tensortriage_core.logs.messages import UNKNOWN_TYPE, trim
from tensortriage_core.logs.patterns import ASIDES, TROUBLES
from tensortriage_core.logs.prefixes import without_prefix

_MAX_REACH = 8  # lines on each side
_MAX_GAP = 2  # other lines in a row

_PYTHON = re.compile(r'Traceback \(|File "|Fatal Python error|Exception during processing')  # which is read as a whole


def cascade_of(log: Log, failure: Failure) -> list[str]:
    """The errors in the lines next to a failure that is no Python exception, in their order."""
    if not (failure.is_untyped or failure.root.type in (UNKNOWN_TYPE, NATIVE_CRASH)):
        return []
    above = range(failure.start - 1, max(failure.start - _MAX_REACH, 1) - 1, -1)  # The first line is a title.
    below = range(failure.end + 1, min(failure.end + 1 + _MAX_REACH, len(log.lines)))
    return [*reversed(list(_errors(log, above))), *_errors(log, below)]


def _errors(log: Log, numbers: range) -> Iterator[str]:
    gap = 0
    for number in numbers:
        text = log.lines[number][:MAX_WIDTH]
        if gap > _MAX_GAP or text.startswith(("```", "#")) or _PYTHON.search(text):
            return
        line = without_prefix(text)
        message = marked_message(line) or (line if TROUBLES.search(line) and is_output(line) else None)
        if message and not (ASIDES.search(line) or ASIDES.search(message)):
            gap = 0
            yield trim(message)
        else:
            gap += 1
