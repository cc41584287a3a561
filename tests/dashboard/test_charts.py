"""What the pictures show, and that no forged number breaks one."""

import math
import re
from dataclasses import astuple, replace
from datetime import date, datetime, timezone

import pytest
from hypothesis import given

from tensortriage_collector.store.results import Cell, Change, DayCount, Matrix, Rate
from tensortriage_core import evidence as e
from tensortriage_core.render.layers import MAX_CELLS, layer_map
from tensortriage_dashboard.charts.heat import heat_map
from tensortriage_dashboard.charts.keys import compare_keys
from tensortriage_dashboard.charts.memory import allocator_bar, memory_plots
from tensortriage_dashboard.charts.sampling import step_plot, value_kinds
from tensortriage_dashboard.charts.trend import daily_plot
from tests.support.evidence import FULL_EVIDENCE, GIB, forged


def cells_of(evidence):
    return [cell for row in layer_map(evidence).rows for cell in row.cells]


def marked_in(evidence):
    return [cell.name for cell in cells_of(evidence) if cell.is_failing]


def stack(name, last):
    return e.LayerRun(name=name, first=0, last=last, devices=("cpu",))


def test_the_layer_map_has_a_cell_for_each_layer_and_a_tone_for_each_device():
    assert len(cells_of(FULL_EVIDENCE)) == 42
    assert layer_map(FULL_EVIDENCE).tones == {"cuda:0": "indigo", "cpu": "teal", "meta": "meta"}


@pytest.mark.parametrize(
    ("failing", "marked"),
    [
        ("model.layers.1.mlp.weight", ["model.layers.1"]),
        ("model.layers.19", ["model.layers.19"]),
        ("lm_head.weight", ["lm_head"]),
        ("lm_head_2.weight", []),
        ("model.layers_extra.1.weight", []),
    ],
)
def test_only_the_layer_that_holds_the_failing_tensor_is_marked(failing, marked):
    assert marked_in(e.Evidence(tensors=replace(FULL_EVIDENCE.tensors, failing=failing))) == marked


def test_the_first_bad_layer_is_marked_only_when_the_model_has_one_stack():
    sampling = e.Sampling(first_bad_layer=0)
    one, two = (stack("decoder", 3),), (stack("encoder", 3), stack("decoder", 3))
    assert marked_in(e.Evidence(tensors=e.Tensors(layers=one), sampling=sampling)) == ["decoder.0"]
    assert marked_in(e.Evidence(tensors=e.Tensors(layers=two), sampling=sampling)) == []


def test_neighbouring_modules_that_are_placed_alike_share_a_row():
    devices = {"a": "cpu", "b": "cpu", "c": "meta", "d": "meta"}
    layers = tuple(e.LayerRun(name=name, devices=(device,)) for name, device in devices.items())
    rows = layer_map(e.Evidence(tensors=e.Tensors(failing="c.weight", layers=layers))).rows
    assert [row.names for row in rows] == [["a", "b"], ["c"], ["d"]]


def test_a_vast_run_of_layers_is_one_cell():
    evidence = e.Evidence(tensors=e.Tensors(failing="h.77.weight", layers=(stack("h", 10**15),)))
    assert [(cell.label, cell.is_failing) for cell in cells_of(evidence)] == [(f"0–{10**15}", True)]


def test_the_timeline_is_drawn_against_capacity_with_phases_and_the_failure():
    gpu, system = memory_plots(FULL_EVIDENCE)
    assert [limit.label for limit in (*gpu.limits, *system.limits)] == ["Capacity 6 GiB", "Capacity 16 GiB"]
    assert gpu.limits[0].at == next(tick.at for tick in gpu.y_ticks if tick.label == "6 GiB")
    assert [astuple(phase) for phase in gpu.phases] == [(16, 54, "load"), (76, 24, "generate")]
    assert gpu.marks["red"].at == 100
    assert "allocated 4.39 GiB" in gpu.description


def test_the_allocator_bar_shows_the_request_running_past_capacity():
    bar = allocator_bar(FULL_EVIDENCE.memory.allocator)
    assert {part.span.label: part.value for part in bar.held} == {
        "Allocated": "4 GiB",
        "Reserved but unused": "1 GiB",
        "Other processes": "512 MiB",
        "Outside the allocator": "384 MiB",
    }
    assert bar.requested.start < bar.capacity.at < bar.requested.start + bar.requested.width


def test_under_a_limit_of_its_own_only_the_process_is_drawn():
    allocator = e.Allocator(
        device="cpu", limit_bytes=2 * GIB, allocated_bytes=GIB, total_bytes=16 * GIB, free_bytes=GIB
    )
    assert [(part.span.label, part.span.width) for part in allocator_bar(allocator).held] == [("Allocated", 50)]
    _, system = memory_plots(replace(FULL_EVIDENCE, memory=replace(FULL_EVIDENCE.memory, allocator=allocator)))
    assert [shown.label for shown in (*system.series, *system.limits)] == ["This process"]
    assert "address space" in system.title


def test_a_failed_request_that_the_figures_have_room_for_is_explained():
    full = e.Allocator(device="cpu", limit_bytes=3 * GIB, allocated_bytes=GIB)
    assert [allocator_bar(replace(full, requested_bytes=n * GIB)).seems_to_fit for n in (0, 1, 3)] == [
        False,
        True,
        False,
    ]


def test_a_request_alone_draws_no_bar():
    assert allocator_bar(e.Allocator(device="cpu", requested_bytes=GIB)) is None


def test_steps_that_went_bad_are_drawn_apart():
    good, bad = step_plot(FULL_EVIDENCE.sampling).series
    assert (good.fill.count("M"), bad.fill.count("M")) == (24, 1)


def test_the_float16_limit_is_drawn_only_when_values_near_it():
    near = replace(FULL_EVIDENCE.sampling, steps=(e.StepRange(step=0, min=-1, max=60_000),) * 2)
    assert step_plot(near).limits
    assert not step_plot(FULL_EVIDENCE.sampling).limits


def test_values_are_split_by_kind():
    parts = value_kinds(FULL_EVIDENCE.sampling.raw)
    assert [(part.span.label, part.span.width) for part in parts] == [("Finite", 75), ("NaN", 25)]


def test_keys_are_marked_where_they_differ():
    lookup, lists = compare_keys(FULL_EVIDENCE.checkpoint)
    marks = [
        [part for part, differs in side.names[0] if differs] for side in (lookup.wanted, lookup.found, lists.wanted)
    ]
    assert marks == [["qweight"], ["weight"], []]


def test_heat_is_by_rate_where_the_sample_allows_and_by_count_on_request():
    tries = {"a": (50, 100), "b": (0, 100), "c": (1, 2)}
    rates = {row: Rate(failed=failed, attempts=attempts, installs=1) for row, (failed, attempts) in tries.items()}
    rates["d"] = None
    cells = tuple(Cell(row=row, column=None, events=3, installs=2, groups=1, rate=rate) for row, rate in rates.items())
    matrix = Matrix(rows=tuple(rates), columns=(None,), cells=cells, rows_left_out=0, columns_left_out=0, rate=None)
    shown = [(cell.measure, cell.value, cell.level) for cell in heat_map(matrix, None).cells.values()]
    assert shown == [("rate", "50%", 5), ("rate", "0%", 1), ("rate", "50%", 0), ("installs", "2", 1)]
    assert {cell.value for cell in heat_map(matrix, "events").cells.values()} == {"3"}


def test_unknown_values_do_not_wash_out_the_heat_map():
    counts = {"a": 10, "b": 1, None: 5000}
    cells = tuple(Cell(row=row, column="x", events=n, installs=n, groups=1, rate=None) for row, n in counts.items())
    matrix = Matrix(rows=tuple(counts), columns=("x",), cells=cells, rows_left_out=0, columns_left_out=0, rate=None)
    shown = [(cell.level, cell.is_grey) for cell in heat_map(matrix, None).cells.values()]
    assert shown == [(4, False), (1, False), (4, True)]


def test_the_trend_marks_the_latest_resolution_and_regression_on_their_days():
    days = [DayCount(date(2026, 1, day), 1) for day in range(1, 11)]
    changes = [
        Change(group_id=1, time=datetime(2026, 1, day, tzinfo=timezone.utc), actor=None, action=action, detail=release)
        for day, action, release in ((9, "regressed", "1.5"), (3, "resolved", "1.4"), (1, "resolved", None))
    ]
    marks = daily_plot(days, changes).marks.values()
    assert [astuple(mark) for mark in marks] == [(85, "Regressed in 1.5"), (25, "Resolved in 1.4")]


def test_days_without_events_draw_no_trend():
    assert daily_plot([DayCount(date(2026, 1, 1), 0)]) is None


def assert_in_frame(plot):
    ticks = (*plot.x_ticks, *plot.y_ticks, *plot.limits)
    assert len(ticks) <= 16
    assert all(0 <= tick.at <= 100 for tick in ticks)
    assert all(0 <= span.start <= span.start + span.width <= 100.02 for span in (*plot.phases, *plot.tips))
    for series in plot.series:
        assert re.fullmatch(r"[MLVHhZ\d. -]*", series.fill + series.line)


@given(forged(e.Memory), forged(e.Hardware))
def test_any_memory_figures_stay_in_the_frame(memory, hardware):
    for plot in memory_plots(e.Evidence(memory=memory, hardware=hardware)):
        assert_in_frame(plot)
    bar = allocator_bar(memory.allocator or e.Allocator())
    assert bar is None or math.fsum(part.span.width for part in bar.held) <= 100.1


@given(forged(e.Sampling))
def test_any_steps_stay_in_the_frame(sampling):
    if plot := step_plot(sampling):
        assert_in_frame(plot)


@given(forged(e.Tensors))
def test_any_layers_make_a_bounded_map(tensors):
    assert len(cells_of(e.Evidence(tensors=tensors))) <= MAX_CELLS
