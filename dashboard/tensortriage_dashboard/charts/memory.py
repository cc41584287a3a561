"""Memory over the time before a failure, and the allocator's figures at the moment it ran out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tensortriage_core.evidence import Allocator, Evidence, Hardware, Memory, MemorySample, PhaseMark
from tensortriage_core.wording import format_bytes
from tensortriage_dashboard.charts.meter import Amount, Part, meter
from tensortriage_dashboard.charts.plot import Plot, Scale, Series, Span, Tick, area, line
from tensortriage_dashboard.wording import number

MAX_GPU_PLOTS = 8

_MIB = 2**20
_GIB = 2**30


@dataclass(frozen=True)
class _Reading:
    """One quantity over time."""

    label: str
    tone: str
    mib_by_time: dict[float, int]


@dataclass(frozen=True)
class AllocatorBar:
    held: list[Part]  # what filled the device
    requested: Span | None  # drawn from where free memory begins
    capacity: Tick | None
    free_bytes: int | None
    seems_to_fit: bool  # the request, which failed all the same


def memory_plots(evidence: Evidence) -> list[Plot]:
    """A timeline for each GPU, then one for system memory."""
    memory, hardware = evidence.memory or Memory(), evidence.hardware or Hardware()
    samples = sorted((s for s in memory.timeline if math.isfinite(s.time_s)), key=lambda sample: sample.time_s)
    indexes = sorted({gpu.index for sample in samples for gpu in sample.gpus})[:MAX_GPU_PLOTS]
    plots = [_gpu_plot(index, samples, memory, hardware) for index in indexes]
    return [plot for plot in (*plots, _system_plot(samples, memory, hardware)) if plot]


def allocator_bar(allocator: Allocator) -> AllocatorBar | None:
    """None unless the figures say how full the device was."""
    if allocator.limit_bytes and (allocator.allocated_bytes or allocator.reserved_bytes):
        allocator = replace(allocator, free_bytes=None, other_processes_bytes=None)  # a limit binds this process alone
    allocated, reserved, total, free = (
        allocator.allocated_bytes,
        allocator.reserved_bytes,
        allocator.total_bytes,
        allocator.free_bytes,
    )
    ours = max(reserved or 0, allocated or 0, 0)
    accounted = ours + max(allocator.other_processes_bytes or 0, 0)
    used = max(accounted, total - free) if total is not None and free is not None else accounted
    if not used:
        return None
    amounts: list[Amount] = [
        ("Reserved", "indigo", ours) if allocated is None else ("Allocated", "indigo", allocated),
        ("Reserved but unused", "sky", None if allocated is None else ours - allocated),
        ("Other processes", "amber", allocator.other_processes_bytes),
        ("Outside the allocator" if ours else "In use", "grey", used - accounted),
    ]
    requested = max(allocator.requested_bytes or 0, 0)
    capacity = allocator.limit_bytes or total
    whole = max(capacity or 0, used + requested)
    scale = Scale.covering((0, whole))
    label = f"{'Limit' if allocator.limit_bytes else 'Capacity'} {format_bytes(capacity or 0)}"
    return AllocatorBar(
        held=meter(amounts, format_bytes, whole),
        requested=scale.span(used, used + requested, format_bytes(requested)) if requested else None,
        capacity=Tick(scale.across(capacity), label) if capacity else None,
        free_bytes=free,
        seems_to_fit=bool(requested and capacity and used + requested <= capacity),
    )


def _gpu_plot(index: int, samples: Sequence[MemorySample], memory: Memory, hardware: Hardware) -> Plot | None:
    own = {sample.time_s: gpu for sample in samples for gpu in sample.gpus if gpu.index == index}
    readings = [
        _reading("All processes", "grey", {time_s: gpu.used_mib for time_s, gpu in own.items()}),
        _reading("Reserved", "sky", {time_s: gpu.reserved_mib for time_s, gpu in own.items()}),
        _reading("Allocated", "indigo", {time_s: gpu.allocated_mib for time_s, gpu in own.items()}),
    ]
    cards = (gpu for place, gpu in enumerate(hardware.gpus) if (place if gpu.index is None else gpu.index) == index)
    card = next(cards, None)
    allocator = memory.allocator if memory.allocator and memory.allocator.device == f"cuda:{index}" else Allocator()
    limits = {"Capacity": (card and card.total_bytes) or allocator.total_bytes, "Limit": allocator.limit_bytes}
    return _plot(f"GPU {index} · {card.name}" if card else f"GPU {index}", readings, limits, memory.marks)


def _system_plot(samples: Sequence[MemorySample], memory: Memory, hardware: Hardware) -> Plot | None:
    own = _reading("This process", "teal", {sample.time_s: sample.rss_mib for sample in samples})
    if memory.allocator and memory.allocator.device == "cpu" and (limit := memory.allocator.limit_bytes):
        if limit == hardware.container_limit_bytes:
            return _plot("System memory", [own], {"Container limit": limit}, memory.marks)
        return _plot("In RAM: a part of the address space, which is what the limit counts", [own], {}, memory.marks)
    capacity = hardware.container_limit_bytes or hardware.ram_bytes
    in_use = {s.time_s: capacity // _MIB - s.free_mib for s in samples if capacity and s.free_mib is not None}
    limits = {"Container limit" if hardware.container_limit_bytes else "Capacity": capacity}
    return _plot("System memory", [_reading("All processes", "grey", in_use), own], limits, memory.marks)


def _reading(label: str, tone: str, mib_by_time: Mapping[float, int | None]) -> _Reading:
    return _Reading(label, tone, {time_s: mib for time_s, mib in mib_by_time.items() if mib is not None and mib >= 0})


def _plot(
    title: str, readings: list[_Reading], limits: dict[str, int | None], marks: Sequence[PhaseMark]
) -> Plot | None:
    readings = [reading for reading in readings if reading.mib_by_time]
    if not readings:
        return None
    known_limits = {f"{name} {format_bytes(size)}": size for name, size in limits.items() if size and size > 0}
    peak = max(*known_limits.values(), *(mib * _MIB for reading in readings for mib in reading.mib_by_time.values()), 0)
    unit, unit_name = (_GIB, "GiB") if peak >= 2 * _GIB else (_MIB, "MiB")
    times = sorted({time_s for reading in readings for time_s in reading.mib_by_time})
    x, y = Scale.covering((*times, -0.1, 0)), Scale.covering((0, peak * 1.12 / unit))
    series = []
    for reading in readings:
        points = [(x.across(time_s), y.down(mib * _MIB / unit)) for time_s, mib in reading.mib_by_time.items()]
        most = f"peak {format_bytes(max(reading.mib_by_time.values()) * _MIB)}"
        series.append(Series(reading.label, reading.tone, area(points), line([points[0], *points]), most))
    y_ticks = y.y_ticks(lambda value: f"{number(value)} {unit_name}" if value else "0")
    return Plot(
        title=title,
        description=". ".join((title, _tip(times[-1], readings), *known_limits)),
        x_ticks=_time_ticks(x),
        y_ticks=[tick for tick in y_ticks if tick.at >= y.down(peak / unit)],  # none behind the top rule's label
        series=series,
        limits=[Tick(y.down(size / unit), label) for label, size in known_limits.items()],
        phases=_phases(marks, x),
        marks={"red": Tick(x.across(0), "Failure")},
        tips=[x.span(start, end, _tip(end, readings)) for start, end in zip([x.low, *times], times, strict=False)],
    )


def _phases(marks: Sequence[PhaseMark], x: Scale) -> list[Span]:
    spans = (x.span(m.start_s, m.end_s or 0, m.phase) for m in marks if math.isfinite(m.start_s + (m.end_s or 0)))
    return [span for span in spans if span.width]


def _time_ticks(x: Scale) -> list[Tick]:
    unit_s, unit = (3600, "h") if x.low <= -7200 else (60, "min") if x.low <= -240 else (1, "s")
    values = Scale(x.low / unit_s, x.high / unit_s).round_values()
    return [Tick(x.across(value * unit_s), f"{number(value)} {unit}" if value else "0") for value in values]


def _tip(time_s: float, readings: list[_Reading]) -> str:
    sizes = (
        f"{r.label.lower()} {format_bytes(r.mib_by_time[time_s] * _MIB)}" for r in readings if time_s in r.mib_by_time
    )
    return f"{number(abs(time_s))} s before the failure: {', '.join(sizes)}"
