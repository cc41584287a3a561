"""An event's evidence as labelled lines."""

from collections.abc import Iterator

from tensortriage_core.event import Event
from tensortriage_core.evidence import Environment, Use, ValueStats
from tensortriage_core.models.identity import describe
from tensortriage_core.records import dump
from tensortriage_core.wording import describe_operand, format_bytes

Fact = tuple[str, object]


def evidence_facts(event: Event) -> list[tuple[str, str]]:
    """What is known about the failure itself. The machine and the model are in the facets."""
    facts = (
        *_install_facts(event),
        *_tensor_facts(event),
        *_checkpoint_facts(event),
        *_sampling_facts(event),
        *_process_facts(event),
    )
    return [(label, _text(value)) for label, value in facts if value not in (None, (), {})]


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{name.removesuffix('_bytes')}={format_bytes(item) if name.endswith('_bytes') else _text(item)}"
            for name, item in value.items()
        )
    if isinstance(value, tuple):
        return ", ".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _install_facts(event: Event) -> Iterator[Fact]:
    environment = event.evidence.environment or Environment()
    use = environment.use or Use(kind="module")
    if environment.owner_kind == "plug-in":
        yield "Report it to", f"the authors of the plug-in {environment.owner}"
    yield (
        "Unmet",
        tuple(
            f"{it.by} requires {it.name}{it.required or ''}, has {it.installed or 'none'}" for it in environment.unmet
        ),
    )
    yield "Nearest name", use.near
    yield "Found in", use.moved_to
    yield "Parameters", use.signature


def _tensor_facts(event: Event) -> Iterator[Fact]:
    if tensors := event.evidence.tensors:
        yield "Failing tensor", tensors.failing
        yield "Failing module", tensors.failing_module
        yield "Operands", tuple(map(describe_operand, tensors.operands))
        yield "Offloaded", tensors.offloaded
        yield "Never loaded", tensors.never_loaded
        yield "Device map", tuple(f"{line.names} on {line.device}" for line in tensors.device_map)


def _checkpoint_facts(event: Event) -> Iterator[Fact]:
    if checkpoint := event.evidence.checkpoint:
        yield "File", checkpoint.file
        yield "File content", checkpoint.content
        yield "Model in the file", describe(checkpoint.role, checkpoint.kind or checkpoint.family)
        yield "Key not found", checkpoint.key
        yield "Nearest keys", checkpoint.nearest
        yield "Missing keys", checkpoint.missing
        yield "Unexpected keys", checkpoint.unexpected


def _stats(stats: ValueStats | None) -> object:
    return stats and dump(stats)


def _sampling_facts(event: Event) -> Iterator[Fact]:
    if sampling := event.evidence.sampling:
        yield f"Raw {sampling.values or 'values'}", _stats(sampling.raw)
        yield f"Processed {sampling.values or 'values'}", _stats(sampling.processed)
        yield "Processor at fault", sampling.processor
        yield "First bad layer", sampling.first_bad_layer
        yield "First bad step", sampling.first_bad_step
        yield "Context length", sampling.context_length
        yield "Sampler settings", sampling.settings


def _process_facts(event: Event) -> Iterator[Fact]:
    evidence = event.evidence
    if software := evidence.software:
        yield "Node", software.node
        yield "Node package", software.node_package
    yield "Allocator", evidence.memory and dump(evidence.memory.allocator)
    if progress := evidence.progress:
        done = f"{progress.done} of {progress.total}" if progress.total else str(progress.done)
        yield "Progress", f"{progress.label or ''} {done}".strip()
    if hang := evidence.hang:
        yield "Seconds without progress", hang.waited_s
        yield "Waiting on", hang.waits_on
        yield from (("Other thread", " > ".join(thread.frames)) for thread in hang.threads)
    yield "Training", dump(evidence.training)
    yield "Mistake", dump(evidence.mistake)
    yield "Adapter", dump(evidence.adapter)
    yield "End of the process", dump(evidence.death)
    yield from (("Warning", warning) for warning in evidence.warnings)
