"""Finds the error that a program caught and logged, before it failed for want of what that step should have made."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from tensortriage_core.event import ExceptionInfo
from tensortriage_core.logs.failure import Failure, headline
from tensortriage_core.logs.lines import MAX_WIDTH, line_failure
from tensortriage_core.logs.log import Log, numbered_matches
from tensortriage_core.logs.patterns import AFTERMATHS, ASIDES, CAUGHT, CAUGHT_IMPORTS, ECHO, FRESH_STARTS
from tensortriage_core.logs.syntax import find_exception

_MAX_GAP = 6  # lines between the two errors
_MAX_COPIES = 4

_NAME = re.compile(r"'(\w{2,100})'")


def is_aftermath(exception: ExceptionInfo) -> bool:
    return AFTERMATHS.search(headline(exception)) is not None


def lines_before(log: Log, failure: Failure) -> range:
    """The last few lines before a failure that belong to the same piece of work."""
    near = range(failure.start - 1, max(failure.start - _MAX_GAP, 0) - 1, -1)
    fresh_start = next((number for number in near if FRESH_STARTS.search(log.lines[number][:MAX_WIDTH])), near.stop)
    return range(fresh_start + 1, failure.start)


def swallowed_error(log: Log, copies: Sequence[Failure]) -> ExceptionInfo | None:
    """What was logged just before any copy of an aftermath, or else the failed import of the name that it misses."""
    logged = (error for copy in islice(copies, _MAX_COPIES) for error in _logged(log, lines_before(log, copy)))
    telling = (it for it in logged if not is_aftermath(it) and not ECHO.exception.search(headline(it)))
    return next(telling, None) or _failed_import(log, copies[0].root)


def _logged(log: Log, numbers: range) -> Iterator[ExceptionInfo]:
    for number in filter(None, numbers):  # The first line is a title.
        line = log.lines[number][:MAX_WIDTH]
        if not line.startswith(" ") and (caught := CAUGHT.search(line)) and not ASIDES.search(line[caught.start() :]):
            yield _exception(line[caught.end() :])


def _failed_import(log: Log, aftermath: ExceptionInfo) -> ExceptionInfo | None:
    names = _NAME.findall(aftermath.message[:MAX_WIDTH])
    imports = (match for pattern in CAUGHT_IMPORTS for _, match in numbered_matches(pattern, log.text))
    return next((_exception(it["reason"]) for it in imports if it["module"].rpartition(".")[2] in names), None)


def _exception(reason: str) -> ExceptionInfo:
    """A program logs an error's text, its `repr`, or its type and text."""
    if (typed := find_exception(reason)) and typed.message and not typed.before:
        return ExceptionInfo(typed.type, typed.message, module=typed.module)
    return line_failure(reason, 0, is_known=False).root
