"""`tensortriage user`."""

import click

from tensortriage_collector.accounts import logins, users
from tensortriage_collector.accounts.credentials import ROLES, Role
from tensortriage_dashboard.commands.opening import opened


@click.group()
def user() -> None:
    """Manage who can log in to the dashboard."""


@user.command()
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), default="triager", show_default=True)
def create(name: str, role: Role) -> None:
    """Make a user, and print a link that logs them in once."""
    with opened() as (settings, store), store.writing() as connection:
        url = logins.new_link(connection, settings, users.create_user(connection, name, role).id)
    click.echo(url)


@user.command()
@click.argument("name")
def link(name: str) -> None:
    """Print a new login link, as for a forgotten password."""
    with opened() as (settings, store), store.writing() as connection:
        url = logins.new_link(connection, settings, users.user_named(connection, name).id)
    click.echo(url)


@user.command("list")
def list_() -> None:
    """List the users."""
    with opened() as (_, store), store.reading() as connection:
        for found in users.list_users(connection):
            seen = f"last login {found.last_login_at:%Y-%m-%d}" if found.last_login_at else "never logged in"
            click.echo(f"{found.name:<24}  {found.role:<8} {seen}")


@user.command("role")
@click.argument("name")
@click.argument("role", type=click.Choice(ROLES))
def set_role(name: str, role: Role) -> None:
    """Change a user's role."""
    with opened() as (_, store), store.writing() as connection:
        changed = users.set_role(connection, users.user_named(connection, name).id, role)
    click.echo(f"{changed.name} now has the {role} role.")


@user.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a user, and end their sessions and the tokens that they made."""
    with opened() as (_, store), store.writing() as connection:
        found = users.user_named(connection, name)
        users.remove_user(connection, found.id)
    click.echo(f"Removed {found.name}.")
