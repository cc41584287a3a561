"""The layer map: where each layer of the model lay when it failed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from tensortriage_core.evidence import Evidence, LayerRun

MAX_CELLS = 400  # past this, a run of layers is drawn as one cell

_FIXED_TONES = {"meta": "meta", "cpu": "teal", "disk": "amber"}
_ACCELERATOR_TONES = ("indigo", "sky", "violet", "olive")


@dataclass(frozen=True)
class Cell:
    label: str
    name: str
    devices: tuple[str, ...]
    is_failing: bool


@dataclass(frozen=True)
class Row:
    """A stack with a cell for each layer, or one cell for neighbouring modules that are placed alike."""

    names: list[str]
    cells: list[Cell]


@dataclass(frozen=True)
class LayerMap:
    rows: list[Row]
    tones: dict[str, str]  # by device
    sizes: dict[str, int]  # bytes by device
    failing: str | None  # the name that a cell is marked for
    is_split: bool  # whether any lies on several devices


def layer_map(evidence: Evidence) -> LayerMap:
    tensors = evidence.tensors
    runs = tensors.layers if tensors else ()
    placements = tensors.placements if tensors else ()
    failing = _failing_name(evidence, runs)
    is_spelled_out = sum(_length(run) for run in runs) <= MAX_CELLS
    rows: list[Row] = []
    for stack, members in groupby(runs, key=lambda run: None if run.first is None else run.name):
        cells = [cell for run in members for cell in _cells(run, failing, is_spelled_out)]
        rows += _module_rows(cells) if stack is None else [Row([stack], cells)]
    tones = _tones([device for run in runs for device in run.devices] + [place.device for place in placements])
    sizes = {device: sum(place.size_bytes or 0 for place in placements if place.device == device) for device in tones}
    is_marked = any(cell.is_failing for row in rows for cell in row.cells)
    return LayerMap(rows, tones, sizes, failing if is_marked else None, any(len(run.devices) > 1 for run in runs))


def _module_rows(cells: list[Cell]) -> Iterator[Row]:
    for (devices, is_failing), alike in groupby(cells, key=lambda cell: (cell.devices, cell.is_failing)):
        names = [cell.name for cell in alike]
        yield Row(names, [Cell(" and ".join(devices), ", ".join(names), devices, is_failing)])


def _failing_name(evidence: Evidence, runs: tuple[LayerRun, ...]) -> str | None:
    if evidence.tensors and (name := evidence.tensors.failing or evidence.tensors.failing_module):
        return name
    # A layer's number alone says nothing when the model has several stacks.
    stacks = {run.name for run in runs if run.first is not None}
    if evidence.sampling and evidence.sampling.first_bad_layer is not None and len(stacks) == 1:
        return f"{stacks.pop()}.{evidence.sampling.first_bad_layer}"
    return None


def _length(run: LayerRun) -> int:
    return 1 if run.first is None or run.last is None else max(run.last - run.first + 1, 1)


def _cells(run: LayerRun, failing: str | None, is_spelled_out: bool) -> list[Cell]:
    inside = failing.removeprefix(run.name) if failing and f"{failing}.".startswith(f"{run.name}.") else None
    if run.first is None:
        return [Cell(run.name, run.name, run.devices, inside is not None)]
    numbers = range(run.first, run.first + _length(run))
    failing_number = inside[1:].partition(".")[0] if inside else ""
    if is_spelled_out or _length(run) == 1:
        return [Cell(str(n), f"{run.name}.{n}", run.devices, str(n) == failing_number) for n in numbers]
    label = f"{numbers[0]}–{numbers[-1]}"
    is_failing = failing_number.isdecimal() and int(failing_number) in numbers
    return [Cell(label, f"{run.name}.[{label}]", run.devices, is_failing)]


def _tones(devices: list[str]) -> dict[str, str]:
    accelerators = sorted(set(devices) - _FIXED_TONES.keys())
    tones = {device: _ACCELERATOR_TONES[index % len(_ACCELERATOR_TONES)] for index, device in enumerate(accelerators)}
    return tones | {device: tone for device, tone in _FIXED_TONES.items() if device in devices}
