"""Sentry's envelope: a header line, then items that are each a header line and a payload."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

from tensortriage_collector.errors import Invalid
from tensortriage_collector.protocols.batch import Batch
from tensortriage_collector.protocols.event_ids import canonical_id
from tensortriage_collector.protocols.payloads import TooLarge, as_text, parse_object
from tensortriage_collector.protocols.sentry_event import read_event, read_time
from tensortriage_collector.protocols.sentry_json import parse_event
from tensortriage_core import wire
from tensortriage_core.event import Event
from tensortriage_core.records import load

MAX_ITEMS = 1000
MAX_EVENTS = 20  # Sentry's SDKs put one in an envelope
MAX_HEADER_BYTES = 64 * 1024

T = TypeVar("T")

# Less than this between `sent_at` and now may be a slow upload. More is a wrong clock.
_MIN_CLOCK_ERROR = timedelta(hours=1)


def read_envelope(data: bytes) -> Batch:
    header, position = _read_header(data, 0, "The envelope's header")
    sent_id = as_text(header.get("event_id"))
    envelope = Batch(dsn=as_text(header.get("dsn")), id=sent_id and canonical_id(sent_id))
    payloads = []
    for kind, payload in _items(data, position):
        if kind == "event":
            payloads.append(payload)
        elif kind == wire.USAGE_ITEM and not envelope.usage:
            envelope.usage = _read_record(wire.UsageReport, payload, "The usage report", "an id and an install")
        elif kind == wire.RECOVERY_ITEM and not envelope.recovery:
            envelope.recovery = _read_record(wire.Recovery, payload, "The recovery", "ids and an outcome")
        else:
            envelope.skipped += 1
    if len(payloads) > MAX_EVENTS:
        raise TooLarge(f"The envelope holds over {MAX_EVENTS} events. Send one in each.")
    for payload in payloads:
        try:
            event = read_event(parse_event(bytes(payload)), envelope.id if len(payloads) == 1 else "")
            envelope.events.append(_on_our_clock(event, read_time(header.get("sent_at"))))
        except Invalid:
            envelope.rejected += 1
            if envelope.rejected == len(payloads):
                raise
    return envelope


def read_dsn(start: bytes) -> str:
    """The DSN that an envelope's first line names, if any."""
    return as_text(_read_header(start, 0, "The envelope's header")[0].get("dsn"))


def read_bare_event(data: bytes) -> Batch:
    """The body of the older `store` route: one event and no framing."""
    event = parse_event(data)
    return Batch(skipped=1) if event.get("type") == "transaction" else Batch(events=[read_event(event)])


def _items(data: bytes, position: int) -> Iterator[tuple[object, memoryview]]:
    for _ in range(MAX_ITEMS + 1):
        if position >= len(data):
            return
        if data[position] == ord("\n"):
            position += 1
            continue
        header, start = _read_header(data, position, "An item's header")
        length = header.get("length")
        if length is None:
            end = _line_end(data, start)
        elif type(length) is not int or not 0 <= length <= len(data) - start:
            raise Invalid("An item's length must be a whole number, and no more than the bytes that follow it.")
        elif data[(end := start + length) : end + 1] not in (b"\n", b""):
            raise Invalid("An item is longer than its length says. The length counts bytes, not characters.")
        yield header.get("type"), memoryview(data)[start:end]
        position = end + 1
    raise TooLarge(f"The envelope holds over {MAX_ITEMS:,} items. Send fewer at once.")


def _read_header(data: bytes, start: int, what: str) -> tuple[dict[str, Any], int]:
    """The header line at `start`, and where the next line begins."""
    end = _line_end(data, start)
    if end - start > MAX_HEADER_BYTES:
        raise TooLarge(f"{what} is over {MAX_HEADER_BYTES // 1024} KiB. It must be one short line of JSON.")
    return parse_object(data[start:end], what), min(end + 1, len(data))


def _line_end(data: bytes, start: int) -> int:
    end = data.find(b"\n", start)
    return len(data) if end < 0 else end


def _read_record(kind: type[T], payload: memoryview, what: str, needs: str) -> T:
    record = load(kind, parse_object(bytes(payload), what))
    if record is None:
        raise Invalid(f"{what} needs {needs}.")
    return record


def _on_our_clock(event: Event, sent_at: datetime | None) -> Event:
    if sent_at is None:
        return event
    now = datetime.now(timezone.utc)
    if abs(now - sent_at) < _MIN_CLOCK_ERROR:
        return event
    age = min(max(sent_at - event.time, timedelta()), timedelta(days=365))
    return replace(event, time=now - age)
