"""Reads the table of a safetensors file."""

import json
import re
from typing import Any, BinaryIO

from tensortriage_core.models.contents import MAX_HEADER_BYTES, MAX_TENSORS, Header, Layout, Stored, checked_shape

MAX_KEPT_TEXT = 2**25  # characters of the tables that are kept for later files

Layouts = dict[str, Layout]  # by the text of the table

_METADATA = re.compile(r'\{\s*"__metadata__"\s*:\s*')


def read_safetensors(file: BinaryIO, size: int, length: int, layouts: Layouts) -> Header:
    if 8 + length > size:
        return Header("truncated")
    if length > MAX_HEADER_BYTES:
        return Header("safetensors")
    file.seek(8)
    try:
        table = _without_metadata(file.read(length).decode())
        layout = layouts.pop(table, None) or _layout(json.loads(table))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Header(None)
    layouts[table] = layout
    while sum(map(len, layouts)) > MAX_KEPT_TEXT:
        del layouts[next(iter(layouts))]
    return Header("safetensors", expected_bytes=8 + length + layout.end, layout=layout)


def _without_metadata(text: str) -> str:
    """LoRAs of one base and rank differ only in their metadata, which writers put first."""
    if start := _METADATA.match(text):
        _, end = json.JSONDecoder().raw_decode(text, start.end())
        text = "{" + text[end:].lstrip().removeprefix(",")
    return text.rstrip()


def _layout(table: dict[str, Any]) -> Layout:
    table.pop("__metadata__", None)
    if len(table) > MAX_TENSORS:
        raise ValueError("No model has so many tensors in one file.")
    tensors, last = {}, 0
    checked: dict[tuple[Any, ...], Stored] = {}  # A model has thousands of tensors, and few kinds.
    for name, about in table.items():
        start, end = about["data_offsets"]
        kind = (about["dtype"], end - start, *about["shape"])
        if kind not in checked:
            (size_bytes,) = checked_shape([end - start])
            checked[kind] = Stored(str(about["dtype"])[:20], checked_shape(about["shape"]), size_bytes)
        tensors[name] = checked[kind]
        if end > last:
            last = end
    return Layout(tensors, *checked_shape([last]))
