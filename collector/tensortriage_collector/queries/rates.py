"""Failure rates in which no one install or address outweighs the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import median_high, median_low
from typing import NamedTuple

from tensortriage_collector.store.results import Rate

FULL_WEIGHT = 50  # attempts of one sender that always count in full
TIMES_TYPICAL = 3


class Attempts(NamedTuple):
    failed: float
    total: float


def bounded_rate(installs: Iterable[tuple[int, int, int]]) -> Rate | None:
    """The rate of these installs, each given by its address's key, its failures and its attempts.

    An install with far more attempts than is typical keeps its own rate but counts for less, and so does an address.
    """
    rows = list(installs)
    if not rows:
        return None
    by_address: defaultdict[int, list[Attempts]] = defaultdict(list)
    for (address, _, _), attempts in zip(rows, _bounded([Attempts(*row[1:]) for row in rows], median_low), strict=True):
        by_address[address].append(attempts)
    # Of just two addresses, the larger may well be a proxy with everybody behind it.
    counted = _sum(_bounded([_sum(behind) for behind in by_address.values()], median_high))
    total = round(counted.total)
    left_out = sum(attempts for _, _, attempts in rows) - total
    return Rate(failed=round(counted.failed), attempts=total, installs=len(rows), left_out=left_out)


def _bounded(senders: Sequence[Attempts], typical: Callable[[list[float]], float]) -> list[Attempts]:
    most = max(FULL_WEIGHT, TIMES_TYPICAL * typical([sender.total for sender in senders]))
    return [Attempts(one.failed * most / one.total, most) if one.total > most else one for one in senders]


def _sum(senders: Sequence[Attempts]) -> Attempts:
    return Attempts(sum(sender.failed for sender in senders), sum(sender.total for sender in senders))
