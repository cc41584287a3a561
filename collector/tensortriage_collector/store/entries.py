"""All the work on an event that can be done before the write lock is taken, and what comes of writing it."""

import time
from dataclasses import dataclass, fields

from tensortriage_collector.senders import UNNAMED, Sender
from tensortriage_collector.store.codec import Encoded, encode, short_key
from tensortriage_core.event import Event, Signature

MAX_COUNT = 1_000_000

_MACHINE_FACETS = ("gpu", "vram", "driver", "backend", "os", "python", "torch", "app")


@dataclass(frozen=True, slots=True, kw_only=True)
class Stored:
    event_id: str
    group_id: int
    new_group: bool = False
    duplicate: bool = False
    regression: bool = False
    fixed_in: str | None = None  # the release that resolves the group, if the sender's is older
    others: int | None = None  # the group's other installs, if the sender's user is to hear of them


@dataclass(frozen=True, slots=True, kw_only=True)
class Refused:
    """The event would have made a new group, and the quota is used up."""

    event_id: str
    reason: str
    retry_after_s: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Failed:
    """The event tripped a bug of ours, which has been logged."""

    event_id: str


Outcome = Stored | Refused | Failed


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    event: Event
    signature: Signature
    encoded: Encoded
    install_key: int
    time_s: int
    count: int
    merit: int
    sender: Sender | None  # None for what a maintainer brought, to which no quota applies


def entry_for(event: Event, *, under_quota: bool, address_key: int | None = None) -> Entry:
    if event.signature is None or not event.signature.keys:
        raise ValueError("The event has no signature.")
    time_s = int(min(max(event.time.timestamp(), 0), time.time()))
    counted = _counted_install(event)
    return Entry(
        event=event,
        signature=event.signature,
        encoded=encode(event),
        install_key=counted,
        time_s=time_s,
        count=min(max(event.count, 1), MAX_COUNT),
        merit=_merit(event, time_s),
        sender=Sender(address_key, counted if event.install else UNNAMED) if under_quota else None,
    )


def install_key(install: str) -> int:
    return short_key(f"install {install}")


def _counted_install(event: Event) -> int:
    """A report counts as one install. Other senders without an id count once for each kind of machine."""
    if event.install:
        return install_key(event.install)
    if event.source == "log":
        return short_key(f"report {event.issue.url if event.issue else event.id}")
    return short_key(f"machine {[event.facets.get(name) for name in _MACHINE_FACETS]}")


def _merit(event: Event, time_s: int) -> int:
    """How well an event shows its cause: the most sections of evidence wins, then the latest day."""
    sections = sum(bool(getattr(event.evidence, field.name)) for field in fields(event.evidence))
    return sections * 100_000 + time_s // 86_400
