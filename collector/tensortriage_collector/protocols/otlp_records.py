"""Finds the spans and log records that carry an exception in an OTLP request, as protobuf or as JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from typing import Any, Literal

import leb128
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tensortriage_collector.errors import Invalid
from tensortriage_collector.protocols.payloads import MIB, TooLarge, as_object, as_objects, as_text, parse_object

MAX_FIELDS = 100_000  # spans, log records and their containers, in one request
MAX_RECORD_BYTES = 2 * MIB  # of a span or log record with an exception
MAX_ATTRIBUTES = 512

Signal = Literal["traces", "logs"]
Attributes = dict[str, object]

_JSON_KEYS = {"traces": ("resourceSpans", "scopeSpans", "spans"), "logs": ("resourceLogs", "scopeLogs", "logRecords")}
_JSON_IDS = ("traceId", "spanId", "parentSpanId")
EXCEPTION_KEYS = ("exception.type", "exception.message", "exception.stacktrace")
_SCALARS = ("string_value", "bool_value", "int_value", "double_value")


@dataclass(frozen=True, slots=True)
class Record:
    """One exception, with the attributes of its resource, of its span and its own."""

    attributes: Attributes
    trace_id: str
    span_id: str
    parent_id: str
    time_ns: int


def json_records(data: bytes, signal: Signal) -> Iterator[Record]:
    resources, scopes, records = _JSON_KEYS[signal]
    request = parse_object(data, "The request")
    if not isinstance(request.get(resources) or [], list):
        raise Invalid(f"{resources} must be a list.")
    for resource in as_objects(request.get(resources)):
        shared = _json_attributes(as_object(resource.get("resource")))
        for scope in as_objects(resource.get(scopes)):
            for record in as_objects(scope.get(records)):
                yield from _json_exceptions(record, shared)


def protobuf_records(data: bytes, signal: Signal) -> Iterator[Record | None]:
    """None stands for a record that is too large to read.

    Parsing a request whole would turn 20 MiB of empty spans into gigabytes, and nearly all spans are of no interest.
    So the three outer levels are only sliced. Their field numbers are the same for traces and logs.
    """
    fields = _Fields(data)
    try:
        for resource in fields.numbered(1, slice(0, len(data))):
            shared: Attributes = {}
            for place in fields.numbered(1, resource):
                if place.stop - place.start <= MAX_RECORD_BYTES:
                    shared = _attributes(Resource.FromString(data[place]).attributes)
            for scope in fields.numbered(2, resource):
                for place in fields.numbered(2, scope):
                    if data.find(b"exception.", place.start, place.stop) < 0:
                        continue
                    if place.stop - place.start > MAX_RECORD_BYTES:
                        yield None
                    else:
                        yield from _protobuf_exceptions(data[place], signal, shared)
    except DecodeError as error:
        raise Invalid(f"The body is not an OTLP protobuf request: {error}.") from None


class _Fields:
    """Walks protobuf's wire format without copying it."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._left = MAX_FIELDS

    def numbered(self, number: int, message: slice) -> Iterator[slice]:
        """Where the messages that fill a field of `message` lie."""
        position = message.start
        while position < message.stop:
            self._left -= 1
            if self._left < 0:
                raise TooLarge(f"The request holds over {MAX_FIELDS:,} records. Lower the exporter's batch size.")
            tag, start = self._varint(position)
            if tag < 8 or tag & 7 not in (0, 1, 2, 5):
                raise DecodeError("unknown kind of field")
            if tag & 7 == 2:
                length, start = self._varint(start)
                position = start + length
            else:
                position = self._varint(start)[1] if tag & 7 == 0 else start + (8 if tag & 7 == 1 else 4)
            if position > message.stop:
                raise DecodeError("it ends early")
            if tag == number << 3 | 2:
                yield slice(start, position)

    def _varint(self, position: int) -> tuple[int, int]:
        try:
            value, size = leb128.u.decode_reader(BytesIO(self._data[position : position + 10]))
        except EOFError:
            raise DecodeError("it ends early") from None
        return value, position + size


def _protobuf_exceptions(data: bytes, signal: Signal, shared: Attributes) -> Iterator[Record]:
    record = Span.FromString(data) if signal == "traces" else LogRecord.FromString(data)
    own = _attributes(record.attributes)
    ids = record.trace_id[:16].hex(), record.span_id[:8].hex(), getattr(record, "parent_span_id", b"")[:8].hex()
    if isinstance(record, LogRecord):
        yield from _if_exception(own, shared, ids, record.time_unix_nano or record.observed_time_unix_nano)
        return
    inherited = shared | own
    for event in islice(record.events, MAX_ATTRIBUTES):
        yield from _if_exception(_attributes(event.attributes), inherited, ids, event.time_unix_nano)


def _json_exceptions(record: dict[str, Any], shared: Attributes) -> Iterator[Record]:
    own = _json_attributes(record)
    trace_id, span_id, parent_id = (as_text(record.get(key))[:32].lower() for key in _JSON_IDS)
    ids = trace_id, span_id, parent_id
    if "events" not in record:
        time_ns = _integer(record.get("timeUnixNano")) or _integer(record.get("observedTimeUnixNano"))
        yield from _if_exception(own, shared, ids, time_ns or 0)
    for event in as_objects(record.get("events"))[:MAX_ATTRIBUTES]:
        yield from _if_exception(_json_attributes(event), shared | own, ids, _integer(event.get("timeUnixNano")) or 0)


def _if_exception(own: Attributes, inherited: Attributes, ids: tuple[str, str, str], time_ns: int) -> Iterator[Record]:
    if any(own.get(key) for key in EXCEPTION_KEYS):
        yield Record(inherited | own, *ids, time_ns)


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    kinds = ((pair, pair.value.WhichOneof("value")) for pair in islice(pairs, MAX_ATTRIBUTES))
    return {pair.key: getattr(pair.value, kind) for pair, kind in kinds if kind and kind in _SCALARS}


def _json_attributes(owner: dict[str, Any]) -> Attributes:
    attributes: Attributes = {}
    for pair in as_objects(owner.get("attributes"))[:MAX_ATTRIBUTES]:
        for kind, value in as_object(pair.get("value")).items():
            if isinstance(value, str | int | float):
                attributes[as_text(pair.get("key"))] = _integer(value) if kind == "intValue" else value
    return attributes


def _integer(value: object) -> int | None:
    """OTLP's JSON has 64-bit integers as numbers or as strings."""
    try:
        return int(value) if isinstance(value, str | int | float) else None
    except (OverflowError, ValueError):
        return None
