"""Keeps each install's latest fact, and the totals of their values."""

from tensortriage_collector.counting.file import CacheFile
from tensortriage_collector.counting.tables import per_value
from tensortriage_core.facets import FACETS


def add_after(file: CacheFile, number: int) -> None:
    """Take in the facts that follow `number`."""
    _replace(file, f"(FROM facts WHERE number > {number})", f"SELECT install FROM facts WHERE number > {number}")


def replace_removed(file: CacheFile) -> None:
    """An install whose latest fact has gone is described by the one before, if it has one."""
    file.run("CREATE OR REPLACE TEMP TABLE bereft AS SELECT install FROM latest ANTI JOIN facts USING (number)")
    _replace(file, "(FROM facts SEMI JOIN bereft USING (install))", "FROM bereft")


def _replace(file: CacheFile, facts: str, installs: str) -> None:
    file.run(f"""
        CREATE OR REPLACE TEMP TABLE moves AS
            SELECT *, 1 AS sign FROM {facts} WHERE number IN (SELECT max(number) FROM {facts} GROUP BY install)
            UNION ALL SELECT *, -1 FROM latest WHERE install IN ({installs});
        DELETE FROM latest WHERE number IN (SELECT number FROM moves WHERE sign < 0);
        INSERT INTO latest SELECT * EXCLUDE sign FROM moves WHERE sign > 0;
        MERGE INTO latest_values USING ({per_value("moves", list(FACETS), "sum(sign) AS installs")}) AS moved
            USING (facet, code)
            WHEN MATCHED THEN UPDATE SET installs = latest_values.installs + moved.installs
            WHEN NOT MATCHED THEN INSERT;
        DROP TABLE moves
    """)
