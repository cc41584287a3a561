"""What each install changed before a group's failure, and what it tried afterwards."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ForeignKeyConstraint,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from tensortriage_collector.store.schema.base import address_column, metadata, project_column

_KNOWS = text("changes IS NOT NULL")

# A row goes with the fact of the install's first event in the group, so expiry and erasure need not know of it.
trails = Table(
    "trails",
    metadata,
    project_column(primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("group_id", Integer, nullable=False),
    Column("install_key", BigInteger, nullable=False),
    address_column(),
    Column("day", Integer, nullable=False),  # since 1970
    Column("changes", Text),  # JSON: [[kind, name, before, after]]; null if the install had never worked
    Column("tries", JSON(none_as_null=True)),  # oldest first: [[report id, whether it worked, by `fix`, changes]]
    UniqueConstraint("group_id", "install_key"),
    Index(None, "project_id", "day", sqlite_where=_KNOWS, postgresql_where=_KNOWS),
    ForeignKeyConstraint(["project_id", "number"], ["facts.project_id", "facts.number"], ondelete="CASCADE"),
)
