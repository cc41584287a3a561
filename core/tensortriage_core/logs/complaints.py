"""Reads the failures that are a line of text and no exception: a tool's error, a shell's, or a dialog's message."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from tensortriage_core.logs.failure import Failure
from tensortriage_core.logs.lines import (
    MAX_COMPLAINTS,
    MAX_WIDTH,
    end_lines,
    is_diagnosed,
    line_failure,
    without_asides,
)
from tensortriage_core.logs.log import Log, numbered_matches
from tensortriage_core.logs.messages import trim
from tensortriage_core.logs.patterns import ASIDES, CONTINUATIONS, MARKS, PHRASES, STATEMENTS
from tensortriage_core.logs.prefixes import without_prefix
from tensortriage_core.logs.reasons import MAX_REASON_LINES, with_reason
from tensortriage_core.logs.streams import MAX_LINE
from tensortriage_core.logs.syntax import MAX_PREFIX

_PLACE = re.compile(r"\A[\w.]{1,60}\.py:\d{1,6}\] (?=\w)(?!Traceback)")  # a logger's


def read_complaints(log: Log) -> Iterator[Failure]:
    """Well-known messages wherever they stand, and the last lines that a program marks as errors."""
    for pattern in STATEMENTS:
        for number, match in islice(numbered_matches(pattern, log.text), 1):
            before = log.text[max(match.start() - MAX_PREFIX, 0) : match.start()].rpartition("\n")[2]
            yield line_failure(trim(match[0][:MAX_LINE], before), number, is_known=True)
    marked: dict[str, int] = {}
    for number, line in without_asides(end_lines(log, len(log.lines))):
        if phrase := PHRASES.match(line):
            yield line_failure(_with_known_lines(phrase[0], log, number), number, is_known=True)
        elif message := marked_message(line):
            marked.setdefault(message, number)
    latest = islice((it for it in reversed(marked) if not ASIDES.search(it)), MAX_COMPLAINTS)
    told = {marked[message]: with_reason(message, log, marked[message]) for message in latest}
    for number, message in told.items():
        if PHRASES.match(message) or is_diagnosed(message):
            yield line_failure(message, number, is_known=True)
        else:  # A tool often takes several lines to say one thing, and marks each.
            run = takewhile(bool, (told.get(at, "") for at in range(number, number + 1 + MAX_REASON_LINES)))
            yield line_failure("\n".join(run), number, is_known=False)


def _with_known_lines(message: str, log: Log, number: int) -> str:
    """A dialog's message goes on as an exception's does."""
    below = (line[:MAX_WIDTH].strip() for line in log.lines[number + 1 : number + 1 + MAX_REASON_LINES])
    return "\n".join([message, *takewhile(CONTINUATIONS.match, below)])


def marked_message(line: str) -> str | None:
    """What follows the mark, if this line without its prefix is marked as an error."""
    mark = next(filter(None, (pattern.match(line) for pattern in MARKS)), None)
    return _PLACE.sub("", without_prefix(mark["message"])).replace('\\"', '"') if mark else None
