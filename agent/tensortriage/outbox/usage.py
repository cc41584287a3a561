"""Counts loads and generations that succeed or fail, so that a crash count can become a failure rate."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

REPORT_INTERVAL_S = 900
MAX_KINDS = 256


class Outcome(NamedTuple):
    phase: str
    format: str | None
    loader: str | None
    succeeded: bool


Counts = Counter[Outcome]


class Usage:
    def __init__(self) -> None:
        self._runs: Counter[tuple[str | None, Outcome]] = Counter()  # by the model's name, which is never sent
        self._learned: dict[tuple[str | None, Outcome], Outcome] = {}
        self._taken_at = time.monotonic()

    @property
    def counts(self) -> Counts:
        counts: Counts = Counter()
        for run, count in list(self._runs.items()):
            counts[self._learned.get(run, run[1])] += count
        return +counts

    def add(self, outcome: Outcome, model: str | None = None) -> None:
        for run, room in ((model, outcome), MAX_KINDS), ((None, outcome), 2 * MAX_KINDS):
            if run in self._runs or len(self._runs) < room:
                self._runs[run] += 1
                return

    def relabel(self, failure: Outcome, model: str | None, facets: Mapping[str, str]) -> None:
        """A failure's event has looked closer. The failure takes its labels, and so do that model's successes."""
        known = failure._replace(format=facets.get("format"), loader=facets.get("loader"))
        if self._runs[model, failure]:
            self._runs[model, failure] -= 1
            self.add(known, model)
        if model and facets.get("phase") == failure.phase and len(self._learned) < MAX_KINDS:
            self._learned[model, failure._replace(succeeded=True)] = known._replace(succeeded=True)

    def is_due(self) -> bool:
        return bool(self._runs) and time.monotonic() - self._taken_at > REPORT_INTERVAL_S

    def take(self) -> Counts:
        taken, self._runs = self.counts, Counter()
        self._taken_at = time.monotonic()
        return taken
