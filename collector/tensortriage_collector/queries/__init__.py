"""Everything that is read from the store. A page and the JSON API call the same function."""

from tensortriage_collector.counting.cache import at_one_moment
from tensortriage_collector.queries.detail import group_detail
from tensortriage_collector.queries.events import get_event, group_samples, list_events, neighbours
from tensortriage_collector.queries.facets import SIDEBAR_FACETS, facet_counts
from tensortriage_collector.queries.groups import get_group, stats
from tensortriage_collector.queries.listing import list_groups
from tensortriage_collector.queries.overview import holdings, matrix, summary
from tensortriage_collector.queries.spiking import spikes

__all__ = [
    "SIDEBAR_FACETS",
    "at_one_moment",
    "facet_counts",
    "get_event",
    "get_group",
    "group_detail",
    "group_samples",
    "holdings",
    "list_events",
    "list_groups",
    "matrix",
    "neighbours",
    "spikes",
    "stats",
    "summary",
]
