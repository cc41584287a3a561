"""Short, normalised values to browse by, from an event's evidence and frames."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from tensortriage_core.event import Event, Frame
from tensortriage_core.evidence import Evidence, Gpu, Hardware, Model, Software
from tensortriage_core.formats import UNQUANTIZED, format_of
from tensortriage_core.frames import frames_of, package_of, phase_of, top_folder
from tensortriage_core.gpus import architecture_of, identify_gpu, is_integrated
from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern
from tensortriage_core.memo import remembered
from tensortriage_core.out_of_memory import read_allocator
from tensortriage_core.parties import owner_in_frames

MAX_FACET = 100
_MAX_SEARCHED = 1000

FACETS = {
    "gpu": "GPU",
    "gpu_vendor": "GPU vendor",
    "gpu_arch": "GPU architecture",
    "vram": "VRAM",
    "driver": "Driver",
    "backend": "Backend",
    "format": "Format",
    "quant": "Quantization",
    "dtype": "Data type",
    "loader": "Loader",
    "architecture": "Model architecture",
    "model": "Model",
    "os": "OS",
    "app": "App",
    "release": "Release",
    "environment": "Environment",
    "python": "Python",
    "torch": "torch",
    "transformers": "transformers",
    "phase": "Phase",
    "cause": "Cause",
    "owner": "Owner",
}

_UNKNOWN = frozenset({"", "none", "null", "unknown", "n/a", "auto", "undefined"})
_SYSTEMS = {
    "Windows": lazy_pattern(r"win(?:dows|32|64| ?1[01]|$)|nt$"),
    "macOS": lazy_pattern(r"darwin|mac|os ?x"),
    "Linux": lazy_pattern(r".*linux|ubuntu|debian|centos|fedora|rhel|red hat|rocky|alpine|arch$|wsl"),
}
_DTYPES = {"fp16": "float16", "half": "float16", "bf16": "bfloat16", "fp32": "float32", "float": "float32"}
# Cards report a little less than the size on their box: 5.8 GiB for 6 GB, 44.4 GiB for 48 GB.
_VRAM_SIZES_GB = (1, 2, 3, 4, 5, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 141, 180, 192, 256, 288)
_VRAM_SHORTFALL = 0.91


def facets_for(event: Event) -> dict[str, str]:
    """Every known facet but `cause`. Evidence outranks what the source stated, and that outranks inference."""
    stated = {name: value for name, value in event.facets.items() if name != "cause"}
    facets: dict[str, str] = {}
    for layer in (_inferred(event), stated, _from_evidence(event.evidence)):
        normalised = {name: normalize(name, value) for name, value in layer.items() if value}
        facets |= {name: value for name, value in normalised.items() if value}
    gpu = _main_gpu(event.evidence)
    if "gpu" in facets:
        card = identify_gpu(gpu.name if gpu else stated.get("gpu", facets["gpu"]))
        architecture = card.architecture or (gpu and gpu.capability and architecture_of(gpu.capability))
        facets |= {name: value for name, value in (("gpu_vendor", card.vendor), ("gpu_arch", architecture)) if value}
    return {name: facets[name] for name in FACETS if name in facets}


def normalize(name: str, value: str) -> str | None:
    """A facet's one spelling of a value. None for an unknown facet, or a value that means "not known"."""
    return _normalize(name, value[: 4 * MAX_FACET]) if name in FACETS else None


@lru_cache(maxsize=2048)
def _normalize(name: str, value: str) -> str | None:
    value = " ".join(value.split())
    if value.lower() in _UNKNOWN:
        return None
    normalised = _NORMALIZERS.get(name, str)(value)
    return normalised[:MAX_FACET].strip() if normalised else None


def vram_label(total_bytes: int) -> str | None:
    """The size that the card is sold as."""
    gib = total_bytes / 2**30
    if gib < 0.5:
        return None
    nominal = next((size for size in _VRAM_SIZES_GB if size * _VRAM_SHORTFALL <= gib <= size * 1.01), round(gib))
    return f"{nominal} GB"


def _main_gpu(evidence: Evidence) -> Gpu | None:
    """The card that the failure names, or else the largest: a laptop lists its integrated one too."""
    gpus = evidence.hardware.gpus if evidence.hardware else ()
    allocator = evidence.memory.allocator if evidence.memory else None
    failing = [gpu for gpu in gpus if allocator and allocator.device == f"cuda:{gpu.index}"]
    return max(failing or gpus, key=lambda gpu: (not is_integrated(gpu.name), gpu.total_bytes or 0), default=None)


def _from_evidence(evidence: Evidence) -> dict[str, str | None]:
    hardware, software, model = (
        evidence.hardware or Hardware(),
        evidence.software or Software(),
        evidence.model or Model(),
    )
    gpu = _main_gpu(evidence)
    return {
        "gpu": gpu.name if gpu else None,
        "vram": vram_label(gpu.total_bytes) if gpu and gpu.total_bytes else None,
        "driver": hardware.driver,
        "os": hardware.os,
        "backend": software.backend,
        "app": software.app,
        "release": software.release,
        "python": software.python,
        "torch": software.packages.get("torch"),
        "transformers": software.packages.get("transformers"),
        "format": model.format,
        "quant": model.quant,
        "dtype": model.dtype,
        "loader": model.loader,
        "architecture": model.architecture,
        "model": model.name,
        "phase": evidence.phase,
        "owner": evidence.environment.owner if evidence.environment else None,
    }


def _inferred(event: Event) -> dict[str, str | None]:
    """What the stack, the messages and the model's name imply."""
    of_stack, format_of_stack = _in_stack(tuple(frames_of(event)))
    model = (event.evidence.model or Model()).name or event.facets.get("model") or ""
    named, quant = format_of(model)
    if named is None or named in UNQUANTIZED:
        named, quant = _format_in_messages(event) or format_of_stack or (named, quant)
    allocator = event.evidence.memory.allocator if event.evidence.memory else None
    allocator = allocator or read_allocator(event.exceptions[0].message)
    on_card = allocator and allocator.total_bytes and allocator.device not in ("cpu", "mps")
    return {
        **of_stack,
        "owner": None if event.evidence.environment else owner_in_frames(event),
        "format": named,
        "quant": quant,
        "vram": vram_label(allocator.total_bytes or 0) if allocator and on_card else None,
    }


@remembered
def _in_stack(frames: tuple[Frame, ...]) -> tuple[dict[str, str | None], tuple[str | None, str | None] | None]:
    known = knowledge("frames")
    distinct = {frame.path: frame for frame in frames}.values()
    folders = {top_folder(frame) for frame in distinct}
    facets = {
        "phase": phase_of(frames),
        "loader": next((loader for package, loader in known["loaders"].items() if package in folders), None),
        "app": next((known["apps"][owner] for owner in map(package_of, distinct) if owner in known["apps"]), None),
    }
    return facets, _format_in_stack(frames)


def _format_in_messages(event: Event) -> tuple[str | None, str | None] | None:
    return next(filter(None, (_format_named(error.message[:_MAX_SEARCHED]) for error in event.exceptions)), None)


@remembered
def _format_named(message: str) -> tuple[str | None, str | None] | None:
    match = re.search(knowledge("formats")["messages"], message)
    return format_of(match[0]) if match else None


def _format_in_stack(frames: Sequence[Frame]) -> tuple[str | None, str | None] | None:
    """The format whose own code was running. A module being imported proves nothing."""
    for frame in reversed(frames):
        importing = frame.function == "<module>" and top_folder(frame) not in knowledge("formats")["imports"]
        if not importing and (found := _format_of_path(frame.path)):
            return found
    return None


@lru_cache(maxsize=4096)
def _format_of_path(path: str) -> tuple[str | None, str | None] | None:
    match = re.search(knowledge("formats")["frames"], path)
    return format_of(match[0]) if match and format_of(match[0])[0] else None


def _normalize_vram(value: str) -> str | None:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([GM])i?B?)?", value, re.IGNORECASE)
    if match is None:
        return None
    size = float(match[1])
    unit = (match[2] or ("G" if size < 512 else "M" if size < 2**20 else "B")).upper()
    if unit == "G" and size.is_integer() and size > 0:
        return f"{int(size)} GB"
    return vram_label(int(size * {"G": 2**30, "M": 2**20, "B": 1}[unit]))


def _normalize_dtype(value: str) -> str:
    name = value.lower().removeprefix("torch.")
    return _DTYPES.get(name, name)


def _version_head(parts: int) -> Callable[[str], str | None]:
    pattern = lazy_pattern(rf"\d+(?:\.\d+){{1,{parts - 1}}}")
    return lambda value: match[0] if (match := pattern.search(value)) else None


_NORMALIZERS: dict[str, Callable[[str], str | None]] = {
    "gpu": lambda value: identify_gpu(value).name,
    "gpu_vendor": lambda value: identify_gpu(value).vendor or value,
    "vram": _normalize_vram,
    "backend": str.lower,
    "format": lambda value: format_of(value)[0] or value.lower(),
    "dtype": _normalize_dtype,
    "loader": str.lower,
    "os": lambda value: next((name for name, pattern in _SYSTEMS.items() if pattern.match(value.lower())), value),
    "python": _version_head(2),
    "torch": _version_head(3),
    "transformers": _version_head(3),
    "phase": str.lower,
}
