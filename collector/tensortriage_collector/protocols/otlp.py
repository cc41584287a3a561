"""Turns the exceptions in OTLP traces and logs into events. Span names and log bodies are never read."""

import re
from collections.abc import Callable, Iterable, Set
from dataclasses import replace
from datetime import datetime, timezone

from tensortriage_collector.protocols.attributes import with_attributes
from tensortriage_collector.protocols.batch import Batch
from tensortriage_collector.protocols.event_ids import canonical_id
from tensortriage_collector.protocols.exceptions import MAX_TRACEBACK, exception_named, exceptions_in
from tensortriage_collector.protocols.otlp_records import EXCEPTION_KEYS, Record
from tensortriage_collector.protocols.payloads import TooLarge, as_text
from tensortriage_core.event import Event, ExceptionInfo, Frame
from tensortriage_core.wire import SENT_TO

MAX_EVENTS = 512  # the default size of an exporter's batch
MAX_RECORDS = 10_000  # with those that are repeats or are not kept

_V8_FRAME = re.compile(
    r"^ {4}at (?:async )?(?:([^()\n]{1,300}) \()?(?:file://)?([^()\n]{1,1000}):(\d{1,9}):\d+\)?$", re.M
)
_MAX_V8_FRAMES = 100


def read_records(records: Iterable[Record | None], own_marks: Callable[[], Set[str]] = set) -> Batch:
    """`own_marks` gives those of the project's keys. A host that sends events with one has its spans left out."""
    batch = Batch()
    events: dict[str, Event] = {}
    echoes = set()  # an exception is recorded again by every span that it passes through
    sent_anyway = set()
    for index, record in enumerate(records):
        if index >= MAX_RECORDS:
            raise TooLarge(f"The request holds over {MAX_RECORDS:,} exceptions. Lower the exporter's batch size.")
        if record is None or len(events) >= MAX_EVENTS:
            batch.rejected += 1
            continue
        name, message, stacktrace = (as_text(record.attributes.get(key)) for key in EXCEPTION_KEYS)
        reported = exception_named(name, message)
        id = _event_id(record, record.span_id, reported)
        if record.parent_id:
            echoes.add(_event_id(record, record.parent_id, reported))
        if (marks := as_text(record.attributes.get(SENT_TO)).split()) and not own_marks().isdisjoint(marks):
            sent_anyway.add(id)
        if id not in events:
            event = Event(
                id=id,
                time=datetime.fromtimestamp(min(max(record.time_ns, 0), 2**63) / 1e9, timezone.utc),
                source="otlp",
                exceptions=_exceptions(reported, stacktrace),
            )
            events[id] = with_attributes(event, record.attributes, packages={})
    kept = [event for id, event in events.items() if id not in echoes] or events.values()
    batch.events = [event for event in kept if event.id not in sent_anyway]
    return batch


def _event_id(record: Record, span_id: str, reported: ExceptionInfo) -> str:
    """A retry has the same id, and so has one exception that a span reports both as an event and as a log."""
    if span_id.strip("0"):
        origin = f"{record.trace_id} {span_id}"
    else:
        names = ("service.name", "service.instance.id", "host.name", "process.pid")
        origin = f"{record.time_ns} {[as_text(record.attributes.get(name))[:300] for name in names]}"
    return canonical_id(f"{origin} {reported.type} {reported.message}")


def _exceptions(reported: ExceptionInfo, stacktrace: str) -> tuple[ExceptionInfo, ...]:
    printed = exceptions_in(stacktrace)
    if not printed:
        found = _V8_FRAME.findall(stacktrace[:MAX_TRACEBACK])[:_MAX_V8_FRAMES]
        return (replace(reported, frames=tuple(Frame(path, name, int(line)) for name, path, line in found[::-1])),)
    if printed[-1].type == reported.type and reported.message:
        return (*printed[:-1], replace(printed[-1], message=reported.message))
    return printed
