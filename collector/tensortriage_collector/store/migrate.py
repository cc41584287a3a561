"""Brings a database's tables up to this version."""

from sqlalchemy import Connection, exc, inspect, text

from tensortriage_collector.store.database import Database
from tensortriage_collector.store.errors import StoreError
from tensortriage_collector.store.schema import group_words
from tensortriage_collector.store.search.indexing import index_everything
from tensortriage_migrations import HEAD

_ADVISORY_LOCK = 0x74656E736F72  # "tensor"


def migrate(database: Database) -> None:
    """Run the missing migrations in one transaction. Of several processes that start together, one does the work."""
    try:
        with database.reading() as connection:
            if _is_current(connection):
                return
    except exc.DatabaseError as error:
        raise StoreError(f"{database.url} cannot be read as a database: {error.orig}") from error
    with database.writing() as connection:
        if not database.is_sqlite:
            connection.execute(text("SET LOCAL lock_timeout = 0"))
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _ADVISORY_LOCK})
        if not _is_current(connection):
            had_words = inspect(connection).has_table(group_words.name)
            _upgrade(connection)
            if not had_words:
                index_everything(connection)


def _is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table("alembic_version"):
        return False
    revision: str = connection.scalar(text("SELECT version_num FROM alembic_version")) or ""
    if revision and not (len(revision) == len(HEAD) and revision <= HEAD):
        raise StoreError(
            f"This database has schema {revision}, from a newer tensortriage; this one knows up to {HEAD}. "
            "Upgrade tensortriage, or restore a backup from before the upgrade."
        )
    return revision == HEAD


def _upgrade(connection: Connection) -> None:
    # Alembic is slow to import and stays in memory, and most starts do not need it.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "tensortriage_migrations:.")
    command.upgrade(config, HEAD)
