"""Which facts a count is over, as SQL."""

import re
from dataclasses import dataclass

from tensortriage_collector.counting.tables import groups_at
from tensortriage_core.facets import FACETS

EARLIEST, LATEST = -(2**62), 2**62


@dataclass(frozen=True, slots=True, kw_only=True)
class View:
    """Some of a project's facts at one moment. It means the same facts later, until one is removed."""

    number: int
    revision: int
    groups: str = "true"  # a condition on the table `groups`
    facets: str = "true"  # a condition on codes
    since_s: int = EARLIEST
    until_s: int = LATEST

    @property
    def shown(self) -> str:
        """The groups, merged ones too."""
        return f"(SELECT id, root, state, expired_events FROM {groups_at(self.revision)} WHERE {self.groups})"

    @property
    def passes(self) -> str:
        """The condition on a row of `facts` or `usage`, whatever its group."""
        return f"{self.facets} AND time_s >= {self.since_s} AND time_s < {self.until_s}"

    def hits(self, read_by: str, facts: str = "facts") -> str:
        """The facts, each with its `root` and its `day`."""
        return f"""(
            SELECT {columns_in(read_by)}, root, (time_s // 86400)::INTEGER AS day
            FROM {facts} JOIN {self.shown} ON id = group_id
            WHERE {self.passes} AND number <= {self.number}
        )"""


def columns_in(sql: str) -> str:
    """The columns of `facts` that some SQL may need. DuckDB takes far longer to plan a query that carries them all."""
    words = set(re.findall(r"\w+", sql))
    return ", ".join(["number", "group_id", "install", "time_s", "count", *(name for name in FACETS if name in words)])
