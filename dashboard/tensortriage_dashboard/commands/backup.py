"""`tensortriage backup`."""

import sqlite3
from pathlib import Path

import click

from tensortriage_collector.store.projects import list_projects
from tensortriage_collector.upkeep.copying import back_up
from tensortriage_dashboard.commands.opening import opened


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the database to a new SQLite FILE, even while it is being served.

    To restore it, run `tensortriage move FILE` with an empty database.
    """
    with opened() as (_, store):
        with store.reading() as connection:
            if not list_projects(connection):
                raise click.ClickException(
                    f"{store.url} holds no project. Set TENSORTRIAGE_DATA_DIR or TENSORTRIAGE_DATABASE_URL "
                    "as the server has them."
                )
        try:
            back_up(store, file)
        except (OSError, sqlite3.Error) as error:
            raise click.ClickException(f"Cannot write {file}: {getattr(error, 'strerror', error)}.") from error
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")
