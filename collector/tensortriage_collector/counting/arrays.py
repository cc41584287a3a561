"""Growing integer arrays, and the ways of counting over them."""

import math
from collections.abc import Iterator, Sequence, Sized
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Array = TypeVar("Array", bound=NDArray[Any])

_BLOCK = 2**15
_JOINT_BINS = 2**16


class Column:
    """Integers from zero up, in the narrowest type that holds them. An append leaves earlier views as they were."""

    def __init__(self) -> None:
        self._buffer: Ints = np.empty(0, np.uint8)
        self._size = 0

    @property
    def values(self) -> Ints:
        return self._buffer[: self._size]

    def append(self, values: Ints) -> None:
        end = self._size + len(values)
        needed = narrowest(int(values.max(initial=0)))
        if end > len(self._buffer) or needed.itemsize > self._buffer.itemsize:
            grown = np.empty(end + end // 4, np.promote_types(needed, self._buffer.dtype))
            grown[: self._size] = self.values
            self._buffer = grown
        self._buffer[self._size : end] = values
        self._size = end

    def keep(self, kept: Flags) -> None:
        self._buffer = self.values[kept]
        self._size = len(self._buffer)


class Codes:
    """Gives each distinct 64-bit key the next free code, from zero."""

    def __init__(self) -> None:
        self._keys: Ints = np.empty(0, np.int64)  # ascending
        self._codes: Ints = np.empty(0, np.int32)

    def __len__(self) -> int:
        return len(self._keys)

    def encode(self, keys: Ints) -> tuple[Ints, Ints]:
        """Each key's code, and the keys that were new, in the order of their codes."""
        distinct, inverse = np.unique(keys, return_inverse=True)
        places = np.searchsorted(self._keys, distinct)
        known = places < len(self)
        known[known] = self._keys[places[known]] == distinct[known]
        new = distinct[~known]
        codes = np.empty(len(distinct), np.int32)
        codes[known] = self._codes[places[known]]
        codes[~known] = np.arange(len(self), len(self) + len(new))
        if len(new):
            self._keys = np.insert(self._keys, places[~known], new)
            self._codes = np.insert(self._codes, places[~known], codes[~known])
        return codes[inverse], new


def narrowest(largest: int) -> np.dtype[Any]:
    return np.min_scalar_type(largest) if largest < 2**32 else np.dtype(np.int64)


def look_up(table: Array, codes: Ints) -> Array:
    """`table[codes]`."""
    found = cast(Array, np.empty_like(table, shape=len(codes)))
    for block in _blocks(codes):
        table.take(codes[block], out=found[block], mode="wrap")  # the one mode that writes in place
    return found


def places(flags: Flags) -> Ints:
    """`np.flatnonzero`, in half the memory."""
    found, end = np.empty(np.count_nonzero(flags), np.uint32), 0
    for block in _blocks(flags):
        some = np.flatnonzero(flags[block]) + block.start
        found[end : end + len(some)] = some
        end += len(some)
    return found


def cells(rows: Ints, columns: Ints, width: int, size: int) -> Ints:
    """Each pair's place in a table of `size` cells whose rows are `width` long."""
    at = rows.astype(narrowest(max(size, 2**16)))  # numpy sorts 32 bits and more with vector instructions
    at *= at.dtype.type(width)
    np.add(at, columns, out=at, casting="unsafe")
    return at


def total_per(bins: Ints, weights: Ints | None, size: int) -> Ints:
    totals = np.zeros(size, np.int64)
    for block in _blocks(bins):
        np.add.at(totals, bins[block].astype(np.intp), 1 if weights is None else weights[block].astype(np.int64))
    return totals


def total_per_run(bins: Ints, weights: Ints, size: int) -> Ints:
    """`total_per`, for bins that seldom change from one row to the next."""
    if not len(bins):
        return np.zeros(size, np.int64)
    starts = np.concatenate([[0], np.flatnonzero(bins[1:] != bins[:-1]) + 1])
    return total_per(bins.take(starts), np.add.reduceat(weights, starts, dtype=np.int64), size)


def totals_per_column(columns: Sequence[tuple[Ints, int]], rows: Ints, weights: Ints | None = None) -> list[Ints]:
    """For each column and its number of bins, the weight of the given rows in each bin.

    Unless the rows are few, columns with few bins are counted together, as one column of their combinations:
    a pass over the rows costs far more than combining them and summing the table's margins.
    """
    rows = rows.astype(np.intp)
    rest = [(column.take(rows, mode="wrap"), size) for column, size in columns]
    if len(rows) < _JOINT_BINS:
        return [total_per(column, weights, size) for column, size in rest]
    totals: list[Ints] = []
    while rest:
        column, size = rest.pop(0)
        joint, shape = column.astype(np.promote_types(column.dtype, np.uint16)), [size]
        while rest and math.prod(shape) * rest[0][1] < _JOINT_BINS:
            column, size = rest.pop(0)
            joint *= np.uint16(size)
            joint += column
            shape.append(size)
        table = total_per(joint, weights, math.prod(shape))
        for size in shape:
            totals.append(table.reshape(size, -1).sum(axis=1))
            table = table.reshape(size, -1).sum(axis=0)
    return totals


def distinct_per(bins: Ints, items: Ints, size: int) -> Ints:
    """How many different items fall in each bin."""
    span = int(items.max(initial=0)) + 1
    pairs = cells(bins, items, span, size * span)
    if size * span <= 4 * len(pairs):
        return np.array([np.count_nonzero(row) for row in present(pairs, size * span).reshape(size, span)])
    pairs.sort()
    first = np.ones(len(pairs), bool)
    np.not_equal(pairs[1:], pairs[:-1], out=first[1:])
    starts = np.searchsorted(pairs, (np.arange(size + 1) * span).astype(pairs.dtype))
    counts = np.zeros(size, np.int64)
    for at in np.flatnonzero(np.diff(starts)).tolist():
        counts[at] = np.count_nonzero(first[starts[at] : starts[at + 1]])
    return counts


def present(items: Ints, size: int) -> Flags:
    flags = np.zeros(size, bool)
    for block in _blocks(items):
        flags[items[block].astype(np.intp)] = True
    return flags


def _blocks(rows: Sized) -> Iterator[slice]:
    """numpy widens an index to 64 bits. For a whole column, the page faults of that copy cost more than the work."""
    return (slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK))
