"""Reads the failures that are a line of text and no exception: a tool's error, a shell's, or a dialog's message."""

from collections.abc import Iterator
from itertools import chain, islice

from tensortriage_core.event import Diagnosis, Event, ExceptionInfo
from tensortriage_core.fixes import builtin_catalogue
from tensortriage_core.logs.failure import Failure
from tensortriage_core.logs.log import Log, numbered_matches
from tensortriage_core.logs.messages import trim, type_of
from tensortriage_core.logs.patterns import ASIDES, MARKS, PHRASES, STATEMENTS
from tensortriage_core.logs.prefixes import without_prefix
from tensortriage_core.logs.streams import MAX_LINE

MAX_END_LINES = 3000  # at each end of a log, that are searched for a mark or a phrase
_MAX_COMPLAINTS = 40
_MAX_LAST_LINES = 300  # that are put to the catalogue when nothing marks a failure
_MAX_WIDTH = 2000


def read_complaints(log: Log) -> Iterator[Failure]:
    """Well-known messages wherever they stand, and the lines that a program marks as errors."""
    for pattern in STATEMENTS:
        for number, match in islice(numbered_matches(pattern, log.text), 1):
            yield _failure(match[0][:MAX_LINE], number, is_known=True)
    marked: dict[str, int] = {}
    for number, line in _end_lines(log, MAX_END_LINES):
        if phrase := PHRASES.match(line):
            yield _failure(phrase[0], number, is_known=True)
        elif mark := next(filter(None, (pattern.match(line) for pattern in MARKS)), None):
            marked.setdefault(without_prefix(mark["message"]).replace('\\"', '"'), number)
    for message, number in islice(reversed(marked.items()), _MAX_COMPLAINTS):
        if message and not ASIDES.search(message):
            yield _failure(message, number, is_known=_diagnosis(message) is not None)


def read_unmarked(log: Log) -> Iterator[Failure]:
    """Lines that nothing marks as a failure, but that a fix knows. Programs say in passing what is not installed."""
    for number, line in _end_lines(log, _MAX_LAST_LINES):
        diagnosis = _diagnosis(line)
        if diagnosis and not diagnosis.id.startswith("missing-package"):
            yield _failure(line, number, is_known=False)
            return


def _end_lines(log: Log, count: int) -> Iterator[tuple[int, str]]:
    total = len(log.lines)
    for number in chain(range(min(count, total)), range(max(count, total - count), total)):
        line = without_prefix(log.lines[number][:_MAX_WIDTH])
        if line and not ASIDES.search(line):
            yield number, line


def _failure(text: str, number: int, is_known: bool) -> Failure:
    message = trim(text)
    return Failure([ExceptionInfo(type_of(message), message)], number, number, is_untyped=True, is_known=is_known)


def _diagnosis(message: str) -> Diagnosis | None:
    event = Event(id="", source="log", exceptions=(ExceptionInfo(type_of(message), message),))
    return next(iter(builtin_catalogue().diagnose(event)), None)
