"""Opens the server's settings and store for a command, and turns what can go wrong into a plain message."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import click

from tensortriage_collector.errors import Refusal
from tensortriage_collector.settings import Settings, SettingsError, load_settings
from tensortriage_collector.store import Store, StoreError

_ADDRESS_FILE = "address.json"


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (Refusal, SettingsError, StoreError) as error:
        raise click.ClickException(str(error)) from error


@contextmanager
def opened(**overrides: object) -> Iterator[tuple[Settings, Store]]:
    with explained():
        settings = _as_served(load_settings(**overrides))
        with closing(Store(settings)) as store:
            yield settings, store


def remember_address(settings: Settings) -> None:
    """Lets other commands print links and DSNs with the host and port that `serve` was given."""
    with suppress(OSError):  # a server may have nowhere to write
        (settings.data_dir / _ADDRESS_FILE).write_text(json.dumps({"host": settings.host, "port": settings.port}))


def _as_served(settings: Settings) -> Settings:
    if "port" not in settings.model_fields_set:  # `serve` always sets it
        with suppress(OSError, ValueError):
            served = json.loads((settings.data_dir / _ADDRESS_FILE).read_text())
            return settings.model_copy(
                update={name: served[name] for name in served.keys() - settings.model_fields_set}
            )
    return settings
