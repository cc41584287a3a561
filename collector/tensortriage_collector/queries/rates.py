"""Failure rates in which no one install or address outweighs the rest."""

from tensortriage_collector.counting.selection import Selection
from tensortriage_collector.store.results import Rate
from tensortriage_collector.store.writing.batch import USAGE_FACETS

FULL_WEIGHT = 50  # attempts of one sender that always count in full
TIMES_TYPICAL = 3


def usage_of(selection: Selection, *axes: str) -> str:
    """Nothing, if the question names what usage does not record. A rate does not depend on the groups' status."""
    where = selection.where
    named = {*axes, *(name for name, values in where.facets.items() if values)}
    answerable = named <= set(USAGE_FACETS) and not where.search.strip() and not where.assignee
    passes = selection.view.passes if answerable else "false"
    return f"(SELECT *, succeeded::BIGINT + failed AS attempts FROM usage WHERE {passes})"


def rates(selection: Selection, usage: str, row: str = "0", column: str = "0") -> dict[tuple[int, int], Rate]:
    """The rate for each pair of the two facets' codes.

    An install with far more attempts than is typical keeps its own rate but counts for less, and so does an address.
    """
    found = selection.rows(f"""
        WITH by_install AS (
            SELECT {row} AS y, {column} AS x, install, arg_min(address, number) AS address,
                sum(failed)::DOUBLE AS failed, sum(attempts)::DOUBLE AS attempts
            FROM {usage} GROUP BY y, x, install
        ), install_bounds AS (
            SELECT y, x, greatest({FULL_WEIGHT}, {TIMES_TYPICAL} * quantile_disc(attempts, 0.5)) AS most
            FROM by_install GROUP BY y, x
        ), by_address AS (
            SELECT y, x, sum(failed * least(attempts, most) / attempts) AS failed,
                sum(least(attempts, most)) AS counted, sum(attempts) AS reported, count(*) AS installs
            FROM by_install JOIN install_bounds USING (y, x) GROUP BY y, x, address
        ), address_bounds AS (
            -- The higher median: of just two addresses, the larger may well be a proxy with everybody behind it.
            SELECT y, x, greatest({FULL_WEIGHT}, {TIMES_TYPICAL} * -quantile_disc(-counted, 0.5)) AS most
            FROM by_address GROUP BY y, x
        )
        SELECT y, x, sum(failed * least(counted, most) / counted), sum(least(counted, most)), sum(reported),
            sum(installs)
        FROM by_address JOIN address_bounds USING (y, x) GROUP BY y, x
    """)
    return {
        (y, x): Rate(failed=round(failed), attempts=round(counted), installs=installs, left_out=round(total - counted))
        for y, x, failed, counted, total, installs in found
    }


def overall_rate(selection: Selection, usage: str) -> Rate | None:
    return rates(selection, usage).get((0, 0))
