"""Who may send and who may look, what maintainers wrote, and which alerts went out."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from tensortriage_collector.store.schema.base import UtcTime, metadata, project_column, utc_now
from tensortriage_collector.store.schema.grouping import group_column


def _user_column() -> Column[int]:
    return Column("user_id", ForeignKey("users.id", ondelete="CASCADE"), nullable=False, index=True)


# A key ships inside every copy of a host, so it is no secret and is kept as it is.
project_keys = Table(
    "project_keys",
    metadata,
    Column("id", Integer, primary_key=True),
    project_column(),
    Column("key", Text, nullable=False, unique=True),
    Column("created_at", UtcTime, nullable=False, default=utc_now),
    sqlite_autoincrement=True,
)

users = Table(
    "users",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),
    Column("created_at", UtcTime, nullable=False, default=utc_now),
    Column("last_login_at", UtcTime),
    sqlite_autoincrement=True,
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    _user_column(),
    Column("expires_at", UtcTime, nullable=False),
    Column("may_reset_until", UtcTime),  # after a login link, the old password is not asked for
)

login_links = Table(
    "login_links",
    metadata,
    Column("digest", Text, primary_key=True),
    _user_column(),
    Column("expires_at", UtcTime, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("project_id", ForeignKey("projects.id", ondelete="CASCADE")),  # null for every project
    Column("digest", Text, nullable=False, unique=True),
    Column("hint", Text, nullable=False),
    Column("maker_id", Integer),  # the user with whom it goes; null if it was made on the command line
    Column("created_at", UtcTime, nullable=False, default=utc_now),
    sqlite_autoincrement=True,
)

maintainer_fixes = Table(
    "maintainer_fixes",
    metadata,
    Column("id", Integer, primary_key=True),
    project_column(),
    Column("group_id", ForeignKey("groups.id", ondelete="CASCADE"), unique=True),  # null for a rule
    Column("text", Text, nullable=False),  # Markdown for a group, TOML for a rule
    Column("author", Text, nullable=False),
    Column("updated_at", UtcTime, nullable=False),
    sqlite_autoincrement=True,
)

# The collector that inserts a row sends that alert.
alerts = Table(
    "alerts",
    metadata,
    group_column(primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("claimed_at", UtcTime, primary_key=True),  # the same for all that went out in one message
)
