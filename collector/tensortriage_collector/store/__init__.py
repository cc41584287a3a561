"""The database: events in, counts out."""

from tensortriage_collector.store.entries import Failed, Outcome, Refused, Stored
from tensortriage_collector.store.errors import StoreError, StoreUnavailable
from tensortriage_collector.store.store import Store

__all__ = ["Failed", "Outcome", "Refused", "Store", "StoreError", "StoreUnavailable", "Stored"]
