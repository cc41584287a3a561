"""Finds the models at a path, and the files that make up each."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tensortriage_core.models.contents import Header
from tensortriage_core.models.header import WEIGHTS_ENDINGS, read_header
from tensortriage_core.models.safetensors_file import Layouts
from tensortriage_core.models.saved import SavedModel, read_json

MAX_SHARDS = 2000
MAX_FOLDERS = 50_000

_SHARD = re.compile(r"(.*-)([0-9]{5})(-of-([0-9]{5,6})\..*)", re.DOTALL)
_STOCK = re.compile(r"(?:(?:diffusion_)?pytorch_|adapter_|gptq_)?model([.-].*)?\.(?:safetensors|bin)")
_INDEX = re.compile(r"(.*\.(?:safetensors|bin))\.index(\.\w+)?\.json")
_TRAINING_STATE = re.compile(r"(?:training_args|optimizer|scheduler|scaler|rng_state|random_states)[\w.]*")
_NO_MODELS = re.compile(r"\..*|site-packages|node_modules|__pycache__")
_WEIGHTED_PART = re.compile(r"(?:unet|transformer|vae|text_encoder|controlnet)(?:_[0-9])?")
_CONFIGS, _PIPELINE = ("adapter_config.json", "config.json"), "model_index.json"


class TooManyFolders(ValueError):
    pass


class Found(NamedTuple):
    """A model that has not been read yet."""

    path: str
    files: Sequence[str] = ()
    config: str | None = None
    parts: Sequence["Found"] = ()

    def read(
        self, out_of_time: Callable[[], bool] = bool, layouts: Layouts | None = None, known: Mapping[str, Header] = {}
    ) -> SavedModel:
        """Once `out_of_time`, it only looks whether the other files are there."""
        files = {}
        for path in self.files:
            header = known.get(path) or (Header(None) if out_of_time() and os.path.exists(path) else None)
            files[path] = header or read_header(path, out_of_time, layouts) or _unread(path)
        config = read_json(self.config) if self.config else {}
        if self.config and config is None:
            header = read_header(self.config) or _unread(self.config)
            files[self.config] = header if header.is_damaged else header._replace(content="bad-config")
        if config and "peft_type" in config:
            config["model_type"] = _base_type(config)
        parts = {os.path.basename(part.path): part.read(out_of_time, layouts, known) for part in self.parts}
        return SavedModel(self.path, files, config or {}, parts)


def _base_type(adapter: Mapping[str, Any]) -> object:
    """Of the model that peft trained an adapter on, if that is a folder here or the adapter names its module."""
    base = read_json(os.path.join(str(adapter.get("base_model_name_or_path")), "config.json")) or {}
    module = re.search(r"transformers\.models\.(\w+)\.", str(adapter.get("auto_mapping")))
    return base.get("model_type") or (module and module[1])


def _unread(path: str) -> Header:
    return Header("unreadable" if os.path.exists(path) else "absent")


def model_at(path: str) -> Found | None:
    """The model that this folder is, or that this file is or belongs to."""
    if os.path.isdir(path):
        return _folder_model(path, _names_in(path))
    folder, name = os.path.split(path)
    whole = _folder_model(folder, _names_in(folder)) if _STOCK.fullmatch(name) or name.endswith(".json") else None
    is_description = name in (*_CONFIGS, _PIPELINE) or _INDEX.fullmatch(name)
    if whole and (is_description or name in map(os.path.basename, whole.files)):
        return whole._replace(path=path)
    return Found(path, [os.path.join(folder, it) for it in shards_of(name)])


def models_under(root: str) -> Iterator[Found]:
    """Links are followed, and each folder is entered once."""
    if not os.path.isdir(root):
        yield from filter(None, [model_at(root)])
        return
    entered, locked = set(), list[OSError]()
    for folder, below, names in os.walk(root, onerror=locked.append, followlinks=True):
        if (real := os.path.realpath(folder)) in entered:
            below.clear()
            continue
        entered.add(real)
        if len(entered) > MAX_FOLDERS:
            raise TooManyFolders
        whole = _folder_model(folder, names)
        parts = [os.path.basename(part.path) for part in whole.parts] if whole else []
        below[:] = sorted(it for it in below if it not in parts and not _NO_MODELS.fullmatch(it))
        loose = (it for it in names if _is_weights(it) and not (whole and whole.files and _is_folders(it, whole)))
        yield from filter(None, [whole])
        for shards, name in sorted({tuple(shards_of(it)): it for it in sorted(loose, reverse=True)}.items()):
            yield Found(os.path.join(folder, name), [os.path.join(folder, it) for it in shards])
    yield from (Found(error.filename, [error.filename]) for error in locked)


def _is_weights(name: str) -> bool:
    return name.lower().endswith(WEIGHTS_ENDINGS) and not name.startswith("._") and not _TRAINING_STATE.fullmatch(name)


def _is_folders(name: str, whole: Found) -> bool:
    """Other copies of the same weights count too. A loader never opens them, and a clone may have left them out."""
    return bool(_STOCK.fullmatch(name)) or os.path.join(whole.path, name) in whole.files


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except OSError:
        return []


def shards_of(name: str) -> list[str]:
    """All the files that a name such as `model-00002-of-00004.safetensors` calls for."""
    shard = _SHARD.fullmatch(name)
    if not shard or not 0 < int(shard[2]) <= int(shard[4]) <= MAX_SHARDS:
        return [name]
    return [f"{shard[1]}{number:05}{shard[3]}" for number in range(1, int(shard[4]) + 1)]


def _folder_model(folder: str, names: Sequence[str]) -> Found | None:
    if _PIPELINE in names and (parts := _parts(folder)):
        return Found(folder, parts=parts)
    config = next((os.path.join(folder, it) for it in _CONFIGS if it in names), None)
    files = _weights_of(folder, names) if config or any(map(_INDEX.fullmatch, names)) else []
    return Found(folder, [os.path.join(folder, it) for it in files], config) if files else None


def _parts(folder: str) -> list[Found]:
    parts = []
    for name, kind in (read_json(os.path.join(folder, _PIPELINE)) or {}).items():
        if name.isidentifier() and isinstance(kind, list) and any(kind):
            path = os.path.join(folder, name)
            part = _folder_model(path, [it for it in _names_in(path) if it != _PIPELINE])
            if part or _WEIGHTED_PART.fullmatch(name):
                stock = "model" if name.startswith("text") else "diffusion_pytorch_model"
                parts.append(part or Found(path, [os.path.join(path, f"{stock}.safetensors")]))
    return parts


def _weights_of(folder: str, names: Sequence[str]) -> list[str]:
    """The set that a loader would take: safetensors before pickles, and the plain files before a variant."""
    sets = [shards_of(name) for name in names if _STOCK.fullmatch(name)]
    for name in filter(_INDEX.fullmatch, names):
        places = (read_json(os.path.join(folder, name)) or {}).get("weight_map")
        listed = {it for it in places.values() if type(it) is str} if isinstance(places, dict) else set()
        if 0 < len(listed) <= MAX_SHARDS and all(os.path.basename(it) == it for it in listed):
            sets.insert(0, sorted(listed))

    def rank(files: list[str]) -> tuple[bool, bool, int, bool]:
        return set(files).isdisjoint(names), files[0].endswith(".bin"), files[0].count("."), len(files) > 1

    return min(sets, key=rank, default=[])
