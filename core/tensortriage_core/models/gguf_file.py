"""Reads the metadata and the tensors' descriptions of a GGUF file."""

import os
import struct
from collections.abc import Callable
from math import prod
from typing import Any, BinaryIO

from tensortriage_core.knowledge import knowledge
from tensortriage_core.models.contents import MAX_DIMENSIONS, MAX_TENSORS, Header, Layout, Stored, checked_shape

MAX_ENTRIES = 20_000
MAX_STRINGS = 4_000_000  # in all lists together; the largest vocabularies have 800,000 with their merges
MAX_KEPT = 1024  # bytes of a string, and numbers of a list

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_CHUNK_BYTES = 2**18
_LENGTH = struct.Struct("<Q")
_ORIGINAL_SHAPE = "comfy.gguf.orig_shape."  # ComfyUI-GGUF's converter reshapes what a block would not divide.


def read_gguf(file: BinaryIO, size: int, out_of_time: Callable[[], bool]) -> Header:
    try:
        return _Reader(file, size, out_of_time).header()
    except EOFError:
        return Header("truncated")
    except (LookupError, ValueError, TypeError, TimeoutError):
        return Header("gguf")


class _Reader:
    def __init__(self, file: BinaryIO, size: int, out_of_time: Callable[[], bool]) -> None:
        self._file, self._size, self._out_of_time = file, size, out_of_time
        self._strings = 0

    def header(self) -> Header:
        self._file.seek(4)
        version, tensor_count, entry_count = self._unpack("IQQ")
        if version not in (2, 3) or tensor_count > MAX_TENSORS or entry_count > MAX_ENTRIES:
            raise ValueError("Another layout, or another byte order.")
        metadata = {self._string(): self._value(*self._unpack("I")) for _ in range(entry_count)}
        layout = self._layout(tensor_count, metadata)
        alignment = metadata.get("general.alignment")
        alignment = alignment if type(alignment) is int and alignment > 0 else 32
        start = -(-self._file.tell() // alignment) * alignment
        return Header("gguf", None, start + layout.end if layout.end else None, layout, metadata)

    def _layout(self, count: int, metadata: dict[str, Any]) -> Layout:
        tensors, end, types = {}, 0, knowledge("model_formats")["ggml_types"]
        for _ in range(count):
            name = self._string()
            *sizes, kind, offset = self._unpack(f"{min(*self._unpack('I'), MAX_DIMENSIONS + 1)}QIQ")
            dtype, block, block_bytes = types.get(str(kind), ("", 1, 0))  # an unknown type leaves a lower bound
            shape = checked_shape(metadata.get(_ORIGINAL_SHAPE + name) or reversed(sizes))
            tensors[name] = Stored(dtype, shape, prod(shape) // block * block_bytes)
            end = max(end, offset + tensors[name].size_bytes)
        return Layout(tensors, end)

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        size = struct.calcsize("<" + layout)
        if len(data := self._file.read(size)) < size:
            raise EOFError
        return struct.unpack("<" + layout, data)

    def _skip(self, length: int) -> None:
        if self._file.tell() + length > self._size:
            raise EOFError
        self._file.seek(length, os.SEEK_CUR)

    def _string(self) -> str:
        if self._out_of_time():
            raise TimeoutError
        (length,) = self._unpack("Q")
        text = self._file.read(min(length, MAX_KEPT))
        if length > len(text):
            self._skip(length - len(text))
        return text.decode(errors="replace")

    def _value(self, kind: int) -> object:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._unpack(_NUMBERS[kind])[0]
        kind, count = self._unpack("IQ")
        if kind == _STRING:
            self._skip_strings(count)
        elif count <= MAX_KEPT:
            return self._unpack(f"{count}{_NUMBERS[kind]}")
        else:
            self._skip(count * struct.calcsize("<" + _NUMBERS[kind]))
        return None

    def _skip_strings(self, count: int) -> None:
        """Most of a header is its vocabulary, so this goes by chunks."""
        self._strings += count
        if self._strings > MAX_STRINGS:
            raise ValueError("No vocabulary is so large.")
        length_at = _LENGTH.unpack_from
        while count:
            if self._out_of_time():
                raise TimeoutError
            chunk, at = self._file.read(min(_CHUNK_BYTES, count * 64)), 0
            if (last := len(chunk) - 8) < 0:
                raise EOFError
            while count and at <= last:
                at += 8 + length_at(chunk, at)[0]
                count -= 1
            self._skip(at - len(chunk))
