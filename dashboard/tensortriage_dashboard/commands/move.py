"""`tensortriage move`."""

from pathlib import Path

import click

from tensortriage_collector.settings import SQLITE_FILE, load_settings, sqlite_url
from tensortriage_collector.upkeep.copying import copy_store
from tensortriage_dashboard.commands.opening import explained, opened


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--to", "url", metavar="URL", help="The empty database. By default, the one that `serve` would use.")
def move(file: Path | None, url: str | None) -> None:
    """Copy a SQLite store into an empty database, such as PostgreSQL.

    FILE is a backup, or by default the store in the data folder. It is kept. It is refused while a server has
    it open, since events that arrive meanwhile would stay behind.
    """
    with explained():
        settings = load_settings(database_url=url)
    if file is None:
        file = settings.data_dir / SQLITE_FILE
        if settings.database_url is None:
            raise click.UsageError("Say where to, with --to URL or TENSORTRIAGE_DATABASE_URL, or name a backup FILE.")
    if not file.is_file() or not file.stat().st_size:
        raise click.ClickException(f"There is no store at {file}. Name its file, or set TENSORTRIAGE_DATA_DIR.")
    with (
        opened(database_url=sqlite_url(file)) as (_, source),
        opened(database_url=url) as (_, target),
        source.reading_alone() as reader,
    ):
        rows = copy_store(reader, target)
    click.echo(f"Copied {rows['facts']:,} events in {rows['groups']:,} groups to {target.url}.")
