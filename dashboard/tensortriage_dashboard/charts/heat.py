"""The heat map: failure rates where installs share usage, and counts where they do not."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Literal

from tensortriage_collector.queries.axes import MIN_ATTEMPTS
from tensortriage_collector.store.results import Cell, Matrix, Rate
from tensortriage_dashboard.wording import compact, percent

Measure = Literal["rate", "installs", "events"]

_RATE_BOUNDS = (0.0, 0.02, 0.05, 0.1, 0.25)
_LEVELS = len(_RATE_BOUNDS)


@dataclass(frozen=True)
class HeatCell:
    cell: Cell
    measure: Measure
    value: str
    level: int  # 0 is uncoloured
    is_grey: bool  # a count of an unknown value, or a count among rates


@dataclass(frozen=True)
class HeatMap:
    matrix: Matrix
    measure: Measure
    cells: dict[tuple[str | None, str | None], HeatCell]
    legend: dict[int, str]  # what each level stands for

    @property
    def has_rates(self) -> bool:
        return any(cell.rate for cell in self.matrix.cells)


def heat_map(matrix: Matrix, wanted: str | None) -> HeatMap:
    """Rates if there are any, unless a count is `wanted`."""
    measure: Measure = "events" if wanted == "events" else "installs"
    counts = {cell: cell.events if measure == "events" else cell.installs for cell in matrix.cells if cell.events}
    # Unknown values often hold most reports, and would wash out the rest.
    named = [count for cell, count in counts.items() if cell.row and cell.column]
    bounds = _count_bounds(max(named or counts.values(), default=1))
    cells = {
        (c.row, c.column): HeatCell(c, measure, compact(count), bisect_right(bounds, count), not (c.row and c.column))
        for c, count in counts.items()
    }
    if wanted in ("installs", "events") or not any(cell.rate for cell in matrix.cells):
        return HeatMap(matrix, measure, cells, {level: f"{compact(bound)}+" for level, bound in enumerate(bounds, 1)})
    cells = {place: replace(cell, is_grey=True) for place, cell in cells.items()}
    cells |= {(cell.row, cell.column): _rated(cell, cell.rate) for cell in matrix.cells if cell.rate}
    legend = {level: f"{percent(bound)}+" for level, bound in enumerate(_RATE_BOUNDS, 1)}
    return HeatMap(
        matrix, "rate", cells, legend | {1: f"<{percent(_RATE_BOUNDS[1])}", 0: "Too few attempts, or no events"}
    )


def _rated(cell: Cell, rate: Rate) -> HeatCell:
    share = rate.failed / rate.attempts
    is_telling = rate.attempts >= MIN_ATTEMPTS and (cell.events or not rate.failed)
    level = bisect_right(_RATE_BOUNDS, share) if is_telling else 0
    return HeatCell(cell, "rate", percent(share), level, is_grey=False)


def _count_bounds(largest: int) -> list[int]:
    """Steps that widen, as a few popular cells hold most of the count."""
    return sorted({max(int(float(f"{largest * (level / _LEVELS) ** 2:.1g}")), 1) for level in range(_LEVELS)})
