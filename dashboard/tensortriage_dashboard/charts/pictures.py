"""Every picture that one event's evidence can give."""

from dataclasses import dataclass

from tensortriage_core.evidence import Checkpoint, Evidence, Sampling, Tensors
from tensortriage_core.render.layers import LayerMap, layer_map
from tensortriage_core.wording import format_bytes
from tensortriage_dashboard.charts.keys import KeyComparison, compare_keys
from tensortriage_dashboard.charts.memory import AllocatorBar, allocator_bar, memory_plots
from tensortriage_dashboard.charts.meter import Part, meter
from tensortriage_dashboard.charts.plot import Plot
from tensortriage_dashboard.charts.sampling import step_plot, value_kinds


@dataclass(frozen=True, kw_only=True)
class Pictures:
    telling: list[str]  # the templates in `event/` that bear on the failure
    background: list[str]  # the others that the evidence fills
    layers: LayerMap
    allocator: AllocatorBar | None
    timelines: list[Plot]
    steps: Plot | None
    raw: list[Part]
    processed: list[Part]
    comparisons: list[KeyComparison]
    file_size: list[Part]


def pictures_of(evidence: Evidence) -> Pictures:
    sampling, checkpoint = evidence.sampling or Sampling(), evidence.checkpoint or Checkpoint()
    allocator = evidence.memory.allocator if evidence.memory else None
    timelines, tensors = memory_plots(evidence), evidence.tensors or Tensors()
    was_killed = evidence.death and (evidence.death.oom_killer or evidence.death.signal == "SIGKILL")
    # Each with whether there is anything to show, and whether that bears on the failure.
    sections = {
        "sampling": (evidence.sampling, sampling.raw or sampling.processed or sampling.steps),
        "layers": (evidence.tensors, not allocator and (tensors.failing or tensors.operands)),
        "checkpoint": (evidence.checkpoint, evidence.checkpoint),
        "memory": (allocator or timelines, allocator or (timelines and was_killed)),
    }
    return Pictures(
        telling=[name for name, (_, is_telling) in sections.items() if is_telling],
        background=[name for name, (is_known, is_telling) in sections.items() if is_known and not is_telling],
        layers=layer_map(evidence),
        allocator=allocator_bar(allocator) if allocator else None,
        timelines=timelines,
        steps=step_plot(sampling),
        raw=value_kinds(sampling.raw) if sampling.raw else [],
        processed=value_kinds(sampling.processed) if sampling.processed else [],
        comparisons=compare_keys(checkpoint),
        file_size=_file_size(checkpoint),
    )


def _file_size(checkpoint: Checkpoint) -> list[Part]:
    size, expected = checkpoint.size_bytes, checkpoint.expected_bytes
    if size is None or expected is None or size >= expected:
        return []
    return meter([("On disk", "indigo", size), ("Missing", "red", expected - size)], format_bytes)
