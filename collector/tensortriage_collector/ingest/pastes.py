"""Knows a log that is pasted again with more or fewer lines around it, or with other spacing.

Two logs are one if their primary failures read alike before scrubbing, which takes out the user's folders, and nothing
else in them disagrees: not the machine, and not the times that they cover.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, insert, select

from tensortriage_collector.store.codec import short_key
from tensortriage_collector.store.schema import groups, pastes
from tensortriage_core.event import Event, ExceptionInfo
from tensortriage_core.fixes import Catalogue
from tensortriage_core.logs.reader import LogSource, Reading, texts_of

_INNER_FRAMES = 3  # a paste often lacks the outer ones
_MAX_COMPARED = 1000
_TRAITS = ("gpu", "vram", "driver", "os", "python", "torch", "transformers", "release", "model")
_TIME = re.compile(r"\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_NOT_WORDS = re.compile(r"[\W_]+")


class Paste:
    def __init__(self, source: LogSource, time: datetime | None, catalogue: Catalogue) -> None:
        self._traits: dict[str, str] = {}
        reading = Reading(self._noting_times(texts_of(source)), time=time, catalogue=catalogue)
        self._events = reading.events
        if reading.reported or not self._events:  # A report of ours holds its event's own id.
            self._failure = "".join(event.id for event in reading.reported)
        else:
            self._failure = _letters_of(reading.survey.failures[0].exceptions[0])
        self._traits |= {name: it.facets[name] for it in self._events[:1] for name in _TRAITS if name in it.facets}

    def events(self, connection: Connection, project_id: int) -> list[Event]:
        """Its events. Those that an earlier paste brought have their earlier ids, and so count once."""
        ours = select(pastes).join(groups).where(groups.c.project_id == project_id).limit(_MAX_COMPARED)
        found: list[Event] = []
        for event in self._events:
            earlier = connection.execute(ours.where(pastes.c.failure_key == self._key(event)))
            same = {row.event_id for row in earlier if self._agrees(row.traits)}.difference(it.id for it in found)
            found.append(event if event.id in same or not same else replace(event, id=min(same)))
        return found

    def remember(self, connection: Connection, event: Event, group_id: int) -> None:
        row = {"failure_key": self._key(event), "event_id": event.id, "group_id": group_id}
        is_live = connection.scalar(select(groups.c.id).where(groups.c.id == group_id))
        if is_live and not connection.execute(select(pastes).filter_by(**row)).first():
            connection.execute(insert(pastes).values(**row, traits=self._traits))

    def _noting_times(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            if times := [*(time.replace("T", " ") for time in _TIME.findall(text)), *self._traits.values()]:
                self._traits = {"from": min(times), "to": max(times)}
            yield text

    def _key(self, event: Event) -> int:
        return short_key(f"{self._failure} {event.signature.text if event.signature else ''}")

    def _agrees(self, other: Mapping[str, str]) -> bool:
        own = self._traits
        apart = "from" in own and "from" in other and (own["from"] > other["to"] or other["from"] > own["to"])
        return not apart and all(own[name] == other[name] for name in _TRAITS if name in own and name in other)


def _letters_of(error: ExceptionInfo) -> str:
    frames = (f"{frame.path} {frame.line} {frame.function}" for frame in error.frames[-_INNER_FRAMES:])
    return _NOT_WORDS.sub("", " ".join([*frames, error.type, error.message.partition("\n")[0]]))
