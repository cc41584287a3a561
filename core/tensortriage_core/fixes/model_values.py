"""Values that follow from what a model file is, and from a model's size."""

from collections.abc import Callable
from typing import Any, Protocol

from tensortriage_core.models.cache import longest_context
from tensortriage_core.models.identity import Identity, about_kind, describe
from tensortriage_core.models.pairing import needed_part
from tensortriage_core.models.places import about_role, folder_for, serves


class Values(Protocol):
    def __getitem__(self, name: str) -> Any: ...


def _what_it_is(values: Values) -> str | None:
    role = values["checkpoint.role"]
    return describe(role, values["checkpoint.family" if role == "language-model" else "checkpoint.kind"])


def _host(values: Values) -> str | None:
    """A script is told of diffusers' loaders."""
    host: str | None = values["host"]
    return host if about_role(host, "lora") or not values["frame"] or str(host).endswith("-webui") else "diffusers"


def _serves(values: Values) -> bool | None:
    wanted = values["checkpoint.wanted_role"]
    return serves(Identity(values["checkpoint.role"], values["checkpoint.kind"]), wanted) if wanted else None


def _lacking_bytes(values: Values) -> int | None:
    expected, size = values["checkpoint.expected_bytes"], values["checkpoint.size_bytes"]
    return int(expected - size) if expected and size is not None and expected > size else None


def _card_bytes(values: Values) -> int | None:
    """Unknown if the model is spread over several devices, or the engine keeps a cache of its own making."""
    devices = set(values["tensors.device_map.device"] or ())
    if values["phase"] != "load":
        devices = set(values["tensors.placements.device"] or ())
    if len(devices) > 1 or values["app"] in ("vLLM", "SGLang") or values["phase"] == "train":
        return None
    totals = list(values["hardware.gpus.total_bytes"] or ())
    capacity: int | None = values["oom.capacity_bytes"] or (totals[0] if len(totals) == 1 else None)
    return capacity


def _context(values: Values) -> int | None:
    card, weights, cache = values["fit.card_bytes"], values["model.size_bytes"], values["model.cache"]
    if not (card and weights and cache):
        return None
    longest = longest_context(cache, card - weights, values["model.max_context"])
    return longest if longest == values["model.max_context"] else _rounded_down(longest)


def _rounded_down(number: int) -> int:
    """To two digits, since working memory makes more of them untrue."""
    step: int = 10 ** max(len(str(number)) - 2, 0)
    return number // step * step


MODEL_VALUES: dict[str, Callable[[Values], Any]] = {
    "file.is": _what_it_is,
    "file.serves": _serves,
    "file.lacking_bytes": _lacking_bytes,
    "file.folder": lambda values: folder_for(values["host"], values["checkpoint.role"]),
    "file.loader": lambda values: about_role(_host(values), values["checkpoint.role"]).get("loader"),
    "wanted.is": lambda values: describe(values["checkpoint.wanted_role"]),
    "wanted.folder": lambda values: folder_for(values["host"], values["checkpoint.wanted_role"]),
    "wanted.family": lambda values: about_kind(values["checkpoint.wanted_kind"]).get("title"),
    "wanted.part": lambda values: needed_part(values["checkpoint.wanted_kind"], values["checkpoint.wanted_role"]),
    "fit.card_bytes": _card_bytes,
    "fit.context": _context,
}
