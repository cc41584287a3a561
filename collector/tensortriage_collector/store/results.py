"""What the queries return. Wherever a facet's value or a cause is None, it is unknown.

`complete_from` is set when retention has cut into the period asked about. From then on, no event is missing.
"""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from tensortriage_core.event import Event, Signature

Status = Literal["open", "resolved", "ignored"]
Action = Literal[
    "resolved",
    "ignored",
    "reopened",
    "regressed",
    "inherited",  # a regression, through a merge
    "restored",  # a resolution, as the regression left with an undone merge
    "assigned",
    "noted",
    "linked",
    "unlinked",
    "merged",
    "unmerged",
    "fix",
    "drafted",
]


@dataclass(frozen=True, slots=True)
class Share:
    value: str | None
    events: int


@dataclass(frozen=True, slots=True)
class Totals:
    groups: int
    events: int
    installs: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    """A group's own row, with the totals of the groups merged into it."""

    id: int
    title: str
    package: str | None
    status: Status
    regressed: bool
    resolved_in: str | None
    assignee: str | None
    first_seen: datetime
    last_seen: datetime
    events: int


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupRow(Group):
    """A group with the counts of its events that pass a filter."""

    installs: int
    cause: str | None  # the commonest known one
    trend: tuple[int, ...]  # events on each of the last 30 UTC days, today last
    growth: int  # events in the last 7 days, less those of the 7 before
    gpus: tuple[Share, ...]  # the commonest three known values
    formats: tuple[Share, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupPage:
    groups: tuple[GroupRow, ...]
    next: str | None  # the cursor of the next page
    totals: Totals
    complete_from: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class FacetCounts:
    """What each choice in a filter would give, the other choices staying as they are."""

    facets: dict[str, tuple[Share, ...]]  # commonest first
    statuses: dict[str, int]  # groups that are open, regressed (these are open too), resolved and ignored


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    id: str | None
    events: int
    sample: Event | None  # the one with most evidence


@dataclass(frozen=True, slots=True)
class DayCount:
    day: date
    events: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Contrast:
    """A trait that a group's installs have far more often than other installs. Unknown values count on no side."""

    facet: str
    label: str  # one value, or a range of them: "6 GB or less"
    values: tuple[str, ...]
    here: int  # installs of this group with the trait
    here_total: int
    elsewhere: int
    elsewhere_total: int
    p_value: float


@dataclass(frozen=True, slots=True, kw_only=True)
class MergedGroup:
    id: int
    title: str
    events: int


@dataclass(frozen=True, slots=True, kw_only=True)
class SimilarGroup:
    group: Group
    score: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    url: str
    title: str | None
    imported: bool
    time: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One line of a group's history."""

    time: datetime
    actor: str | None
    action: Action
    detail: str | None  # the release, assignee, note, address or other group's id
    group_id: int  # whose history it is: the group's own, or that of one merged into it


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupDetail:
    group: GroupRow
    causes: tuple[Cause, ...]  # commonest first
    days: tuple[DayCount, ...]  # the last 90, today last
    releases: tuple[Share, ...]  # oldest release first, unknown last
    facets: dict[str, tuple[Share, ...]]
    contrasts: tuple[Contrast, ...]
    signatures: tuple[Signature, ...]  # the founding one first
    merged: tuple[MergedGroup, ...]
    similar: tuple[SimilarGroup, ...]
    links: tuple[Link, ...]
    history: tuple[Change, ...]  # newest first
    complete_from: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredEvent:
    event: Event
    group_id: int


@dataclass(frozen=True, slots=True, kw_only=True)
class EventPage:
    events: tuple[Event, ...]  # newest first
    next: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Neighbours:
    """The ids of the events beside one in its group."""

    newer: str | None
    older: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rate:
    """Loads and generations, from the installs that share usage."""

    failed: int
    attempts: int
    installs: int
    left_out: int = 0  # attempts beyond the weight that one install or address may have


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell:
    row: str | None
    column: str | None
    events: int
    installs: int
    groups: int
    rate: Rate | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Matrix:
    rows: tuple[str | None, ...]  # commonest first, then the rarer ones that fail most, unknown last
    columns: tuple[str | None, ...]
    cells: tuple[Cell, ...]  # those with an event or an attempt
    rows_left_out: int
    columns_left_out: int
    rate: Rate | None  # over the whole filter; None if usage cannot answer for these axes and this filter
    complete_from: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """Everything under one filter, such as one GPU."""

    totals: Totals
    days: tuple[DayCount, ...]
    facets: dict[str, tuple[Share, ...]]
    rate: Rate | None
    complete_from: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    events: int
    groups: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Holdings:
    """What a project keeps, to set beside its budgets."""

    body_bytes: int
    facts: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Spike:
    group: Group
    events: int  # in the last hour
    installs: int
    usual_events: float  # in an hour of the week before
    usual_installs: float
