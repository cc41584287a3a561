"""An event as stored: a compressed body, and two parts that it shares with other bodies."""

import hashlib
import json
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import Connection, and_, func, select

from tensortriage_collector.store.errors import StoreError
from tensortriage_collector.store.schema import bodies, facts, parts
from tensortriage_core.event import Event, Frame, Signature

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_VERSION = b"\x01"  # zstd of JSON
_COMPRESSOR = zstd.ZstdCompressor()  # setting one up takes longer than compressing a body; it has its own lock
_APART: Any = {
    "exceptions": {"__all__": {"frames"}},
    "signature": True,
    "evidence": {"software": {"packages"}, "memory": {"timeline"}},
}

# Ten times as fast as `records.dump`, and `Event.from_dict` reads both. Only a union around a dataclass takes a config.
_EVENT: TypeAdapter[Event | None] = TypeAdapter(Event | None, config=ConfigDict(ser_json_inf_nan="constants"))
_STACK = TypeAdapter(tuple[list[tuple[Frame, ...]], Signature | None])

_stacks, _packages = parts.alias("stacks"), parts.alias("packages")
_BODIES = (
    select(bodies.c.number, bodies.c.data, _stacks.c.data, _packages.c.data)
    .join(_stacks, and_(_stacks.c.project_id == bodies.c.project_id, _stacks.c.number == bodies.c.stack))
    .join(_packages, and_(_packages.c.project_id == bodies.c.project_id, _packages.c.number == bodies.c.packages))
)
_OUTLINES = (
    select(bodies.c.data, _stacks.c.data, bodies.c.number, bodies.c.stack, facts.c.install_key)
    .join_from(bodies, facts)
    .join(_stacks, and_(_stacks.c.project_id == bodies.c.project_id, _stacks.c.number == bodies.c.stack))
)
_OUTLINES_AT_ONCE = 500


class Outline(NamedTuple):
    """A stored event without its diagnoses and most of its evidence, which take longest to read."""

    event: Event
    number: int
    stack: int
    install_key: int


@dataclass(frozen=True, slots=True)
class Encoded:
    body: bytes
    # Parts are left as JSON: most are already stored, and need only their digest.
    stack: bytes  # the frames, and the signature that follows from them
    packages: bytes


def encode(event: Event) -> Encoded:
    software, frames = event.evidence.software, [exception.frames for exception in event.exceptions]
    body = _EVENT.dump_json(event, exclude=_APART, exclude_none=True, warnings=False)
    # msgspec is faster still, but writes NaN as null, so it gets only the parts in which that means nothing.
    if event.evidence.memory and event.evidence.memory.timeline:
        body = b'{"timeline":%b,%b' % (msgspec.json.encode(event.evidence.memory.timeline), body[1:])
    return Encoded(
        body=pack(body),
        stack=msgspec.json.encode((frames, event.signature)),
        packages=msgspec.json.encode(software.packages if software else {}),
    )


def pack(data: bytes) -> bytes:
    return _VERSION + _COMPRESSOR.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


def short_key(text: str) -> int:
    """A signed 64-bit digest, which stands for an id in the narrow tables."""
    return int.from_bytes(digest(text.encode(errors="replace"))[:8], "little", signed=True)


def read_events(connection: Connection, project_id: int, numbers: Collection[int]) -> dict[int, Event]:
    """The events whose bodies are still stored, by number."""
    rows = connection.execute(_BODIES.where(bodies.c.project_id == project_id, bodies.c.number.in_(numbers)))
    return {number: _decode(body, stack, packages) for number, body, stack, packages in rows}


def read_outlines(connection: Connection, project_id: int, group_id: int, latest: int | None) -> Iterator[Outline]:
    """A group's stored events, oldest first. With `latest`, only that many and the first with each stack."""
    ours = select(bodies.c.number).join_from(facts, bodies).where(facts.c.group_id == group_id)
    chosen = list(connection.scalars(ours.order_by(bodies.c.number.desc()).limit(latest)))
    if len(chosen) == latest:
        chosen += connection.scalars(ours.with_only_columns(func.min(bodies.c.number)).group_by(bodies.c.stack))
    numbers = sorted(set(chosen))
    query = _OUTLINES.where(bodies.c.project_id == project_id).order_by(bodies.c.number)
    for start in range(0, len(numbers), _OUTLINES_AT_ONCE):
        rows = connection.execute(query.where(bodies.c.number.in_(numbers[start : start + _OUTLINES_AT_ONCE]))).all()
        yield from (Outline(_outline(body, frames), *rest) for body, frames, *rest in rows)


def _outline(body: bytes, stack: bytes) -> Event:
    data = _unpack(body)
    evidence = {name: data["evidence"].get(name) for name in ("hardware", "software", "phase")}
    event = Event.from_dict(data | {"evidence": evidence, "diagnoses": []})
    stacks, signature = _read_stack(stack)
    exceptions = (replace(error, frames=frames) for error, frames in zip(event.exceptions, stacks, strict=False))
    return replace(event, exceptions=tuple(exceptions), signature=signature)


@lru_cache(maxsize=64)
def _read_stack(stack: bytes) -> tuple[list[tuple[Frame, ...]], Signature | None]:
    return _STACK.validate_python(_unpack(stack))


def _decode(body: bytes, stack: bytes, packages: bytes) -> Event:
    data = _unpack(body)
    stacks, data["signature"] = _unpack(stack)
    for exception, frames in zip(data["exceptions"], stacks, strict=True):
        exception["frames"] = frames
    if "software" in data["evidence"]:
        data["evidence"]["software"]["packages"] = _unpack(packages)
    if "timeline" in data:
        data["evidence"]["memory"]["timeline"] = data.pop("timeline")
    return Event.from_dict(data)


def _unpack(data: bytes) -> Any:
    if not data.startswith(_VERSION):
        raise StoreError("This event was stored by a newer tensortriage. Upgrade to read it.")
    return json.loads(zstd.decompress(data[1:]))
