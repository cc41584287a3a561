"""Copies a whole store: into a backup, which is always a SQLite file, or from one database into another."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Column, Connection, Table, bindparam, func, insert, or_, select, text, update

from tensortriage_collector.errors import Invalid
from tensortriage_collector.settings import Settings, sqlite_url
from tensortriage_collector.store import Store
from tensortriage_collector.store.schema import metadata

_ROWS_AT_ONCE = 2000


def back_up(store: Store, path: Path) -> None:
    """Write the store, as it is at one moment, to a new file. The file appears only once it is whole."""
    if path.exists():
        raise Invalid(f"{path} already exists. Name a new file.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as folder:
        draft = Path(folder) / "draft.db"
        draft.touch(0o600)
        if store.is_sqlite:
            with store.reading() as connection, closing(sqlite3.connect(draft)) as target:
                source: Any = connection.connection.driver_connection
                source.backup(target)
        else:
            with closing(Store(Settings(database_url=sqlite_url(draft)))) as copy, store.reading() as connection:
                copy_store(connection, copy)
        with closing(sqlite3.connect(draft)) as target:
            target.execute("PRAGMA journal_mode = DELETE")  # one file, which can be read from a read-only disk
        os.replace(draft, path)


def copy_store(reader: Connection, target: Store) -> dict[str, int]:
    """Copy what `reader` sees into an empty store, all or nothing. Returns each table's number of rows."""
    with target.writing() as writer:
        if any(writer.execute(select(table).limit(1)).first() for table in metadata.sorted_tables):
            raise Invalid(f"{target.url} already holds data. Copy into a new database, before its first `serve`.")
        return {table.name: _copy_table(reader, writer, table) for table in metadata.sorted_tables}


def _copy_table(reader: Connection, writer: Connection, table: Table) -> int:
    # A row may point at a later row of its own table, so those columns are filled in afterwards.
    own = [key.parent for key in table.foreign_keys if key.column.table is table]
    first = select(*(column for column in table.columns if not any(column is other for other in own)))
    count = 0
    for rows in reader.execute(first.execution_options(yield_per=_ROWS_AT_ONCE)).mappings().partitions():
        writer.execute(insert(table), [dict(row) for row in rows])
        count += len(rows)
    if own:
        keys = [column.label(f"row_{column.name}") for column in table.primary_key]
        pointing = reader.execute(select(*keys, *own).where(or_(*(column.is_not(None) for column in own))))
        if values := [dict(row) for row in pointing.mappings()]:
            matches = (column == bindparam(f"row_{column.name}") for column in table.primary_key)
            writer.execute(update(table).where(*matches), values)
    if (serial := table.autoincrement_column) is not None and (last := _last_id(reader, serial)):
        _set_last_id(writer, serial, last)
    return count


def _last_id(connection: Connection, serial: Column[int]) -> int:
    """The highest id ever given out. That of a deleted project or group must not come back."""
    if connection.dialect.name == "sqlite":
        given = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :n"), {"n": serial.table.name})
    else:
        given = connection.scalar(select(func.pg_sequence_last_value(_sequence(serial))))
    return max(given or 0, connection.scalar(select(func.max(serial))) or 0)


def _set_last_id(connection: Connection, serial: Column[int], last: int) -> None:
    if connection.dialect.name == "sqlite":
        values = {"n": serial.table.name, "last": last}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :n"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:n, :last)"), values)
    else:
        connection.execute(select(func.setval(_sequence(serial), last)))


def _sequence(serial: Column[int]) -> Any:
    return func.pg_get_serial_sequence(serial.table.name, serial.name)
