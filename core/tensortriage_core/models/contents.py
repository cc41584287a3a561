"""What the readers of headers return."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from tensortriage_core.evidence import FileContent
from tensortriage_core.models.identity import Identity, identify

MAX_HEADER_BYTES = 32 * 2**20
MAX_TENSORS = 200_000  # in one file
MAX_DIMENSIONS = 8
DAMAGED = ("lfs-pointer", "html", "server-error", "empty", "zeros", "truncated", "bad-config")


class Stored(NamedTuple):
    """One tensor of a file."""

    dtype: str  # as safetensors and ggml write it: "BF16", "F8_E4M3", "Q4_K"
    shape: tuple[int, ...]  # in torch's order
    size_bytes: int  # zero for a further name of a tensor that is stored once


class Layout:
    """The tensors of a file or a model, by name. What follows from them is worked out once."""

    def __init__(self, tensors: Mapping[str, Stored], end: int = 0) -> None:
        self.tensors = tensors
        self.end = end  # of the last tensor's data, from the start of the first

    @cached_property
    def identity(self) -> Identity:
        return identify({name: tensor.shape for name, tensor in self.tensors.items()})

    @cached_property
    def elements(self) -> Counter[str]:
        """By dtype."""
        counts = Counter[str]()
        for (dtype, shape, size_bytes), count in self._alike.items():
            counts[dtype] += prod(shape) * count if size_bytes else 0
        return counts

    @cached_property
    def size_bytes(self) -> int:
        return sum(tensor.size_bytes * count for tensor, count in self._alike.items())

    def has_ending(self, ending: str) -> bool:
        """Quantizers are known by the last parts of the names."""
        return f".{ending}\n" in self._names

    @cached_property
    def _alike(self) -> Counter[Stored]:
        return Counter(self.tensors.values())

    @cached_property
    def _names(self) -> str:
        return "." + "\n.".join(self.tensors) + "\n"

    @property
    def dtype(self) -> str | None:
        """That of most values."""
        return max(self.elements, key=self.elements.__getitem__, default=None) or None


class Header(NamedTuple):
    content: FileContent | None
    size_bytes: int | None = None
    expected_bytes: int | None = None
    layout: Layout = Layout({})
    metadata: Mapping[str, Any] = {}  # of a GGUF file, without its long lists

    @property
    def is_damaged(self) -> bool:
        return self.content in DAMAGED

    @property
    def architecture(self) -> str | None:
        name = self.metadata.get("general.architecture")
        return name if type(name) is str else None


def checked_shape(sizes: Any) -> tuple[int, ...]:
    shape = tuple(sizes)
    if len(shape) > MAX_DIMENSIONS or not all(type(size) is int and 0 <= size < 2**48 for size in shape):
        raise ValueError("This is no tensor's shape.")
    return shape
