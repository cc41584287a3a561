"""Cuts a large log down to the parts that matter. Reading one whole takes up to twenty times its size in memory."""

import codecs
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO

from tensortriage_core.logs import MAX_LOG_BYTES, LogTooLarge, read_exceptions

MAX_WHOLE_BYTES = 3_000_000

_BLOCK_BYTES = 200_000
_MAX_KEPT = 12  # blocks, besides the last two


def read_upload(stream: IO[bytes]) -> bytes:
    """A log as it is, or else its start, its end and what surrounds its first failures."""
    start = stream.read(MAX_WHOLE_BYTES + 1)
    if len(start) <= MAX_WHOLE_BYTES:
        return start
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    codec = ("utf-16", "replace") if wide else ("utf-8", "surrogateescape")  # which lets any other encoding through
    kept = _telling(codecs.iterdecode(_blocks(start, stream), *codec))
    return "".join(kept[place] + ("" if place + 1 in kept else "\n") for place in sorted(kept)).encode(*codec)


def _blocks(start: bytes, stream: IO[bytes]) -> Iterator[bytes]:
    first = (start[offset : offset + _BLOCK_BYTES] for offset in range(0, len(start), _BLOCK_BYTES))
    size = 0
    for block in chain(first, iter(partial(stream.read, _BLOCK_BYTES), b"")):
        size += len(block)
        if size > MAX_LOG_BYTES:
            raise LogTooLarge
        yield block


def _telling(blocks: Iterable[str]) -> dict[int, str]:
    """By their places. A failure may reach into the blocks on either side of the one in which it is found."""
    kept: dict[int, str] = {}
    latest: deque[tuple[int, str]] = deque(maxlen=2)
    is_wanted = True
    for place, block in enumerate(blocks):
        latest.append((place, block))
        if is_wanted:
            kept[place] = block
        is_wanted = len(kept) < _MAX_KEPT and bool(read_exceptions(block))
        if is_wanted:
            kept.update(latest)
    return kept | dict(latest)
