"""Which events a query counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Sort = Literal["installs", "events", "recent", "growth"]
StatusFilter = Literal["open", "regressed", "resolved", "ignored"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """An event passes if it meets every part, and has any of the values given for a facet. None is unknown."""

    facets: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    status: StatusFilter | None = None
    assignee: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    search: str = ""  # as `find_groups` takes it

    @property
    def narrows_events(self) -> bool:
        """Whether it can pass some of a group's events and not others."""
        return bool(any(self.facets.values()) or self.since or self.until)


EVERYTHING = Filter()
