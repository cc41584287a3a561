"""Statements that run for every event."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ClauseElement, Connection
from sqlalchemy.dialects import sqlite


class Prepared:
    """Compiled once and run on the driver's cursor, which takes a tenth of the time of `Connection.execute`.

    Nothing is converted on the way: values are integers, text and bytes, and every parameter must be given.
    """

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._sql: dict[str, str] = {}

    def first(self, connection: Connection, parameters: Mapping[str, Any]) -> Any:
        """The first value of the first row, or None."""
        rows = self.all(connection, parameters)
        return rows[0][0] if rows else None

    def all(self, connection: Connection, parameters: Mapping[str, Any]) -> Sequence[Any]:
        cursor = connection.connection.cursor()
        cursor.execute(self._sql_for(connection), parameters)
        return cursor.fetchall()

    def run(self, connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
        cursor = connection.connection.cursor()
        if len(rows) == 1:  # psycopg's `executemany` sets up a pipeline
            cursor.execute(self._sql_for(connection), rows[0])
        elif rows:
            cursor.executemany(self._sql_for(connection), rows)

    def _sql_for(self, connection: Connection) -> str:
        name = connection.dialect.name
        if name not in self._sql:
            dialect = sqlite.dialect(paramstyle="named") if name == "sqlite" else connection.dialect
            self._sql[name] = str(self._statement.compile(dialect=dialect))
        return self._sql[name]
