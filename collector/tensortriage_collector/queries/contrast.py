"""What sets a group's installs apart from the installs that only other groups have hit.

Each install is one observation, described by its latest event, so a crash loop carries no extra weight.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensortriage_collector.counting.arrays import Flags, Ints
from tensortriage_collector.counting.selection import Selection
from tensortriage_collector.counting.snapshot import UNKNOWN, Facet
from tensortriage_collector.store.results import Contrast
from tensortriage_collector.store.writing.appending import OTHER
from tensortriage_core.facets import FACETS

MIN_INSTALLS = 5
MIN_GAP = 0.15
SIGNIFICANCE = 0.05  # shared among all the traits that could have been reported
MAX_CONTRASTS = 4

# Phase, cause and owner describe the failure itself. Of two traits that tell the same, the broader and earlier wins.
_COMPARED = dict.fromkeys(
    ["gpu_vendor", "gpu_arch", *(name for name in FACETS if name not in ("phase", "cause", "owner"))]
)


@dataclass(frozen=True, slots=True)
class _Trait:
    name: str
    facet: Facet
    label: str
    codes: list[int]

    def held_by(self, sets: Ints) -> Flags:
        wanted = np.zeros(len(self.facet.values), bool)
        wanted[self.codes] = True
        return wanted.take(self.facet.of_set.take(sets))

    def counts(self, sets: Ints) -> tuple[int, int]:
        """The installs that have the trait, and all whose value is known."""
        return int(np.count_nonzero(self.held_by(sets))), int(np.count_nonzero(self.facet.of_set.take(sets)))


def contrasts(group: Selection) -> tuple[Contrast, ...]:
    here = _latest_sets(group)
    if np.count_nonzero(here >= 0) < MIN_INSTALLS:
        return ()
    elsewhere = group.snapshot.rollups.latest_set
    here, elsewhere = here.compress(here >= 0), elsewhere.compress((elsewhere >= 0) & (here < 0))
    supported, tested = [], 0
    sides = [group.snapshot.per_value(_COMPARED, sets) for sets in (here, elsewhere)]
    for name in _COMPARED:
        facet, (ours, theirs) = group.snapshot.facets[name], (side[name] for side in sides)
        ours[UNKNOWN] = theirs[UNKNOWN] = 0
        tested += int(np.count_nonzero(ours + theirs)) * (3 if name == "vram" else 1)
        for trait in _traits(name, facet, ours):
            counts = int(ours[trait.codes].sum()), int(ours.sum()), int(theirs[trait.codes].sum()), int(theirs.sum())
            if (gap := _gap(*counts)) >= MIN_GAP:
                supported.append((gap, trait, _contrast(trait, *counts)))
    chosen: list[Contrast] = []
    for _, trait, contrast in sorted(supported, key=lambda found: -found[0]):
        if contrast.p_value * tested > SIGNIFICANCE or any(earlier.facet == trait.name for earlier in chosen):
            continue
        # A later trait must hold among the installs that share the earlier ones, or it is only their shadow.
        counts = (*trait.counts(here), *trait.counts(elsewhere))
        if _gap(*counts) >= MIN_GAP and fisher_p_value(*counts) <= SIGNIFICANCE:
            chosen.append(contrast)
            here, elsewhere = here.compress(trait.held_by(here)), elsewhere.compress(trait.held_by(elsewhere))
    return tuple(chosen[:MAX_CONTRASTS])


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


def _latest_sets(selection: Selection) -> Ints:
    """Each install's latest facet set, or -1."""
    sets = np.full(selection.snapshot.installs, -1, np.int32)
    sets[selection.install] = selection.facet_set
    return sets


def _traits(name: str, facet: Facet, ours: Ints) -> Iterator[_Trait]:
    for code in np.flatnonzero(ours >= max(MIN_INSTALLS, MIN_GAP * ours.sum())).tolist():
        if facet.values[code] != OTHER:
            yield _Trait(name, facet, str(facet.values[code]), [code])
    if name == "vram":
        sizes = {code: int(value[:-3]) for code, value in enumerate(facet.values) if value and value.endswith(" GB")}
        for bound in sorted(size for code, size in sizes.items() if ours[code]):
            yield _Trait(name, facet, f"{bound} GB or less", [code for code, size in sizes.items() if size <= bound])
            yield _Trait(name, facet, f"{bound} GB or more", [code for code, size in sizes.items() if size >= bound])


def _gap(here: int, here_total: int, elsewhere: int, elsewhere_total: int) -> float:
    enough = here >= MIN_INSTALLS and elsewhere_total >= MIN_INSTALLS
    return here / here_total - elsewhere / elsewhere_total if enough else 0


def _contrast(trait: _Trait, here: int, here_total: int, elsewhere: int, elsewhere_total: int) -> Contrast:
    return Contrast(
        facet=trait.name,
        label=trait.label,
        values=tuple(str(trait.facet.values[code]) for code in trait.codes),
        here=here,
        here_total=here_total,
        elsewhere=elsewhere,
        elsewhere_total=elsewhere_total,
        p_value=fisher_p_value(here, here_total, elsewhere, elsewhere_total),
    )
