"""Groups, the keys that lead to them, and what maintainers did to them."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text

from tensortriage_collector.store.schema.base import UtcTime, address_column, metadata, project_column, utc_now


def group_column(*, primary_key: bool = False, index: bool = False) -> Column[int]:
    """The `group_id` of a row that is deleted with its group."""
    target = ForeignKey("groups.id", ondelete="CASCADE")
    return Column("group_id", target, primary_key=primary_key, index=index, nullable=False)


# A merge moves no rows: a merged group keeps its keys, facts and totals, and points to the group that shows them.
groups = Table(
    "groups",
    metadata,
    Column("id", Integer, primary_key=True),
    project_column(),
    Column("merged_into", Integer),  # the group that a maintainer chose
    Column("root_id", Integer, index=True),  # the end of that chain; null, like `merged_into`, unless merged
    Column("status", Text, nullable=False, default="open"),
    Column("regressed_at", UtcTime),  # null again once a maintainer sets a status
    Column("resolved_at", UtcTime),
    Column("resolved_in", Text),
    Column("assignee", Text),
    Column("events", BigInteger, nullable=False, default=0),  # ever counted, without those of merged groups
    Column("expired_events", BigInteger, nullable=False, default=0),  # the part of `events` whose facts are gone
    Column("first_seen_s", BigInteger, nullable=False),
    Column("last_seen_s", BigInteger, nullable=False),
    Column("first_number", BigInteger, nullable=False),
    Column("last_number", BigInteger, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("created_by", BigInteger),  # an install key, for the hourly quota
    address_column(),
    Column("title", Text, nullable=False),
    Column("package", Text),
    Column("signature_text", Text, nullable=False),
    Index(None, "project_id", "created_at"),
    sqlite_autoincrement=True,
)

group_keys = Table(
    "group_keys",
    metadata,
    project_column(primary_key=True),
    Column("key", Text, primary_key=True),
    group_column(index=True),
    Column("number", BigInteger, nullable=False),  # of the event that brought the key
    Column("signature", JSON(none_as_null=True)),  # on the first of the keys that this event brought
)

# What each event that brought a new first key said. An event with no known key is compared with those of its site.
wordings = Table(
    "wordings",
    metadata,
    group_column(primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    project_column(),
    Column("site", Text, nullable=False),
    Column("line", BigInteger),
    Column("text", Text, nullable=False),
    Column("hides_words", Boolean, nullable=False),
    Column("is_known", Boolean, nullable=False),
    Index(None, "project_id", "site", "hides_words", "number"),
)

# The event that best shows each of a group's causes.
samples = Table(
    "samples",
    metadata,
    group_column(primary_key=True),
    Column("cause", Text, primary_key=True),  # empty for events without a diagnosis
    Column("number", BigInteger, nullable=False),
    Column("merit", Integer, nullable=False),
)

# Events that retention has spared because each shows the group on another card, format or system.
setup_samples = Table(
    "setup_samples",
    metadata,
    group_column(primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("facet_set", BigInteger, nullable=False),
)

# The words that an event or a note added to those of its group. Each database's own full-text index over them,
# `word_index`, is made by the migration alone.
group_words = Table(
    "group_words",
    metadata,
    Column("id", Integer, primary_key=True),
    group_column(index=True),
    Column("install_key", BigInteger),  # null for a note
    Column("words", Text, nullable=False),
    sqlite_autoincrement=True,
)

# What tells a second paste of one log from another user's log of the same failure.
pastes = Table(
    "pastes",
    metadata,
    Column("failure_key", BigInteger, primary_key=True, autoincrement=False),
    Column("event_id", Text, primary_key=True),
    group_column(primary_key=True, index=True),
    Column("traits", JSON, nullable=False),
)

links = Table(
    "links",
    metadata,
    group_column(primary_key=True),
    Column("url", Text, primary_key=True),
    Column("title", Text),
    Column("imported", Boolean, nullable=False),  # a log was read from it; otherwise a maintainer linked it
    Column("time", UtcTime, nullable=False),
)

history = Table(
    "history",
    metadata,
    Column("id", Integer, primary_key=True),
    group_column(index=True),
    Column("time", UtcTime, nullable=False, default=utc_now),
    Column("actor", Text),  # null when the collector did it
    Column("action", Text, nullable=False),
    Column("detail", Text),
    sqlite_autoincrement=True,
)
