"""Scores `broke_after` and `cures` on simulated fleets. Run it as `python -m benchmarks.fleet`."""

import tempfile
from contextlib import closing
from pathlib import Path

import click

from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_collector.store.projects import create_project
from tests.support.fleet import Fleet


@click.command(help=__doc__)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--fleets", default=20, show_default=True)
def main(first_seed: int, fleets: int) -> None:
    scores = []
    for seed in range(first_seed, first_seed + fleets):
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Store(Settings(data_dir=Path(folder), rate_limit=False))) as store,
        ):
            with store.writing() as connection:
                project = create_project(connection, "fleet").id
            scores.append(Fleet(store, project, seed).run())
        click.echo(f"{seed}: {scores[-1]}")
    causes, cures, plain, blamed = (sum(column) for column in zip(*(vars(it).values() for it in scores), strict=True))
    click.echo(f"The true change is first for {causes} of {10 * fleets} regressions, and the true cure for {cures}.")
    click.echo(f"{blamed} of {plain} groups with no planted cause show one.")


if __name__ == "__main__":
    main()
