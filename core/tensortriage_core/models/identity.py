"""Tells a model's role and family by the names and shapes of its tensors. The marks are in `data/models.toml`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern

MAX_NAME = 300
DENOISERS = ("diffusion-model", "checkpoint")

Shapes = Mapping[str, tuple[int, ...]]

_INDEX = lazy_pattern(r"\.[0-9]+(?=[. ])")


class Identity(NamedTuple):
    role: str | None = None
    kind: str | None = None  # a key of `kinds` in the data, or else a family. It can be finer than a family.
    holds: tuple[str, ...] = ()  # the roles of the other parts that the file has
    stated: str | None = None  # a language model's type, by its config
    is_sure: bool = True  # False if the mark is one that other models may bear too

    @property
    def family(self) -> str | None:
        return self.stated or about_kind(self.kind).get("family", self.kind) or None


def about_kind(kind: str | None) -> dict[str, Any]:
    found: dict[str, Any] = knowledge("models")["kinds"].get(kind, {})
    return found


def describe(role: str | None, kind: str | None = None) -> str | None:
    """As in "a LoRA for SDXL"."""
    words = knowledge("models")["roles"].get(role)
    if not words:
        return None
    title = about_kind(kind).get("title", kind)
    return str(words.get("of_kind", words["title"] + " for {}").format(title) if title else words["title"])


def identify(shapes: Shapes) -> Identity:
    """Unknown is an honest answer."""
    if not shapes:
        return Identity()
    table = _Table.of(shapes)
    if adapted := table.adapted(shapes):
        return Identity("lora", adapted.first("lora").get("kind"))
    mark = table.first()
    role, kind = mark.get("role"), mark.get("kind")
    if "kind_from" in mark:
        kind = table.first(mark["kind_from"]).get("kind")
    holds = tuple(part for part, keys in knowledge("models")["parts"].get(role, {}).items() if table.has(keys))
    role = "checkpoint" if holds and role == "diffusion-model" else role
    return Identity(role, kind, holds, is_sure=not mark.get("weak"))


class _Table:
    """One line for each tensor, as in `.down.blocks.1.weight 320x4`. Underscores count as dots, as kohya has it."""

    def __init__(self, lines: str) -> None:
        self._exact = lines
        self._any_index = "\n".join(dict.fromkeys(_INDEX.sub(".0", lines).split("\n"))) + "\n"

    @classmethod
    def of(cls, shapes: Shapes) -> "_Table":
        texts = {shape: "x".join(map(str, shape)) for shape in set(shapes.values())}
        lines = [f"\n.{name[-MAX_NAME:]} {texts[shape]}" for name, shape in shapes.items()]
        return cls("".join(lines).replace("_", ".") + "\n")

    def has(self, key: str) -> bool:
        pattern, is_exact = _pattern(key)
        return bool(pattern.search(self._exact if is_exact else self._any_index))

    def first(self, role: str | None = None) -> dict[str, Any]:
        """The first mark of this role that fits, or else of any role but a LoRA's."""
        marks = (it for it in knowledge("models")["mark"] if (it["role"] == role if role else it["role"] != "lora"))
        fitting = (it for it in marks if all(map(self.has, it["has"])) and not self._has_any(it.get("lacks", ())))
        return next(fitting, {})

    def adapted(self, shapes: Shapes) -> "_Table | None":
        """If this is a LoRA, the modules that it changes, each with the width of its input."""
        adapters = knowledge("models")["adapters"]
        if not self.has(adapters["keys"]) or self._has_any(adapters["lacks"]):
            return None
        factor = re.compile(_dotted(rf".(?:{adapters['input_factors']}) [0-9]+x"))
        kronecker = _Table.of(_kronecker_inputs(shapes))._exact if ".lokr." in self._any_index else ""
        return _Table(factor.sub(" ", self._exact) + kronecker)

    def _has_any(self, keys: list[str]) -> bool:
        return any(map(self.has, keys))


def _kronecker_inputs(shapes: Shapes) -> Shapes:
    """A LoKr's input is as wide as those of its two factors multiplied."""
    widths: dict[str, int] = {}
    for name, shape in shapes.items():
        if name.endswith((".lokr_w1", ".lokr_w1_b", ".lokr_w2", ".lokr_w2_b")) and len(shape) > 1:
            module = name.rpartition(".")[0]
            widths[module] = widths.get(module, 1) * shape[1]
    return {module: (width,) for module, width in widths.items()}


def _dotted(text: str) -> str:
    return re.sub(r"[._]", r"\\.", text)


@cache
def _pattern(key: str) -> tuple[re.Pattern[str], bool]:
    """A mark's key as a pattern, and whether it names an index other than 0."""
    name, _, shape = key.partition(" ")
    start = r"\n\." if name.startswith("^") else r"\."
    end = f" (?:{shape.replace('*', '[0-9]+')})[x\n]" if shape else "[. ]"
    source = start + f"(?:{_dotted(name.removeprefix('^')).replace('*', '[^ ]*')})" + end
    return re.compile(source), bool(re.search(r"[._][1-9][0-9]*(?![a-z0-9])", name))
