"""Events, as a narrow fact that is counted and a body that is shown, and usage totals."""

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from tensortriage_collector.store.schema.base import UtcTime, address_column, metadata, project_column
from tensortriage_collector.store.schema.grouping import group_column


def _numbered() -> tuple[Column[int], Column[int]]:
    return project_column(primary_key=True), Column("number", BigInteger, primary_key=True, autoincrement=False)


facet_values = Table(
    "facet_values",
    metadata,
    *_numbered(),
    Column("name", Text, nullable=False),
    Column("value", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),  # orders releases whose names are not versions
    address_column(),  # this and the next: who brought the value, and has it counted against their share
    Column("install_key", BigInteger),
    UniqueConstraint("project_id", "name", "value"),
    sqlite_with_rowid=False,
)

facet_sets = Table(
    "facet_sets",
    metadata,
    *_numbered(),
    Column("members", LargeBinary, nullable=False),  # numbers of facet values: ascending, 64 bits, little-endian
    Column("digest", LargeBinary, nullable=False),
    UniqueConstraint("project_id", "digest"),
    sqlite_with_rowid=False,
)

facts = Table(
    "facts",
    metadata,
    *_numbered(),
    Column("event_id", Text, nullable=False),
    group_column(index=True),
    Column("facet_set", BigInteger, nullable=False),
    Column("install_key", BigInteger, nullable=False),
    Column("time_s", BigInteger, nullable=False),
    Column("received_s", BigInteger, nullable=False),
    Column("count", Integer, nullable=False),
    address_column(),
    UniqueConstraint("event_id", "project_id"),
    sqlite_with_rowid=False,
)

# Stacks and package lists, which many bodies repeat.
parts = Table(
    "parts",
    metadata,
    *_numbered(),
    Column("digest", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("project_id", "digest"),
)

bodies = Table(
    "bodies",
    metadata,
    *_numbered(),
    Column("stack", BigInteger, nullable=False),
    Column("packages", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index(None, "project_id", "stack"),
    Index(None, "project_id", "packages"),
    ForeignKeyConstraint(["project_id", "number"], ["facts.project_id", "facts.number"], ondelete="CASCADE"),
)

usage = Table(
    "usage",
    metadata,
    *_numbered(),
    Column("report_key", BigInteger, nullable=False),
    Column("facet_set", BigInteger, nullable=False),
    Column("install_key", BigInteger, nullable=False),
    Column("received_s", BigInteger, nullable=False),
    Column("succeeded", Integer, nullable=False),
    Column("failed", Integer, nullable=False),
    address_column(),
    Index(None, "report_key"),
    sqlite_with_rowid=False,
)

drops = Table(
    "drops",
    metadata,
    project_column(primary_key=True),
    Column("day", Integer, primary_key=True, autoincrement=False),  # since 1970
    Column("reason", Text, primary_key=True),
    Column("dropped", BigInteger, nullable=False),
)

# Written and emptied again, to learn whether the database takes writes.
probes = Table("probes", metadata, Column("data", LargeBinary, nullable=False))
