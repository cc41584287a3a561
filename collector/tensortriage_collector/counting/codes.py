"""Gives each value of a facet a small number, in order of first appearance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from tensortriage_collector.counting.file import CacheFile
from tensortriage_collector.counting.tables import UNKNOWN, place_of
from tensortriage_collector.store.schema import facet_values
from tensortriage_core.facets import FACETS, normalize


class Codes:
    def __init__(self, file: CacheFile, project_id: int) -> None:
        self._file, self._project_id = file, project_id
        rows = file.run("SELECT number, facet, code FROM codes ORDER BY number")
        self._rows = np.array(rows, np.int64).reshape(-1, 3)
        self._last_code = {place: code for _, place, code in rows}
        self._read_up_to = 0
        self.values: dict[str, dict[int, str | None]] = {name: {UNKNOWN: None} for name in FACETS}

    def read_new(self, record: Connection) -> None:
        newer = facet_values.c.project_id == self._project_id, facet_values.c.number > self._read_up_to
        query = select(*facet_values.c["number", "name", "value"]).where(*newer).order_by(facet_values.c.number)
        found, added = record.execute(query).all(), []
        coded = dict(self._rows[self._rows[:, 0] > self._read_up_to][:, [0, 2]].tolist())
        for number, name, value in found:
            if number not in coded:
                place = place_of(name)
                coded[number] = self._last_code[place] = self._last_code.get(place, UNKNOWN) + 1
                added.append((number, place, coded[number]))
            self.values.get(name, {})[coded[number]] = value
            self._read_up_to = number
        if added:
            self._rows = np.concatenate([self._rows, added])
            self._file.run("INSERT INTO codes FROM added", added=columns(added, "number", "facet", "code"))

    def of_sets(self, packed: Sequence[bytes]) -> dict[str, NDArray[np.int32]]:
        """A column for each facet, from the `members` of facet sets."""
        numbers, facets, codes = self._rows.T
        at = np.searchsorted(numbers, np.frombuffer(b"".join(packed), "<i8"))
        owners = np.repeat(np.arange(len(packed)), [len(members) // 8 for members in packed])
        table = np.zeros((len(FACETS) + 1, len(packed)), np.int32)
        table[facets[at], owners] = codes[at]
        return dict(zip(FACETS, table, strict=False))

    def matching(self, name: str, asked: Sequence[str | None]) -> list[int]:
        """A value matches as it is, as its facet spells it, or else in another case."""
        held = self.values[name]
        named = {spelled for value in asked if value for spelled in (value, normalize(name, value)) if spelled}
        loose = {value.casefold() for value in named.difference(held.values())}
        known = [code for code, value in held.items() if value and (value in named or value.casefold() in loose)]
        return known + [UNKNOWN] * (None in asked)


def columns(rows: Sequence[Sequence[int]], *names: str) -> dict[str, NDArray[np.int64]]:
    """Rows of integers, in the form that DuckDB reads quickest."""
    return dict(zip(names, np.array(rows, np.int64).reshape(-1, len(names)).T.copy(), strict=True))
