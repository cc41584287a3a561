"""What the pages and the API say of a fleet's changes, and the words for it."""

from dataclasses import dataclass

from tensortriage_collector.queries.fleet.shifts import Direction

RETRY = "retry"  # the kind of the cure that changes nothing


@dataclass(frozen=True, slots=True, kw_only=True)
class SharedChange:
    kind: str
    name: str
    before: str | None
    after: str | None
    direction: Direction  # "up" is to `after` or later, "down" to it or earlier, and "any" to whichever value
    installs: int
    addresses: int  # behind those installs

    @property
    def subject(self) -> str:
        subjects = {
            "plug-in": f"the plug-in {self.name}",
            "driver": "the GPU's driver",
            "option": f"--{self.name}",
            "model": f"the model's {self.name}",
        }
        return subjects.get(self.kind, self.name)

    @property
    def target(self) -> str:
        """As in "5.2 or later"."""
        up, down = (" or more", " or less") if self.kind in ("option", "setting") else (" or later", " or earlier")
        return f"{self.after}{up if self.direction == 'up' else down if self.direction == 'down' else ''}"

    @property
    def text(self) -> str:
        if self.kind == RETRY:
            return "the same was tried again, with nothing changed"
        if self.direction == "any":
            return f"{self.subject} changed"
        if self.after is None:
            return f"{self.subject} was {'removed' if self.before else 'added'}"
        if self.before is None:
            return f"{self.subject} was added" + ("" if self.after == "true" else f", at {self.target}")
        return f"{self.subject} went to {self.target}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Break(SharedChange):
    of_installs: int  # the group's installs that had worked before, and so can tell
    elsewhere: int  # installs of other groups that made the change in the same days
    of_elsewhere: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Cure(SharedChange):
    in_vain: int  # installs that made the change, and failed again
    by_fix: int  # those of `installs` where `tensortriage fix` made it

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name} {self.direction}"


@dataclass(frozen=True, slots=True, kw_only=True)
class FixRecord:
    """How the installs fared that made a change which a maintainer's fix names."""

    fix_id: int
    installs: int
    in_vain: int
    addresses: int
