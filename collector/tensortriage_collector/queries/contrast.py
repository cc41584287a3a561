"""What sets a group's installs apart from the installs that only other groups have hit.

Each install is one observation, described by its latest event, so a crash loop carries no extra weight.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tensortriage_collector.counting.file import among
from tensortriage_collector.counting.selection import Selection
from tensortriage_collector.counting.tables import UNKNOWN, per_value, place_of
from tensortriage_collector.store.results import Contrast
from tensortriage_collector.store.writing.appending import OTHER
from tensortriage_core.facets import FACETS

MIN_INSTALLS = 5
MIN_GAP = 0.15
SIGNIFICANCE = 0.05  # shared among all the traits that could have been reported
MAX_CONTRASTS = 4

_MANY_INSTALLS = 100_000

# Phase, cause and owner describe the failure itself. Of two traits that tell the same, the broader and earlier wins.
_COMPARED = dict.fromkeys(
    ["gpu_vendor", "gpu_arch", *(name for name in FACETS if name not in ("phase", "cause", "owner"))]
)


@dataclass(frozen=True, slots=True)
class _Trait:
    name: str
    label: str
    values: dict[int, str]  # by code

    @property
    def is_held(self) -> str:
        return among(self.name, self.values)


def contrasts(group: Selection) -> tuple[int, tuple[Contrast, ...]]:
    """How many installs the group has, and what sets them apart."""
    columns = ", ".join(_COMPARED)
    last = "number IN (SELECT max(number) FROM hits GROUP BY install)"
    installs = group.keep("here", f"SELECT install, {columns} FROM hits WHERE {last}")
    if installs < MIN_INSTALLS:
        return installs, ()
    group.copy.update_latest()
    group.keep("lately", f"SELECT {columns} FROM latest SEMI JOIN here USING (install)")
    supported, tested = [], 0
    counted = partial(per_value, names=list(_COMPARED), in_bulk=installs > _MANY_INSTALLS)
    here = _by_value(group, counted("here", total="count(*)"))
    elsewhere = _by_value(group, f"FROM latest_values UNION ALL {counted('lately', total='-count(*)')}")
    for name in _COMPARED:
        ours, theirs = here[place_of(name)], elsewhere[place_of(name)]
        tested += len(ours + theirs) * (3 if name == "vram" else 1)
        for trait in _traits(name, group.values(name), ours):
            held_here, held_elsewhere = (sum(side[code] for code in trait.values) for side in (ours, theirs))
            counts = held_here, ours.total(), held_elsewhere, theirs.total()
            if (gap := _gap(*counts)) >= MIN_GAP:
                supported.append((gap, trait, _contrast(trait, *counts)))
    supported.sort(key=lambda found: -found[0])
    significant = [(trait, contrast) for _, trait, contrast in supported if contrast.p_value * tested <= SIGNIFICANCE]
    return installs, tuple(_independent(group, significant))


def _by_value(group: Selection, sql: str) -> Mapping[int, Counter[int]]:
    """Installs by a facet's place and a known value's code."""
    installs: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for place, code, count in group.rows(sql):
        if code != UNKNOWN:
            installs[place][code] += count
    return installs


def _independent(group: Selection, candidates: Sequence[tuple[_Trait, Contrast]]) -> Iterator[Contrast]:
    """A later trait must hold among the installs that share the earlier ones, or it is only their shadow."""
    earlier: list[str] = []
    while candidates and len(earlier) < MAX_CONTRASTS:
        (chosen, contrast), *rest = candidates
        yield contrast
        earlier.append(chosen.is_held)
        rest = [(trait, contrast) for trait, contrast in rest if trait.name != chosen.name]
        if not rest:
            return
        sums = ", ".join(f"count(*) FILTER ({it.is_held}), count(*) FILTER ({it.name} != {UNKNOWN})" for it, _ in rest)
        here, everywhere, lately = (
            group.rows(f"SELECT {sums} FROM {table} WHERE {' AND '.join(earlier)}")[0]
            for table in ("here", "latest", "lately")
        )
        elsewhere = [whole - part for whole, part in zip(everywhere, lately, strict=True)]
        tables = zip(here[::2], here[1::2], elsewhere[::2], elsewhere[1::2], strict=True)
        holds = [_gap(*counts) >= MIN_GAP and fisher_p_value(*counts) <= SIGNIFICANCE for counts in tables]
        candidates = rest[holds.index(True) :] if any(holds) else []


def fisher_p_value(here: int, here_total: int, elsewhere: int, elsewhere_total: int) -> float:
    """Fisher's exact test, one-sided: the chance of `here` or more if the trait had nothing to do with the group."""
    holders, total = here + elsewhere, here_total + elsewhere_total
    log_term = _log_choose(here_total, here) + _log_choose(elsewhere_total, elsewhere) - _log_choose(total, holders)
    term = chance = math.exp(log_term)
    for count in range(here, min(holders, here_total)):
        term *= (here_total - count) * (holders - count) / ((count + 1) * (elsewhere_total - holders + count + 1))
        chance += term
        if term <= chance * 1e-12:
            break
    return min(chance, 1.0)


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _traits(name: str, values: Mapping[int, str | None], ours: Counter[int]) -> Iterator[_Trait]:
    least = max(MIN_INSTALLS, MIN_GAP * ours.total())
    for code in sorted(ours):
        if ours[code] >= least and values[code] != OTHER:
            yield _Trait(name, str(values[code]), {code: str(values[code])})
    if name == "vram":
        sizes = {code: int(value[:-3]) for code, value in values.items() if value and value.endswith(" GB")}
        for bound in sorted(size for code, size in sizes.items() if ours[code]):
            for word, sign in ("less", 1), ("more", -1):
                within = {code: str(values[code]) for code, size in sizes.items() if sign * size <= sign * bound}
                yield _Trait(name, f"{bound} GB or {word}", within)


def _gap(here: int, here_total: int, elsewhere: int, elsewhere_total: int) -> float:
    enough = here >= MIN_INSTALLS and elsewhere_total >= MIN_INSTALLS
    return here / here_total - elsewhere / elsewhere_total if enough else 0


def _contrast(trait: _Trait, here: int, here_total: int, elsewhere: int, elsewhere_total: int) -> Contrast:
    return Contrast(
        facet=trait.name,
        label=trait.label,
        values=tuple(trait.values.values()),
        here=here,
        here_total=here_total,
        elsewhere=elsewhere,
        elsewhere_total=elsewhere_total,
        p_value=fisher_p_value(here, here_total, elsewhere, elsewhere_total),
    )
