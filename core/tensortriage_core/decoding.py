"""A user's file as text, in whatever encoding it was saved."""

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

BLOCK_BYTES = 2**18
HEAD_CHARS = 500_000

_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "cp1250", "cp850", "cp866", "gb18030", "cp932", "cp949", "cp950"),
]


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK_BYTES), b"")


def decode(blocks: Iterator[bytes]) -> Iterator[str]:
    """ASCII reads the same in every code page, so the library is shown the first block that holds anything else."""
    for block in blocks:
        if block.isascii():
            yield block.decode()
        else:
            yield from codecs.iterdecode(chain([block], blocks), _encoding_of(block), "replace")


def head_of(texts: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The start of a text, from which its kind is told, and the rest."""
    head = ""
    while len(head) < HEAD_CHARS and (text := next(texts, None)) is not None:
        head += text
    return head, texts


def _encoding_of(block: bytes) -> str:
    from charset_normalizer import from_bytes  # The agent reads text, and must do so when this is broken.

    # A full block may end inside a character. None spans an ASCII byte at a multiple of four.
    ends = range(len(block), 0, -4) if len(block) == BLOCK_BYTES else ()
    sample = block[: next((end for end in ends if block[end - 1] < 0x80), None)]
    # Progress bars and boxes look like mojibake to the library: no score rules a reading out, and valid UTF-8 wins.
    readings = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
    return max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset).encoding
