"""Turns a log into events."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from io import BytesIO
from itertools import chain
from typing import IO, AnyStr

from tensortriage_core.analysis import analyze
from tensortriage_core.decoding import BLOCK_BYTES, blocks_of, decode, head_of
from tensortriage_core.event import Event, ExceptionInfo, Issue
from tensortriage_core.evidence import Evidence, Memory
from tensortriage_core.fixes import Catalogue
from tensortriage_core.logs.cascades import cascade_of
from tensortriage_core.logs.deaths import death_evidence
from tensortriage_core.logs.facts import facts_at, read_facts
from tensortriage_core.logs.failure import Failure, headline
from tensortriage_core.logs.log import Log
from tensortriage_core.logs.ranking import MAX_EVENTS, find_failures
from tensortriage_core.logs.reports import take_reports
from tensortriage_core.logs.sections import Survey
from tensortriage_core.logs.surroundings import MAX_KEPT, native_lines_in, progress_in, warnings_in
from tensortriage_core.out_of_memory import read_allocator
from tensortriage_core.signature.stackless import own_keys

MAX_LOG_BYTES = 50_000_000

LogSource = bytes | str | Iterator[str]  # the last as `log_texts` gives it

_LINES_BEFORE = 400  # in which a native line is taken to be about the failure
_LINES_AFTER = 60


class LogTooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(
            f"This log is over the limit of {MAX_LOG_BYTES // 1_000_000} MB. "
            "Keep its first lines and the part around the first 'Traceback'."
        )


class NotText(ValueError):
    def __init__(self) -> None:
        super().__init__("This is not a text file. Give the log itself, unpacked, and not a picture of it.")


def read_log(
    source: LogSource, *, issue: Issue | None = None, time: datetime | None = None, catalogue: Catalogue | None = None
) -> list[Event]:
    """The analysed events of a log, the primary failure first. The same log or issue always gives the same ids."""
    return Reading(source, issue=issue, time=time, catalogue=catalogue).events


class Reading:
    """A log that has been read: its events, and what is left of its text."""

    def __init__(
        self,
        source: LogSource,
        *,
        issue: Issue | None = None,
        time: datetime | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        time = time or datetime.now(timezone.utc)
        head, texts = head_of(iter(texts_of(source)))
        self.reported, head = take_reports(head, time)
        self.survey = survey = Survey(chain([head], texts))
        if survey.has_null_bytes and not (survey.failures or self.reported):
            raise NotText
        self.events = [analyze(replace(event, issue=issue), catalogue) for event in self.reported]
        known = {key for event in self.events if event.signature for key in own_keys(event.signature)}
        origin = _digest([issue.url]) if issue else survey.digest
        for index, event in enumerate(_events(survey, issue, time)):
            event = analyze(replace(event, id=_digest([origin, str(index)])), catalogue)
            # Beside a report, only another traceback is a failure of its own.
            if not known or (event.signature and event.signature.frame and known.isdisjoint(event.signature.all_keys)):
                self.events.append(event)
        self.events = list({event.id: event for event in self.events}.values())[:MAX_EVENTS]
        if issue:  # It is known by its address, whatever id a report in it claims.
            self.events = [replace(it, id=_digest([origin, str(index)])) for index, it in enumerate(self.events)]


def _events(survey: Survey, issue: Issue | None, time: datetime) -> Iterator[Event]:
    facts = read_facts(survey.ends) if survey.failures else Evidence()
    for failure in survey.failures:
        log, failures = survey.place_of(failure)
        yield Event(
            time=time,
            source="log",
            exceptions=tuple(filter(None, (failure.swallowed, *failure.exceptions))),
            native_lines=_native_lines(log, failure, failures),
            issue=issue,
            evidence=_evidence(log, failure, facts_at(facts, log, failure.end)),
        )


def log_texts(stream: IO[bytes]) -> Iterator[str]:
    """A file's text in pieces, for `read_log`. Where its size can be told, one that is too large is refused at once."""
    if stream.seekable():
        start, end = stream.tell(), stream.seek(0, os.SEEK_END)
        stream.seek(start)
        if end - start > MAX_LOG_BYTES:
            raise LogTooLarge
    return decode(_within_limit(blocks_of(stream)))


def read_exceptions(text: str) -> tuple[ExceptionInfo, ...]:
    """The primary failure's chain, root cause first and not yet scrubbed; empty if the text holds none."""
    failures = find_failures(Log(text[:MAX_LOG_BYTES]))
    return next((tuple(it.exceptions) for it in failures if it.is_known or not it.is_untyped), ())


def read_native_lines(text: str) -> tuple[str, ...]:
    """What native code and compilers said about a failure, near the end of a process's output."""
    return native_lines_in(Log(text[-MAX_LOG_BYTES:]).lines)


def texts_of(source: LogSource) -> Iterable[str]:
    if isinstance(source, bytes):
        return log_texts(BytesIO(source))
    if isinstance(source, str):
        if len(source) > MAX_LOG_BYTES:
            raise LogTooLarge
        return (source[start : start + BLOCK_BYTES] for start in range(0, len(source), BLOCK_BYTES))
    return _within_limit(source)


def _within_limit(blocks: Iterable[AnyStr]) -> Iterator[AnyStr]:
    size = 0
    for block in blocks:
        size += len(block)
        if size > MAX_LOG_BYTES:
            raise LogTooLarge
        yield block


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode(errors="replace")).hexdigest()[:32]


def _native_lines(log: Log, failure: Failure, failures: list[Failure]) -> tuple[str, ...]:
    """The native lines around a failure, short of its neighbours, that its own messages do not already hold."""
    start = max([0, failure.start - _LINES_BEFORE] + [other.end + 1 for other in failures if other.end < failure.start])
    is_last = all(other.start <= failure.start for other in failures)
    lines = native_lines_in(
        log.lines[start : failure.end + 1 + (_LINES_AFTER if is_last else 0)], headline(failure.root)
    )
    lines = tuple(line for line in lines if not any(link.message.startswith(line) for link in failure.exceptions))
    held = "\n".join([*lines, *(link.message for link in failure.exceptions[:8])])
    added = (it for it in cascade_of(log, failure) if it not in held and not any(line in it for line in lines))
    return (*lines, *dict.fromkeys(added))[:MAX_KEPT]


def _evidence(log: Log, failure: Failure, facts: Evidence) -> Evidence:
    allocator = next(filter(None, (read_allocator(link.message) for link in failure.exceptions[:8])), None)
    before = log.lines[: failure.start + 1]
    return replace(
        facts,
        memory=Memory(allocator=allocator) if allocator else facts.memory,
        progress=progress_in(before),
        death=death_evidence(log, failure.root),
        warnings=warnings_in(before),
    )
