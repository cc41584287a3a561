"""`tensortriage token`."""

import click

from tensortriage_collector.accounts import tokens
from tensortriage_collector.accounts.credentials import ROLES, Role
from tensortriage_collector.store.checks import MAX_ID
from tensortriage_core.render import plain
from tensortriage_dashboard.commands.opening import opened


@click.group()
def token() -> None:
    """Make, list and revoke API tokens."""


@token.command()
@click.argument("name")
@click.option("--project", "project_id", type=int, metavar="ID", help="Its only project.  [default: all]")
@click.option("--role", type=click.Choice(ROLES), default="triager", show_default=True)
def create(name: str, project_id: int | None, role: Role) -> None:
    """Print a new token. It cannot be shown again."""
    with opened() as (_, store), store.writing() as connection:
        made = tokens.create_token(connection, name, role, project_id)
    click.echo(made.secret)


@token.command("list")
def list_() -> None:
    """List the tokens by id."""
    with opened() as (_, store), store.reading() as connection:
        for found in tokens.list_tokens(connection):
            reach = "all projects" if found.project_id is None else f"project {found.project_id}"
            click.echo(plain(f"{found.id:>4}  {found.hint}...  {found.role:<8} {reach:<13} {found.name}"))


@token.command()
@click.argument("token_id", metavar="ID", type=click.IntRange(1, MAX_ID))
def revoke(token_id: int) -> None:
    """Revoke a token at once."""
    with opened() as (_, store), store.writing() as connection:
        tokens.revoke_token(connection, token_id)
    click.echo(f"Revoked token {token_id}.")
