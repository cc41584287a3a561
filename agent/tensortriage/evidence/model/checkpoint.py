"""The file that was being loaded, and how its keys differ from the model's."""

import io
import os
import pathlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tensortriage.evidence.model.census import Census
from tensortriage.evidence.model.subject import Subject
from tensortriage.evidence.model.torch_objects import device_of, tensor_class
from tensortriage.evidence.stack import Scope, Stack
from tensortriage.runtime.files import list_folder
from tensortriage.runtime.guard import Deadline
from tensortriage.runtime.objects import MAX_MEMBERS, descends, entries, is_a, items, members, unique
from tensortriage_core.evidence import Checkpoint
from tensortriage_core.models.contents import Header
from tensortriage_core.models.evidence import stray_prefix
from tensortriage_core.models.header import WEIGHTS_ENDINGS, read_header
from tensortriage_core.tensor_names import collapse, nearest

MAX_FILES = 12
HEADER_S = 0.25  # A GGUF header holds the whole vocabulary.
MAX_NAMES_TEXT = 1200  # characters in each list of names

_BESIDE_WEIGHTS = (".json", ".model")
_ENDINGS = WEIGHTS_ENDINGS + _BESIDE_WEIGHTS
_FILE_READERS = ("torch.serialization", "safetensors", "gguf")
_READING_ERRORS = ("SafetensorError", "UnpicklingError", "EOFError", "BadZipFile")
_DECODING_ERRORS = ("JSONDecodeError", "UnicodeDecodeError")
_ABOUT_READING = re.compile(
    r"header|magic|deserial|corrupt|truncat|pars(e|ing)|protobuf|unpack|\b(?:load|read)(?:ing)?\b|git.lfs",
    re.IGNORECASE,
)
_WRITERS = re.compile(r"^_?(?:save|dump|write)")
_PATHS = (pathlib.PosixPath, pathlib.WindowsPath)
_TENSOR_NAME = re.compile(r"\w+(\.\w+)+", re.ASCII)
_SHARD = re.compile(r"\d-of-\d")


class WeightsFile(NamedTuple):
    path: str
    header: Header

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def find_file(stack: Stack, declared_path: str | None) -> WeightsFile | None:
    """The weights file nearest to the failure; of several that are as near, a damaged one."""
    scopes = (*stack.scopes[:1], *stack.generators, *stack.scopes[1:])
    unreadable = _is_about_reading(stack)
    groups = [_paths(scope) for scope in scopes]
    if scopes and descends(stack.errors[0], "SafetensorError"):
        groups.insert(1, _computed_paths(scopes[0]))
    if declared_path and declared_path.lower().endswith(WEIGHTS_ENDINGS):
        groups.append([declared_path])
    tried: set[str] = set()
    for paths in groups:
        fresh = [path for path in dict.fromkeys(paths) if path not in tried][: max(0, MAX_FILES - len(tried))]
        tried.update(fresh)
        headers = {path: read_header(path, Deadline(HEADER_S).passed) for path in fresh}
        files = [WeightsFile(path, header) for path, header in headers.items() if header]
        files = [it for it in files if (unreadable if it.header.is_damaged else not it.name.endswith(_BESIDE_WEIGHTS))]
        if files:
            return max(files, key=lambda file: file.header.is_damaged)
    return None


def _is_about_reading(stack: Stack) -> bool:
    """A file that is empty or cut short explains nothing else: the host may have been writing it."""
    if not stack.errors or any(_WRITERS.search(scope.function) for scope in stack.scopes[:4]):
        return False
    holds_open_file = any(type(value) is io.BufferedReader for scope in stack.scopes[:2] for value in scope.values)
    return (
        holds_open_file
        or any(descends(error, *_READING_ERRORS, *_DECODING_ERRORS) for error in stack.errors)
        or any(scope.module.startswith(_FILE_READERS) for scope in stack.scopes)
        or bool(_ABOUT_READING.search(stack.text[:4000]))
    )


def _computed_paths(scope: Scope) -> list[str]:
    """Native code leaves no frame, so its argument may have been a literal, an attribute or a join of a folder."""
    near = [*scope.values, *scope.literals, *(member for value in scope.values for member in members(value))]
    paths = list(dict.fromkeys(filter(None, map(path_in, near))))
    named = [path for path in paths if path.endswith(".safetensors")]
    folders = [path for path in paths[:MAX_MEMBERS] if os.path.isdir(path)]
    joined = (os.path.join(folder, name) for folder in folders for name in named)
    listed = (str(path) for folder in folders for path in list_folder(pathlib.Path(folder), ".safetensors"))
    return list(filter(os.path.isfile, (*named, *joined))) or list(listed)


def _paths(scope: Scope) -> list[str]:
    """A frame's paths to weights, or else its lists of them. What a file reader was called with needs no ending."""
    if scope.module.startswith(_FILE_READERS) and os.path.isfile(first := path_in(scope.first_argument)):
        return [first]
    values = list(scope.variables.values())
    listed = (item for value in values for item in items(value)[:MAX_FILES])
    for candidates in (values, listed):
        if paths := [path for path in map(path_in, candidates) if path.lower().endswith(_ENDINGS)]:
            return paths
    return []


def path_in(value: Any) -> str:
    if type(value) is io.BufferedReader and type(value.raw) is io.FileIO:
        value = value.raw.name
    if type(value) in _PATHS:
        value = str(value)
    return value if type(value) is str and len(value) < 1000 else ""


def read_checkpoint(stack: Stack, subject: Subject | None, file: WeightsFile | None) -> Checkpoint | None:
    header = file.header if file else Header(None)
    looked_up = _looked_up_key(stack, subject.census if subject else None)
    missing, unexpected = _listed_keys(stack.text, "Missing"), _listed_keys(stack.text, "Unexpected")
    if not (missing or unexpected) and subject and subject.involved and (looked_up or stack.is_about_meta):
        missing, unexpected = _compare(stack, subject.census, file)
    checkpoint = replace(
        key_differences(missing, unexpected),
        file=file.name if file else None,
        content=header.content,
        size_bytes=header.size_bytes,
        expected_bytes=header.expected_bytes if header.is_damaged else None,
        key=looked_up[0] if looked_up else None,
        nearest=_fitted(looked_up[1][:8]) if looked_up else (),
    )
    return None if checkpoint == Checkpoint() else checkpoint


def key_differences(missing: list[str], unexpected: list[str]) -> Checkpoint:
    return Checkpoint(
        missing=_fitted(collapse(missing)),
        missing_count=len(missing) or None,
        unexpected=_fitted(collapse(unexpected)),
        unexpected_count=len(unexpected) or None,
        prefix=stray_prefix(unexpected, missing),
        model_prefix=stray_prefix(missing, unexpected),
    )


def _fitted(names: list[str]) -> tuple[str, ...]:
    kept = names[:16]
    while sum(map(len, kept)) > MAX_NAMES_TEXT:
        kept.pop()
    return tuple(kept)


def _listed_keys(message: str, kind: str) -> list[str]:
    listed = re.search(kind + r" key\(s\) in state_dict: (.*)", message)
    return re.findall(r'"([^"\s]+)"', listed[1]) if listed else []


def _looked_up_key(stack: Stack, census: Census | None) -> tuple[str, list[str]] | None:
    """A KeyError's key and its nearest names, if it was looked up among tensors."""
    if not stack.errors or not is_a(stack.errors[0], KeyError) or not _TENSOR_NAME.fullmatch(key := stack.messages[0]):
        return None
    tables: list[Collection[str]] = list(state_dicts(stack.scopes[:2]))
    in_a_table = any(key not in table for table in tables)
    if census:
        tables.append({entry.name: None for entry in census.entries})
    close = next(filter(None, (nearest(key, table) for table in tables if key not in table)), [])
    return (key, close) if close or in_a_table else None


def state_dicts(scopes: list[Scope]) -> Iterator[dict[str, Any]]:
    tensor = tensor_class()
    for value in unique(value for scope in scopes for value in scope.values):
        if is_a(value, dict) and is_a(next(iter(dict.values(value)), None), tensor):
            table = entries(value)
            if any("." in name for name in table):
                yield table


def _compare(stack: Stack, census: Census, file: WeightsFile | None) -> tuple[list[str], list[str]]:
    """Missing and unexpected keys, against the state dict or the file that is most like the model."""
    names = {entry.name for entry in census.entries}
    held = [table for table in state_dicts(stack.scopes + stack.generators) if not _is_models_own(table, census)]
    saved = file.header.layout.tensors if file and file.header.content == "safetensors" else ()  # loaders rename others
    keys = max([*held, dict.fromkeys(saved)], key=lambda it: len(names.intersection(it)))
    if names.isdisjoint(keys) or not census.complete:
        return [], []
    present = {id(entry.tensor) for entry in census.entries if entry.name in keys}  # a tied tensor is saved once
    missing = [entry for entry in census.entries if entry.is_saved and id(entry.tensor) not in present]
    if stack.is_about_meta:
        missing = [entry for entry in missing if entry.kind.device == "meta" and not entry.kind.offloaded]
    if file and _SHARD.search(file.name):
        missing = []
    return [entry.name for entry in missing], [key for key in keys if key not in names and _TENSOR_NAME.fullmatch(key)]


def _is_models_own(table: dict[str, Any], census: Census) -> bool:
    """Its parameters by name, or its own `state_dict()`, which no file could fill with meta tensors."""
    values = [value for value in table.values() if is_a(value, tensor_class())]
    return all(id(value) in census.by_tensor for value in values) or "meta" in map(device_of, values)
