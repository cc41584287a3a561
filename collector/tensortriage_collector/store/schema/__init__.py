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
from tensortriage_collector.store.schema.events import (
    bodies,
    drops,
    facet_sets,
    facet_values,
    facts,
    parts,
    probes,
    usage,
)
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
from tensortriage_collector.store.schema.trails import trails

__all__ = [
    "UtcTime",
    "alerts",
    "bodies",
    "drops",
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
    "probes",
    "project_column",
    "project_keys",
    "projects",
    "samples",
    "sessions",
    "setup_samples",
    "tokens",
    "trails",
    "usage",
    "users",
    "utc_now",
    "wordings",
]
