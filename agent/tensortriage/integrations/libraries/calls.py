"""What the libraries share: a call becomes a phase, unless it is part of one already."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from types import ModuleType
from typing import Any

from tensortriage.agent import Agent
from tensortriage.evidence.block import current_block
from tensortriage.integrations.phases import Phase, PhaseName, block_for
from tensortriage.runtime.objects import attributes, entries, is_a, items
from tensortriage.runtime.patches import Patches
from tensortriage.runtime.threads import running_frames
from tensortriage_core.sampler_settings import SETTING_NAMES

# What a call works on, and its settings. None for a call that is no load or generation.
Facts = tuple[object, dict[str, Any] | None] | None
ReadFacts = Callable[..., Facts]  # takes the call's arguments

_SOURCES = ("pretrained_model", "model_path", "repo_id")  # how the names of the argument begin


def mark(library: str, patches: Patches, owner: object, name: str, phase: PhaseName, facts: ReadFacts) -> None:
    """Make a phase of each call, if this version of the library has the function."""
    if name in vars(owner):  # The wrapper holds module-level functions only, so that cloudpickle can copy a class.
        patches.surround(owner, name, partial(block_for, partial(_describe, library, phase, facts)))


def mark_loaders(library: str, agent: Agent, patches: Patches, module: ModuleType) -> None:
    for owner in list(vars(module).values()):
        if is_a(owner, type) and owner.__module__ == module.__name__:
            for name in ("from_pretrained", "from_single_file"):
                mark(library, patches, owner, name, "load", source)
            if "_load_pretrained_model" in vars(owner):
                patches.observe_result(owner, "_load_pretrained_model", partial(_filled, agent, library))


def _filled(agent: Agent, library: str, result: object, /, *args: object, **kwargs: object) -> None:
    """A checkpoint that names none of a model's weights is loaded with a warning, and leaves them random."""
    first, *rest = items(result) or [result]
    info = attributes(first)  # transformers 5 returns a record, and the others a model and its lists of keys.
    missing, unexpected = rest[:2] if len(rest) > 2 else map(info.get, ("missing_keys", "unexpected_keys"))
    if missing and unexpected and running_frames()[0].f_code.co_name == "from_pretrained":  # and not `load_adapter`
        from tensortriage.evidence.silent.weights import report_if_unloaded

        report_if_unloaded(agent.client.capture_silent, library, (*args, *kwargs.values()), missing, unexpected)


def source(*args: object, **kwargs: object) -> Facts:
    """The facts of a method whose first argument says where a model is."""
    given = [*args[1:2], *(value for name, value in kwargs.items() if name.startswith(_SOURCES))]
    return next(filter(None, map(as_path, given)), None), None


def as_path(value: Any) -> str | None:
    return os.fspath(value) if type(value) is str or is_a(value, PurePath) else None


def settings_in(*holders: object) -> dict[str, Any]:
    """The sampler settings among dicts and configs, the later above the earlier. Their prompts are not kept."""
    found = (entries(holder) for holder in holders)
    return {name: it[name] for it in found for name in SETTING_NAMES & it.keys() if it[name] is not None}


def _describe(library: str, phase: PhaseName, facts: ReadFacts, /, *args: object, **kwargs: object) -> Phase | None:
    block, found = current_block(), facts(*args, **kwargs)
    if found is None:
        return None
    if block is None or block.name != phase:
        return Phase(phase, found[0], None, found[1], library)
    if block.activity and phase == "generate":
        block.activity.adopt(found[0])
    return None
