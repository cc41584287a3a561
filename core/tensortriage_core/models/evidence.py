"""A saved model as an event tells of it."""

import os
from collections.abc import Collection
from dataclasses import replace

from tensortriage_core.evidence import Checkpoint
from tensortriage_core.models.contents import Header
from tensortriage_core.models.identity import Identity
from tensortriage_core.models.saved import SavedModel

# What torch.compile, DataParallel, FSDP, activation checkpointing and Lightning put into the names of a model's tensors
_STRAY = ("module._orig_mod.", "_orig_mod.module.", "_orig_mod.", "module.")
_WRAPPERS = ("_fsdp_wrapped_module.", "_checkpoint_wrapped_module.", *_STRAY, "model.")


def evidence_of(model: SavedModel, path: str | None = None) -> Checkpoint:
    """By the given file of it, or else by the first that is absent or damaged."""
    files = model.all_files
    absent = [it for it, header in files.items() if header.content == "absent"]
    path = path or (*absent, *(it for it, header in files.items() if header.is_damaged), model.path)[0]
    header = files.get(path, Header(None))
    found = Checkpoint(
        file=os.path.basename(os.path.normpath(path)),
        content=header.content,
        size_bytes=header.size_bytes,
        expected_bytes=header.expected_bytes if header.is_damaged else None,
        files=len(files) if absent else None,
        absent_files=len(absent) or None,
        prefix=common_stray([name.removeprefix("base_model.model.") for name in model.layout.tensors]),  # peft's own
    )
    return identified(found, model.identity)


def common_stray(names: Collection[str]) -> str | None:
    """The wrapper's mark with which all of these names begin."""
    return next((it for it in _STRAY if names and all(name.startswith(it) for name in names)), None)


def identified(checkpoint: Checkpoint, identity: Identity) -> Checkpoint:
    return replace(checkpoint, role=identity.role, family=identity.family, kind=identity.kind)


def stray_prefix(names: Collection[str], others: Collection[str]) -> str | None:
    """The wrapper's mark without which most of these names would be among the others."""
    known = set(others)
    return next((it for it in _WRAPPERS if sum(n.replace(it, "", 1) in known for n in names) > len(names) / 2), None)
