"""`tensortriage project`."""

import json

import click

from tensortriage_collector.accounts import project_keys
from tensortriage_collector.settings import Settings
from tensortriage_collector.store.projects import Project, list_projects
from tensortriage_core.render import plain
from tensortriage_dashboard.commands.opening import opened

_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def project() -> None:
    """Make and list the server's projects."""


@project.command()
@click.argument("name")
@_as_json
def create(name: str, as_json: bool) -> None:
    """Make a project, and print its DSN."""
    with opened() as (settings, store), store.writing() as connection:
        made, key = project_keys.create_keyed_project(connection, name)
    facts = _facts(settings, made, key.key)
    click.echo(json.dumps(facts) if as_json else f"Made project {made.id}, {plain(made.name)}.\nDSN: {facts['dsn']}")


@project.command("list")
@_as_json
def list_(as_json: bool) -> None:
    """List the projects, each with its newest DSN."""
    with opened() as (settings, store), store.reading() as connection:
        rows = [
            _facts(settings, found, key.key)
            for found in list_projects(connection)
            for key in project_keys.list_keys(connection, found.id)[:1]
        ]
    if as_json:
        click.echo(json.dumps(rows))
        return
    for row in rows:
        click.echo(plain(f"{row['id']:>4}  {row['name']:<24}  {row['dsn']}"))


def _facts(settings: Settings, found: Project, key: str) -> dict[str, int | str]:
    return {"id": found.id, "name": found.name, "key": key, "dsn": settings.dsn(found.id, key)}
