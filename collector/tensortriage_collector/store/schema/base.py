"""The one MetaData, its column types, and the projects that every other table hangs from."""

from datetime import datetime, timedelta, timezone

from sqlalchemy import BigInteger, Column, Dialect, ForeignKey, Integer, MetaData, Table, Text, TypeDecorator

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_N_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
        "ck": "%(table_name)s_%(constraint_name)s_ck",
    }
)

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)


class UtcTime(TypeDecorator[datetime]):
    """An aware datetime, kept as Unix milliseconds so that both databases store and compare it alike."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MILLISECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MILLISECOND


def utc_now() -> datetime:
    return datetime.now(timezone.utc)


def project_column(*, primary_key: bool = False) -> Column[int]:
    """The `project_id` of a row that is deleted with its project."""
    return Column("project_id", ForeignKey("projects.id", ondelete="CASCADE"), primary_key=primary_key, nullable=False)


def address_column() -> Column[int]:
    """The `senders.address_key` of a row. Null for a maintainer's logs, and for rows from before it was kept."""
    return Column("address_key", BigInteger)


projects = Table(
    "projects",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("issue_tracker", Text),
    Column("fixes_revision", Integer, nullable=False, default=0),  # rises when a maintainer's fix changes
    Column("created_at", UtcTime, nullable=False, default=utc_now),
    # Facts, usage, facet values, facet sets and parts are numbered from this counter while the project's row is
    # locked. Numbers therefore become visible in order, and a reader can ask for "everything after n".
    Column("last_number", BigInteger, nullable=False, default=0),
    Column("expired_number", BigInteger, nullable=False, default=0),  # up to here, only facts with a body remain
    Column("revision", BigInteger, nullable=False, default=0),  # rises with every change that is not an append
    Column("erasures", BigInteger, nullable=False, default=0),  # rises when rows other than the oldest go
    Column("stored_bytes", BigInteger, nullable=False, default=0),  # of bodies and parts
    Column("complete_from_s", BigInteger),  # no fact or usage line of this time or later has gone to a limit
    sqlite_autoincrement=True,
)
