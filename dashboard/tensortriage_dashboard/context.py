"""What the views of one app share."""

from dataclasses import dataclass

from flask import current_app

from tensortriage_collector.ingest.pipeline import Ingest
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store

EXTENSION = "tensortriage"


@dataclass(frozen=True, slots=True)
class Services:
    settings: Settings
    store: Store
    ingest: Ingest


def services() -> Services:
    found: Services = current_app.extensions[EXTENSION]
    return found
