"""What would go wrong if a saved model were loaded here."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tensortriage_core.event import MODEL_CHECK, Diagnosis, Event, ExceptionInfo
from tensortriage_core.evidence import Checkpoint, Evidence
from tensortriage_core.fixes import builtin_catalogue
from tensortriage_core.knowledge import knowledge
from tensortriage_core.models.contents import Header
from tensortriage_core.models.evidence import evidence_of
from tensortriage_core.models.identity import DENOISERS
from tensortriage_core.models.places import folder_for, place_of
from tensortriage_core.models.saved import SavedModel

MAX_DAMAGED = 4  # files of one model that are told of

_CONTENT_BY_ENDING = {".safetensors": "safetensors", ".sft": "safetensors", ".gguf": "gguf"}
_TORCH_ENDINGS = (".ckpt", ".pt", ".pth")


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    """What is unknown is not checked."""

    free_vram_bytes: int | None = None
    capability: float | None = None  # of an NVIDIA card
    packages: Mapping[str, str] = field(default_factory=dict)  # the installed versions, by normalised name


def problems_of(model: SavedModel, machine: Machine) -> tuple[Diagnosis, ...]:
    return (*_of_files(model), *_of_names(model), *_of_place(model), *_of_format(model, machine))


def _diagnosed(checkpoint: Checkpoint, message: str = "", host: str | None = None) -> tuple[Diagnosis, ...]:
    """By the fixes that a crash would meet, so that both say the same."""
    facets, evidence = {"app": host} if host else {}, Evidence(checkpoint=checkpoint)
    event = Event(source="agent", exceptions=(ExceptionInfo(MODEL_CHECK, message),), facets=facets, evidence=evidence)
    return builtin_catalogue().diagnose(event)[:1]


def _of_files(model: SavedModel) -> Iterator[Diagnosis]:
    files = model.all_files
    absent = [path for path, header in files.items() if header.content == "absent"]
    faulty = [path for path, header in files.items() if path not in absent and _is_faulty(path, header)]
    for path in (*absent[:1], *faulty[:MAX_DAMAGED]):
        if files[path].content == "unreadable":
            step = "Close the program that holds it, or give your user the right to read it."
            yield Diagnosis("disk-or-permission", "certain", f"`{os.path.basename(path)}` cannot be read.", (), (step,))
            continue
        if path in absent and os.path.islink(path):
            summary = f"`{os.path.basename(path)}` is a link to a file that is not there."
            step = "Connect the drive that it points to, or link it anew. If the file is gone, download it again."
            yield Diagnosis("missing-weights-file", "certain", summary, (), (step,))
            continue
        found = replace(evidence_of(model, path), prefix=None)
        if model.parts:
            found = replace(found, file=os.path.relpath(path, model.path))
        yield from _diagnosed(found, "" if path in absent else "This file is corrupt, or not what its name says.")


def _is_faulty(path: str, header: Header) -> bool:
    ending = os.path.splitext(path)[1].lower()
    if header.is_damaged or header.content in ("unreadable", "overlong"):
        return True
    if ending in _TORCH_ENDINGS:
        return header.content in ("safetensors", "gguf")
    return _CONTENT_BY_ENDING.get(ending, header.content) != header.content


def _of_names(model: SavedModel) -> tuple[Diagnosis, ...]:
    """The loaders of many single files, such as upscalers, strip a prefix themselves."""
    is_strict = model.config or model.identity.role in ("language-model", *DENOISERS)
    found = evidence_of(model, model.path) if is_strict else Checkpoint()
    return _diagnosed(replace(found, content=None)) if found.prefix else ()


def _of_place(model: SavedModel) -> tuple[Diagnosis, ...]:
    """A folder with a config is loaded by its path, wherever it lies."""
    identity = model.identity
    place = place_of(model.path) if not (model.config or model.parts) else None
    if place is None or place.suits(identity) or not folder_for(place.host, identity.role):
        return ()
    found = replace(evidence_of(model, model.path), content=None, prefix=None, folder=place.folder)
    return _diagnosed(found, host=place.host)


def _of_format(model: SavedModel, machine: Machine) -> Iterator[Diagnosis]:
    """Only of a language model's folder: the programs that load single files bring their own kernels."""
    name = model.format[0]
    needs = knowledge("model_formats")["needs"].get(name) if model.config else None
    if not needs or model.identity.role != "language-model":
        return
    packages, least = needs.get("packages", ()), needs.get("capability", 0)
    if packages and "torch" in machine.packages and not any(it in machine.packages for it in packages):
        yield Diagnosis(
            "missing-package/for-format",
            "likely",
            f"No package that runs {name} models is installed in this Python.",
            because=(f"It has none of these: {', '.join(packages)}.",),
            steps=(f"Run `python -m pip install {packages[0]}`, or download the model in another format.",),
        )
    if machine.capability and machine.capability < least:
        yield Diagnosis(
            needs.get("diagnosis", "no-kernel-image"),
            "likely",
            f"The {name} kernels need a card of compute capability {least}, and this one has {machine.capability}.",
            because=tuple(needs.get("because", ())),
            steps=("Download the model in another format, such as GGUF.",),
        )
