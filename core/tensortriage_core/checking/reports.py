"""Checks files, folders and whole trees of models."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from tensortriage_core.checking.problems import Machine, problems_of
from tensortriage_core.event import Diagnosis
from tensortriage_core.models.finding import MAX_FOLDERS, Found, TooManyFolders, models_under
from tensortriage_core.models.identity import describe
from tensortriage_core.models.safetensors_file import Layouts
from tensortriage_core.models.saved import SavedModel
from tensortriage_core.models.sizing import Fit, fit_of, size_of
from tensortriage_core.records import dump

NO_MODEL = "This folder holds no model files."


@dataclass(frozen=True, slots=True)
class Report:
    path: str
    format: str | None = None
    quant: str | None = None
    parameters: int | None = None
    role: str | None = None
    family: str | None = None
    description: str | None = None  # as in "a LoRA for SDXL"
    size_bytes: int | None = None  # on the disk
    problems: tuple[Diagnosis, ...] = ()
    memory: Fit = field(default_factory=Fit)

    def to_dict(self) -> dict[str, Any]:
        """Every key is there. What is unknown is None."""
        return asdict(self) | {"problems": [dump(it) for it in self.problems]}


def check_models(
    paths: Iterable[str],
    machine: Machine,
    context: int | None = None,
    on_found: Callable[[int], object] = int,
) -> Iterator[Report]:
    """A report for each model at or under these paths. `on_found` is told their number before the first is read."""
    found = [model for path in paths for model in _find(path)]
    on_found(len(found))
    layouts: Layouts = {}
    for it in found:
        yield it if isinstance(it, Report) else _report(it.read(layouts=layouts), machine, context)


def _find(path: str) -> list[Found] | list[Report]:
    if not os.path.lexists(path):
        return [_refusal(path, "There is no such file or folder.", "Check the path. A hub's id is not looked up.")]
    try:
        return list(models_under(path)) or [_refusal(path, NO_MODEL, "Check the path, and that the download ended.")]
    except TooManyFolders:
        return [_refusal(path, f"This holds more than {MAX_FOLDERS:,} folders.", "Name the one that has the models.")]


def _refusal(path: str, summary: str, step: str) -> Report:
    return Report(path, problems=(Diagnosis("missing-weights-file", "certain", summary, steps=(step,)),))


def _report(model: SavedModel, machine: Machine, context: int | None) -> Report:
    size, identity = size_of(model), model.identity
    sizes = [it.size_bytes for it in model.all_files.values() if it.size_bytes is not None]
    return Report(
        model.path,
        *model.format,
        parameters=size.parameters,
        role=identity.role,
        family=identity.family,
        description=describe(identity.role, identity.stated or identity.kind),
        size_bytes=sum(sizes) if sizes else None,
        problems=problems_of(model, machine),
        memory=fit_of(model, size, context, machine.free_vram_bytes),
    )
