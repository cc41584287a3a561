"""Reads a Sentry event. Variables, source lines, requests, breadcrumbs, users, hosts and `extra` are never read."""

import contextlib
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any

from tensortriage_collector.protocols.attributes import with_attributes
from tensortriage_collector.protocols.event_ids import canonical_id
from tensortriage_collector.protocols.exceptions import exception_named, exceptions_in
from tensortriage_collector.protocols.payloads import as_object, as_objects, as_text
from tensortriage_collector.protocols.sentry_json import STANDARD_CONTEXTS
from tensortriage_core import wire
from tensortriage_core.event import MESSAGE, Event, ExceptionInfo, Frame, Mechanism
from tensortriage_core.facets import FACETS
from tensortriage_core.records import MAX_INTEGER, MAX_TEXT, clip_items, limit_of, load
from tensortriage_core.scrub import scrub_text

MAX_EXCEPTIONS = limit_of(Event, "exceptions")
MAX_FRAMES = limit_of(ExceptionInfo, "frames")
MAX_TAGS = 200

_MAX_PATH = 1000
_URL = re.compile(r"(?:https?|webpack|app)://[^/]*/([^?#]*)")
_MEMBER = re.compile(r"\w+\[(\d{1,9})\]")  # `exceptions[1]` in Python, `errors[1]` in JavaScript
_LONG_FRACTION = re.compile(r"\.(\d+)")
_MECHANISMS: dict[str, Mechanism] = {"logging": "logged", "threading": "thread", "asyncio": "task"}


@dataclass(frozen=True)
class _Moment:
    time: datetime


def read_event(payload: dict[str, Any], envelope_id: str = "") -> Event:
    """Every JSON object is an event: a part that is missing or of the wrong type is left out."""
    sent_id = envelope_id or as_text(payload.get("event_id"))
    chain = _chain(_values(payload.get("exception")))
    fingerprint = payload.get("fingerprint")
    event = Event(
        id=canonical_id(sent_id) if sent_id else uuid.uuid4().hex,
        time=read_time(payload.get("timestamp")) or datetime.now(timezone.utc),
        source="sentry",
        exceptions=_exceptions(chain, payload),
        mechanism=_mechanism(chain),
        fingerprint=tuple(map(_part, fingerprint[:16])) if isinstance(fingerprint, list) else (),
    )
    contexts = as_object(payload.get("contexts"))
    tags = {name: payload.get(name) for name in ("release", "environment")} | dict(_tags(payload.get("tags")))
    if isinstance(contexts.get(wire.CONTEXT), dict):
        facets = {name: as_text(tags[name])[:MAX_TEXT] for name in FACETS if name in tags}
        return wire.with_contexts(replace(event, source="agent", facets=facets), contexts)
    attributes = {
        f"{name}.{key}": value for name in STANDARD_CONTEXTS for key, value in as_object(contexts.get(name)).items()
    }
    attributes |= as_object(as_object(contexts.get("trace")).get("data"))  # the failing span's `gen_ai.*`
    return with_attributes(event, attributes | tags, packages=as_object(payload.get("modules")))


def read_time(value: object) -> datetime | None:
    """RFC 3339, as Python's SDK sends it, or seconds since 1970, as JavaScript's does."""
    if isinstance(value, str):
        # Python 3.10 reads only three or six decimals, and Go sends nine.
        moment = load(_Moment, {"time": _LONG_FRACTION.sub(lambda match: f".{match[1]:0<6.6}", value[:40])})
        return moment.time if moment else None
    if isinstance(value, int | float):
        with contextlib.suppress(OverflowError, OSError, ValueError):
            return datetime.fromtimestamp(value, timezone.utc)
    return None


def _values(interface: object) -> list[dict[str, Any]]:
    """SDKs send `{"values": [...]}`, a bare list or a single object."""
    if isinstance(interface, dict):
        interface = interface.get("values", [interface])
    return [value for value in as_objects(interface) if value]


def _chain(values: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One line of descent, root cause first. Of an exception group's members, it follows the first."""
    mechanisms = [as_object(value.get("mechanism")) for value in values]
    if not any(mechanism.get("is_exception_group") for mechanism in mechanisms):
        return values
    children: dict[str, list[tuple[int, int]]] = {}
    for index, mechanism in enumerate(mechanisms):
        member = _MEMBER.fullmatch(as_text(mechanism.get("source")))
        rank = int(member[1]) if member else MAX_INTEGER
        children.setdefault(as_text(mechanism.get("parent_id")), []).append((rank, -index))
    chain, parent = [], ""
    while parent in children:
        index = -min(children.pop(parent))[1]
        chain.append(values[index])
        parent = as_text(mechanisms[index].get("exception_id"))
    return chain[::-1] if len(chain) > 1 else values


def _exceptions(chain: list[dict[str, Any]], payload: dict[str, Any]) -> tuple[ExceptionInfo, ...]:
    exceptions = [
        exception_named(
            as_text(value.get("type")),
            as_text(value.get("value")),
            _frames(value.get("stacktrace")),
            as_text(value.get("module")),
        )
        for value in clip_items(chain, MAX_EXCEPTIONS)
    ]
    if not exceptions:
        template, formatted = _log_message(payload)
        if printed := exceptions_in(formatted):
            return printed
        exceptions = [exception_named(MESSAGE, template)]
    if not any(exception.frames for exception in exceptions):
        exceptions[-1] = replace(exceptions[-1], frames=_thread_frames(payload))
    return tuple(exceptions)


def _log_message(payload: dict[str, Any]) -> tuple[str, str]:
    """The message before and after its parameters were filled in. Parameters hold users' data, such as prompts."""
    entry = payload.get("logentry") or payload.get("message")
    if not isinstance(entry, dict):
        return as_text(entry), as_text(entry)
    template, formatted = as_text(entry.get("message")), as_text(entry.get("formatted"))
    return template or formatted, formatted or template


def _thread_frames(payload: dict[str, Any]) -> tuple[Frame, ...]:
    threads = (thread for thread in _values(payload.get("threads")) if thread.get("crashed") or thread.get("current"))
    return _frames(next(threads, payload).get("stacktrace"))


def _frames(stacktrace: object) -> tuple[Frame, ...]:
    frames = []
    for frame in clip_items(as_objects(as_object(stacktrace).get("frames")), MAX_FRAMES):
        path = frame.get("abs_path") or frame.get("filename") or frame.get("module") or frame.get("package")
        line = frame.get("lineno")
        frames.append(
            _frame(
                as_text(path)[-_MAX_PATH:],
                as_text(frame.get("function"))[:_MAX_PATH],
                line if type(line) is int and 0 <= line < 2**31 else None,
            )
        )
    return tuple(frames)


def _frame(path: str, function: str, line: int | None) -> Frame:
    url = _URL.match(path)
    return Frame(url[1] if url else path, function, line)


def _mechanism(chain: list[dict[str, Any]]) -> Mechanism | None:
    if not chain:
        return None
    mechanism = as_object(chain[-1].get("mechanism"))
    return _MECHANISMS.get(as_text(mechanism.get("type")), "uncaught" if mechanism.get("handled") is False else None)


def _tags(tags: object) -> Iterator[tuple[str, object]]:
    """Tags are a map, a list of pairs or a list of `{"key", "value"}`."""
    for tag in (list(tags.items()) if isinstance(tags, dict) else tags if isinstance(tags, list) else [])[:MAX_TAGS]:
        pair = (tag.get("key"), tag.get("value")) if isinstance(tag, dict) else tag
        if isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str):
            yield pair[0], pair[1]


def _part(value: object) -> str:
    """A long part is scrubbed before it is cut, since its end may be what shows its start to be a user's text."""
    text = str(value) if isinstance(value, bool) else as_text(value)
    return scrub_text(text)[:MAX_TEXT] if len(text) > MAX_TEXT else text
