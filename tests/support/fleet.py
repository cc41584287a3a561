"""A seeded fleet of installs, with background updates, planted regressions and a sender who invents installs."""

import random
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from tensortriage_collector.queries.fleet.report import fleet_report
from tensortriage_collector.store.schema import utc_now
from tensortriage_core.evidence import Change, Environment, Evidence
from tensortriage_core.wire import Recovery
from tests.support.events import sample_event

PACKAGES = [f"package-{number}" for number in range(40)]
# The share of installs that have updated each since their last good run. Everyone is updating the first.
UPDATED = {name: 0.9 if place == 0 else 0.4 / place**0.7 for place, name in enumerate(PACKAGES)}
AFFECTED = (10, 10, 10, 12, 15, 20, 30, 44, 80, 150)


def failure(name, install, changes=(), **fields):
    environment = Environment(changes=tuple(changes), worked_ago_s=3600)
    return sample_event(name, install=install, evidence=Evidence(environment=environment), **fields)


def recovery(event, changes=(), outcome="worked", **fields):
    identifier = f"{event.id} {outcome} {changes}"
    return Recovery(
        id=identifier, install=event.install, event=event.id, outcome=outcome, changes=tuple(changes), **fields
    )


def went(name, before, after, kind="package"):
    return Change(kind=kind, name=name, before=before, after=after)


@dataclass
class Score:
    causes_first: int  # of the ten that were planted
    cures_first: int
    plain_groups: int  # with no planted cause, and at least three real installs
    blamed: int  # of those


class Fleet:
    """An event names only the changes near its stack, so each group sees a few of the packages, in its own order."""

    def __init__(self, store, project, seed):
        self._store, self._project, self._random = store, project, random.Random(seed)
        self._near = defaultdict(lambda: self._random.sample(PACKAGES[:6], 3) + self._random.sample(PACKAGES[6:], 4))
        self._groups, self._installs, self._made = {}, defaultdict(int), 0

    def run(self, installs=2000, invented=300):
        chance = self._random
        planted = {f"planted-{place}": chance.choice(self._near[f"planted-{place}"][1:]) for place in range(10)}
        for (group, package), count in zip(planted.items(), AFFECTED, strict=True):
            for _ in range(count):
                self._fail(group, package if chance.random() < 0.92 else None)
        plain = [f"plain-{place}" for place in range(150)]
        for group in chance.choices(plain, [1 / (place + 2) for place in range(150)], k=installs - sum(AFFECTED)):
            self._fail(group)
        for group in chance.sample(sorted(planted), 5) + chance.sample(plain[:60], 5):
            self._invent(group, invented // 10)
        with self._store.reading() as connection:
            found = {name: fleet_report(connection, self._project, it) for name, it in self._groups.items()}
        plain = [found[it] for it in plain if self._installs[it] >= 3]
        return Score(
            causes_first=sum(
                [it.name for it in found[group].broke_after[:1]] == [name] for group, name in planted.items()
            ),
            cures_first=sum([it.name for it in found[group].cures[:1]] == [name] for group, name in planted.items()),
            plain_groups=len(plain),
            blamed=sum(bool(it.broke_after) for it in plain),
        )

    def _updates(self, names, pace=1.0):
        chance = self._random
        updated = [it for it in names if chance.random() < pace * UPDATED[it]]
        return {it: went(it, f"5.{(old := chance.randrange(4))}", f"5.{chance.randint(old + 1, 4)}") for it in updated}

    def _fail(self, group, cause=None):
        chance, near = self._random, self._near[group]
        changes = self._updates(near)
        if cause:
            changes[cause] = went(cause, f"5.{chance.randrange(2)}", f"5.{chance.randint(2, 4)}")
        address = chance.randrange(1, 1500)  # so some share one
        event = self._send(group, [changes[it] for it in near if it in changes], address)
        self._installs[group] += 1
        if cause and chance.random() < 0.3:
            self._store.add_recovery(self._project, recovery(event, self._updates(PACKAGES).values(), "returned"))
        if cause and chance.random() < 0.6:
            tried = self._updates(PACKAGES, 0.3) | {cause: went(cause, changes[cause].after, changes[cause].before)}
            nearest_first = sorted(tried.values(), key=lambda it: (it.name not in changes, it.name not in near))
            self._store.add_recovery(self._project, recovery(event, nearest_first))

    def _invent(self, group, count):
        for _ in range(count):
            event = self._send(group, [went("scapegoat", "1.0", "2.0")], address=0)
            self._store.add_recovery(self._project, recovery(event, [went("snake-oil", None, "1.0")]))

    def _send(self, group, changes, address):
        self._made += 1
        time = utc_now() - timedelta(days=self._random.uniform(0, 7))
        event = failure(group, f"install-{self._made}", changes, time=time)
        [stored] = self._store.add_events(self._project, [event], address_key=address)
        self._groups[group] = stored.group_id
        return event
