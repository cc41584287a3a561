"""Parses only the parts of a Sentry event that are read. Source lines, variables and breadcrumbs are most of it."""

from dataclasses import fields
from typing import Any, TypedDict

import msgspec

from tensortriage_collector.protocols.payloads import check_json_size, parse_object
from tensortriage_core import wire
from tensortriage_core.evidence import Evidence, Memory, MemorySample
from tensortriage_core.records import limit_of

STANDARD_CONTEXTS = ("app", "device", "gpu", "os", "runtime", "model", "sampler")

_MEMORY = f"{wire.CONTEXT}_memory"
_MAX_GPUS = limit_of(MemorySample, "gpus")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def _only(*names: str, **typed: Any) -> Any:
    """A JSON object's type, of which no other keys are kept."""
    return TypedDict("Only", dict.fromkeys(names, Any) | typed, total=False)  # type: ignore[operator]


_Frame = _only("abs_path", "filename", "module", "package", "function", "lineno")
_Stack = _only(frames=list[_Frame])  # type: ignore[valid-type]
_Exception = _only("type", "value", "module", "mechanism", stacktrace=_Stack | None)
_Exceptions = TypedDict("_Exceptions", {"values": list[_Exception]})  # type: ignore[valid-type]  # noqa: UP013
_Contexts = _only(
    *STANDARD_CONTEXTS,
    "trace",
    wire.CONTEXT,
    *(f"{wire.CONTEXT}_{section.name}" for section in fields(Evidence)),
    **{_MEMORY: _only(*(field.name for field in fields(Memory)), timeline=msgspec.Raw)},
)
_EVENT = msgspec.json.Decoder(
    _only(
        *("event_id", "type", "timestamp", "release", "environment", "tags", "modules", "fingerprint"),
        *("logentry", "message", "threads", "stacktrace"),
        exception=_Exceptions,
        contexts=_Contexts,
    )
)
_TIMELINE = msgspec.json.Decoder(tuple[MemorySample, ...])


def parse_event(data: bytes) -> dict[str, Any]:
    """An event of an unusual shape, or one that is not strict JSON, is parsed whole instead."""
    check_json_size(data, "The event")
    try:
        payload: dict[str, Any] = _EVENT.decode(data)
        memory = payload.get("contexts", {}).get(_MEMORY, {})
        if "timeline" in memory:
            memory["timeline"] = _samples(bytes(memory["timeline"]))
    except (ValueError, RecursionError):
        return parse_object(data, "The event")
    return payload


def _samples(data: bytes) -> tuple[MemorySample, ...]:
    """Most of the records in an agent's event. They come out as `records.load` would make them."""
    samples = _TIMELINE.decode(data)
    if b"0" * 19 in data.translate(_DIGITS_AS_ZEROS) or any(len(sample.gpus) > _MAX_GPUS for sample in samples):
        raise ValueError("A sample may be over a limit.")
    return samples
