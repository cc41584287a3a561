"""The look at the install after a failure: what of it bears on the failure, and whose code is at fault."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from tensortriage.evidence.environment.install import Install
from tensortriage.evidence.environment.scene import Look, Scene
from tensortriage.runtime.chains import message_of
from tensortriage.runtime.guard import Deadline, guarded, suppress
from tensortriage_core.event import Event, ExceptionInfo
from tensortriage_core.evidence import Environment, Software
from tensortriage_core.knowledge import knowledge
from tensortriage_core.paths import UNNAMED_HOST
from tensortriage_core.records import rewrite
from tensortriage_core.uses import failed_use

READ_S = 1.0  # A disk so slow that the metadata takes longer gives no finding.
MAX_EXCEPTIONS = 4

_OF_THE_GPU = re.compile(r"CUDA|cuDNN|CUBLAS|CUDNN|NVML|NCCL|NVIDIA|\bPTX\b")


def look_at(event: Event, errors: Sequence[BaseException], install: Install) -> tuple[Event, dict[str, object]]:
    """The raw event with its `environment`, and what a fix may quote on this machine alone. It never raises."""
    look, failed = Look(), list[str]()
    if event.mechanism not in ("death", "silent") and not is_about_the_machine(event.exceptions[0]):
        scenes = scenes_of(event, errors, install)
        with guarded("environment", failed), install.within(Deadline(READ_S)):
            look = _responsible(scenes[0])
            look = _best_cause(scenes) or _lost_file(scenes) or look
    environment, owner = look.environment, look.owner
    app = (event.evidence.software or Software()).app
    if owner and (owner.name != UNNAMED_HOST or app):
        environment = replace(environment, owner=owner.name, owner_kind=owner.kind)
    environment = rewrite(environment, lambda text: app if app and text == UNNAMED_HOST else text)
    evidence = replace(
        event.evidence,
        environment=event.evidence.environment if environment == Environment() else environment,
        failed_probes=(*event.evidence.failed_probes, *failed),
    )
    values = {"tracker": owner.tracker if owner else None}
    return replace(event, evidence=evidence), {name: it for name, it in (values | look.values).items() if it}


def scenes_of(event: Event, errors: Sequence[BaseException], install: Install) -> list[Scene]:
    live = {(type(it).__name__, message_of(it)): it for it in errors}
    return [Scene(install, it, live.get((it.type, it.message))) for it in event.exceptions[:MAX_EXCEPTIONS]]


def is_about_the_machine(error: ExceptionInfo) -> bool:
    """Memory, devices, numbers, the network and the disk: nobody's code is at fault, and no package."""
    if failed_use(error) or error.type.endswith(("ImportError", "SyntaxError")) or _says(error, "binary_errors"):
        return False
    return _says(error, "machine_errors")


def may_follow_a_change(event: Event) -> bool:
    """Of the machine's failures, an update can bring only those of the GPU."""
    if event.mechanism == "death" or event.evidence.missing_node:
        return False
    return has_gpu_fault(event) or not is_about_the_machine(event.exceptions[0])


def has_gpu_fault(event: Event) -> bool:
    return any(map(is_gpu_fault, (*(it.message for it in event.exceptions), *event.native_lines)))


def is_gpu_fault(message: str) -> bool:
    """Running out of memory is none: the work is the usual cause of that."""
    return bool(_OF_THE_GPU.search(message[:2000])) and "out of memory" not in message


def _may_be_the_install(error: ExceptionInfo) -> bool:
    is_importing = any(it.function == "<module>" for it in error.frames[1:])
    return is_importing or _says(error, "install_errors") or _says(error, "binary_errors")


def _says(error: ExceptionInfo, wording: str) -> bool:
    return bool(re.search(knowledge("installs")[wording], f"{error.type}: {error.message[:2000]}"))


def _responsible(scene: Scene) -> Look:
    """The innermost code that does more than report others' mistakes. A library's refusal is its caller's doing."""
    step = next((it for it in scene.steps if it.party and not it.is_plumbing), None)
    if step and step.party and step.party.kind == "package" and not scene.is_importing:
        is_refusal = scene.info.module or scene.info.type in ("ValueError", "TypeError", "AssertionError")
        return Look(owner=None if is_refusal or step is not scene.steps[0] else step.party)
    return Look(owner=step.party if step else None)


def _best_cause(scenes: Sequence[Scene]) -> Look | None:
    """The root cause's, unless that was only a try at an optional import and a later error shows more."""
    suspect = [it for it in scenes if _may_be_the_install(it.info)]
    if not (suspect and has_packaging()):
        return None
    from tensortriage.evidence.environment.causes import cause_of

    looks = [look for it in suspect if (look := cause_of(it))]
    return max(looks, key=_weight, default=None)


def _lost_file(scenes: Sequence[Scene]) -> Look | None:
    """A library that misses one of its own files may raise any error at all."""
    in_packages = [it for it in scenes if it.parties and it.parties[0].kind == "package"]
    if not in_packages:
        return None
    from tensortriage.evidence.environment.damage import missing_data

    return next(filter(None, map(missing_data, in_packages)), None)


def has_packaging() -> bool:
    """It is the host's copy, and may be the very thing that is broken."""
    with suppress(Exception):
        return bool(import_module("tensortriage.evidence.environment.requirements"))
    return False


def _weight(look: Look) -> int:
    finding = look.environment.finding
    return 0 if finding is None else 1 if finding == "undeclared" else 3 if look.environment.unmet else 2
