"""Every table, on one MetaData. A change here needs a migration; a test holds the two equal."""

from tensortriage_collector.store.schema.admin import (
    alerts,
    login_links,
    maintainer_fixes,
    project_keys,
    sessions,
    tokens,
    users,
)
from tensortriage_collector.store.schema.base import UtcTime, metadata, project_column, projects, utc_now
from tensortriage_collector.store.schema.events import bodies, facet_sets, facet_values, facts, parts, usage
from tensortriage_collector.store.schema.grouping import (
    group_column,
    group_keys,
    group_words,
    groups,
    history,
    links,
    pastes,
    samples,
    setup_samples,
    wordings,
)

__all__ = [
    "UtcTime",
    "alerts",
    "bodies",
    "facet_sets",
    "facet_values",
    "facts",
    "group_column",
    "group_keys",
    "group_words",
    "groups",
    "history",
    "links",
    "login_links",
    "maintainer_fixes",
    "metadata",
    "parts",
    "pastes",
    "project_column",
    "project_keys",
    "projects",
    "samples",
    "sessions",
    "setup_samples",
    "tokens",
    "usage",
    "users",
    "utc_now",
    "wordings",
]
