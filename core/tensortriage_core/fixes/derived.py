"""Values that follow from an event's evidence and messages."""

import re
from collections.abc import Callable
from typing import Any, Protocol

from tensortriage_core.event import Event
from tensortriage_core.evidence import Allocator, Gpu, Placement
from tensortriage_core.fixes.model_values import MODEL_VALUES
from tensortriage_core.fixes.torch_builds import cuda_build, triton_specifier
from tensortriage_core.frames import is_dispatcher
from tensortriage_core.gpus import identify_gpu, is_integrated
from tensortriage_core.knowledge import knowledge
from tensortriage_core.local_facts import LocalFacts
from tensortriage_core.out_of_memory import read_allocator
from tensortriage_core.parties import holder_by_name, import_across, lacks_own_part, names_a_library, using_frame
from tensortriage_core.wording import describe_change, describe_earlier, describe_operand, describe_side, describe_use


class Values(Protocol):
    """An event, and its other values by name."""

    event: Event
    local: LocalFacts

    def __getitem__(self, name: str) -> Any: ...


Derive = Callable[[Values], Any]


def _allocator(values: Values) -> Allocator:
    found = (values["memory.allocator"], *map(read_allocator, values["message"]))
    return next(filter(None, found), Allocator())


def _figure(name: str) -> Derive:
    return lambda values: getattr(values["oom"], name)


def _from(combine: Callable[..., Any], *names: str) -> Derive:
    """A value that is known only when all that it comes from is."""

    def derive(values: Values) -> Any:
        parts = [values[name] for name in names]
        return None if any(part is None for part in parts) else combine(*parts)

    return derive


def _share(part: str, whole: str = "oom.capacity_bytes") -> Derive:
    return _from(lambda size, total: size / total if total else None, part, whole)


def _capacity(values: Values) -> int | None:
    return min(filter(None, (values["oom.total_bytes"], values["oom.limit_bytes"])), default=None)


def _remainder(whole: int, *parts: int) -> int:
    return max(whole - sum(parts), 0)


def _capability(values: Values) -> str | None:
    name = values["gpu"]
    # torch gives AMD cards a number too, which cannot be compared with NVIDIA's.
    gpus = () if values["gpu_vendor"] == "AMD" else values["hardware.gpus"] or ()
    reported = (gpu.capability for gpu in gpus if gpu.capability and identify_gpu(gpu.name).name == name)
    return next(reported, identify_gpu(name).capability if name else None)


def _integrated_gpu(gpus: tuple[Gpu, ...]) -> str | None:
    """The processor's graphics, if they are the first device although a card of the same maker is there."""
    first = next((gpu for gpu in gpus if gpu.index == 0 and is_integrated(gpu.name)), None)
    makers = {identify_gpu(gpu.name).vendor for gpu in gpus if not is_integrated(gpu.name)}
    return first.name if first and identify_gpu(first.name).vendor in makers else None


def _built_for(pick: Callable[[list[float]], float]) -> Derive:
    def derive(architectures: tuple[str, ...]) -> str | None:
        numbers = (name.removeprefix("sm_").rstrip("af") for name in architectures if name.startswith("sm_"))
        capabilities = [int(number) / 10 for number in numbers if number.isdecimal()]
        return f"{pick(capabilities):.1f}" if capabilities else None

    return _from(derive, "software.torch_architectures")


def _moved(values: Values) -> list[Placement]:
    """The tensors that are already where the failing one was going."""
    device, dtype = values["tensors.target_device"], values["tensors.target_dtype"]
    if not (device or dtype):
        return []
    return [
        placement
        for placement in values["tensors.placements"] or ()
        if placement.device.startswith(device or "") and dtype in (None, placement.dtype)
    ]


def _timeline(field: str, index: int) -> Derive:
    return _from(lambda samples: samples[index] * 2**20, f"memory.timeline.{field}")


def _first_unmet(field: str) -> Derive:
    return _from(lambda unmet: getattr(unmet[0], field), "environment.unmet")


def _first_change(field: str) -> Derive:
    return _from(lambda changes: getattr(changes[0], field), "environment.changes")


def _since_working(values: Values) -> str | None:
    changes, ago_s = values["environment.changes"], values["environment.worked_ago_s"]
    if not changes or ago_s is None:
        return None
    return f"It worked {describe_earlier(values.event.time, ago_s)}; since then {describe_change(changes[0])}."


def _user_frame(values: Values) -> str | None:
    frame = using_frame(values.event.exceptions[0])
    return f"{frame.path}:{frame.function}" if frame else None


def _import_across(values: Values) -> str | None:
    sides = import_across(values.event)
    return " failed inside ".join(map(describe_side, sides)) if sides else None


def _host(values: Values) -> str | None:
    """Whose options a step must name. Forge passes for the web UI that it came from, but no longer reads those."""
    app: str | None = values["app"]
    frames = values["frame"] or ()
    if app != "Fooocus" and (any(map(_FORGE_FRAME.search, frames)) or "forge" in str(app).lower()):
        return "Forge"
    return app or ("llama-cpp-python" if any(frame.startswith("llama_cpp/") for frame in frames) else None)


def _own_python(values: Values) -> str | None:
    """A bare `python` is seldom the host's, and a log does not say where that is."""
    sentences = _OWN_PYTHONS.get(values["host"], ())
    return sentences[values["os"] in ("Linux", "macOS")] if sentences and not values.local.interpreter else None


def _known_package(messages: tuple[str, ...]) -> str | None:
    """The name comes from our own table, since anyone can publish a package under the name in a message."""
    packages: dict[str, str] = knowledge("software")["plain_installs"]
    missing = re.search(r"No module named \W?([\w.-]+)", messages[0])
    return packages.get(missing[1]) if missing else None


def _makes_images(values: Values) -> bool:
    return any(_IMAGE_CODE.search(text) for text in (str(values["host"]), *(values["frame"] or ())))


def _holder(values: Values) -> str | None:
    """Frames say more, unless they end where the host calls the code that failed."""
    frames = values.event.exceptions[0].frames
    is_cut = is_dispatcher(frames[-1]) if frames else not values["frame"]
    return holder_by_name(values["message"][0]) if is_cut else None


def _on_ggml(values: Values) -> bool:
    """llama.cpp and the programs that are built on it have no torch to change."""
    texts = (str(values["host"]), *values["output"], *(values["innermost"] or ()))
    return any(map(_GGML.search, texts))


def _cuda_build(field: str) -> Derive:
    def derive(values: Values) -> str | None:
        return getattr(cuda_build(values["version.torch"], values["capability"], values["driver"]), field, None)

    return derive


_FORGE_FRAME = re.compile(
    r"\b(?:modules_forge|ldm_patched|huggingface_guess|backend/(?:diffusion_engine|patcher|memory_management|nn/))"
    r"|:forge_(?:loader|model_reload)$"
)
_GGML = re.compile(
    r"^(?:Ollama|LM Studio)$|^llama[-_]cpp|\bggml[-_.]|GGML_|llama runner|llama\.(?:dll|so|cpp)\b|\bvk::"
    r"|cudaMalloc failed: out of memory|memory layout cannot be allocated"
)
_IMAGE_CODE = re.compile(
    r"^(?:ComfyUI|Forge|Fooocus|InvokeAI|stable-diffusion-webui|kohya_ss|sd-scripts)$|^(?:diffusers|comfy|ldm|sgm)/"
)
_TRAINERS = ("kohya_ss", "sd-scripts")
_NO_CODE_HOST = re.compile(r"ComfyUI|Forge|Fooocus|InvokeAI|-webui|Ollama|LM Studio|llama\.cpp|kohya_ss|sd-scripts")
_IN_VENV = (
    r"The web UI's own `python` is `venv\Scripts\python.exe`, or is in `system\python` in a one-click package.",
    "The web UI's own `python` is `venv/bin/python`.",
)
# By host, how to reach its Python on Windows and elsewhere.
_OWN_PYTHONS = {
    "ComfyUI": (
        r"In portable ComfyUI, `python` is `python_embeded\python.exe`; in the desktop app, use its own terminal.",
        "Activate ComfyUI's environment first; in the desktop app, use its own terminal.",
    ),
    "Forge": _IN_VENV,
    "stable-diffusion-webui": _IN_VENV,
    "text-generation-webui": (
        "For the web UI's own Python, use the shell that `cmd_windows.bat` opens.",
        "For the web UI's own Python, use the shell that `cmd_linux.sh` or `cmd_macos.sh` opens.",
    ),
    **dict.fromkeys(_TRAINERS, ("Activate the trainer's `venv` first.",) * 2),
}
# By app and OS, the Python that the app's own installer sets up.
_BUNDLED_PYTHONS = {
    ("ComfyUI", "Windows"): r"python_embeded\python.exe",
    ("stable-diffusion-webui", "Windows"): r"venv\Scripts\python.exe",
    ("stable-diffusion-webui", "Linux"): "venv/bin/python",
    ("stable-diffusion-webui", "macOS"): "venv/bin/python",
    ("text-generation-webui", "Windows"): r"installer_files\env\python.exe",
    ("text-generation-webui", "Linux"): "installer_files/env/bin/python",
    ("text-generation-webui", "macOS"): "installer_files/env/bin/python",
}
_FIGURES = ("requested", "total", "limit", "free", "allocated", "reserved", "other_processes")

DERIVED: dict[str, Derive] = {
    **MODEL_VALUES,
    "oom": _allocator,
    **{f"oom.{name}_bytes": _figure(f"{name}_bytes") for name in _FIGURES},
    "oom.capacity_bytes": _capacity,
    "oom.unused_bytes": _from(_remainder, "oom.reserved_bytes", "oom.allocated_bytes"),
    "oom.outside_bytes": _from(_remainder, "oom.total_bytes", "oom.free_bytes", "oom.reserved_bytes"),
    "oom.needed_bytes": _from(int.__add__, "oom.allocated_bytes", "oom.requested_bytes"),
    "oom.shortfall_bytes": lambda values: _remainder(values["oom.requested_bytes"] or 0, values["oom.free_bytes"] or 0),
    "oom.needed_share": _share("oom.needed_bytes"),
    "oom.unused_share": _share("oom.unused_bytes"),
    "oom.outside_share": _share("oom.outside_bytes", "oom.total_bytes"),
    "oom.other_processes_share": _share("oom.other_processes_bytes", "oom.total_bytes"),
    "user_frame": _user_frame,
    "caller": _from(lambda frame: frame.rpartition(":")[0].partition("/")[0], "user_frame"),
    "names_a_library": lambda values: any(map(names_a_library, values["message"])),
    "lacks_own_part": lambda values: (side := lacks_own_part(values.event)) and describe_side(side),
    "import_across": _import_across,
    "holder": _holder,
    "install_was_read": lambda values: bool((it := values.event.evidence.environment) and (it.finding or it.use)),
    **{side: _from(describe_side, f"environment.{side}") for side in ("user", "provider", "rival")},
    "use": _from(describe_use, "environment.use"),
    **{f"unmet.{field}": _first_unmet(field) for field in ("name", "installed", "required", "by")},
    **{f"change.{field}": _first_change(field) for field in ("kind", "name", "before")},
    "later_changes": _from(lambda changes: tuple(map(describe_change, changes[1:])), "environment.changes"),
    "since_working": _since_working,
    "opposed": _from(
        lambda opposed, name: tuple(f"{it.by} requires {name}{it.required}" for it in opposed),
        "environment.opposed",
        "unmet.name",
    ),
    "bundled_python": lambda values: _BUNDLED_PYTHONS.get((values["app"], values["os"])),
    "usual_python": lambda values: None if values.local.interpreter else values["bundled_python"],
    "own_python": _own_python,
    "known_package": _from(_known_package, "message"),
    "host": _host,
    "writes_code": lambda values: not _NO_CODE_HOST.search(str(values["host"])),
    "trains": lambda values: values["phase"] == "train" or values["host"] in _TRAINERS,
    "makes_images": _makes_images,
    "on_ggml": _on_ggml,
    "cuda_build.requirement": _cuda_build("requirement"),
    "cuda_build.url": _cuda_build("url"),
    "triton_specifier": _from(triton_specifier, "version.torch"),
    "capability": _capability,
    "integrated_gpu": _from(_integrated_gpu, "hardware.gpus"),
    "built.oldest_capability": _built_for(min),
    "built.newest_capability": _built_for(max),
    "built.has_card": _from(
        lambda capability, built: f"sm_{capability.replace('.', '')}" in built,
        "capability",
        "software.torch_architectures",
    ),
    "moved.count": lambda values: sum(placement.count or 0 for placement in _moved(values)) or None,
    "moved.size_bytes": lambda values: sum(placement.size_bytes or 0 for placement in _moved(values)) or None,
    "operands": _from(lambda operands: tuple(map(describe_operand, operands)), "tensors.operands"),
    "ram.first_rss_bytes": _timeline("rss_mib", 0),
    "ram.last_rss_bytes": _timeline("rss_mib", -1),
    "ram.last_free_bytes": _timeline("free_mib", -1),
    "ram.last_free_share": _share("ram.last_free_bytes", "hardware.ram_bytes"),
    "ram.container_share": _share("ram.last_rss_bytes", "hardware.container_limit_bytes"),
    "steps_not_finite": _from(
        lambda steps: any(not step.max < float("inf") or step.min != step.min for step in steps), "sampling.steps"
    ),
}
