"""`tensortriage consent`."""

import click

from tensortriage.cli.options import dsn_option
from tensortriage.outbox.consent import store_answer
from tensortriage.outbox.destination import Destination, destination_of, known_destinations
from tensortriage.settings import Settings, settings_from

_STORED = {True: "on", False: "off", None: "not set, so off unless the host has asked you"}


@click.command()
@click.argument("action", type=click.Choice(["on", "off", "status"]))
@click.argument("app", required=False)
@dsn_option("The destination, in place of APP.")
def consent(action: str, app: str | None, dsn: str | None) -> None:
    """Say whether the host APP may send its events, or see what you have said.

    Your answer holds for that host's destination alone, and is above what the host says. Without APP it is for
    TENSORTRIAGE_DSN, or else for the hosts that have run here.
    """
    settings = settings_from({})
    destinations = _chosen(settings, app, dsn, everything=action == "status")
    if action == "on" and len(destinations) > 1:
        raise click.ClickException(f"Name one host, or give its --dsn:\n{_listing(destinations)}")
    if not destinations and action != "status":
        raise click.ClickException("No host with a DSN has run here yet. Start it once, or give --dsn.")
    for destination in destinations if action != "status" else ():
        try:
            store_answer(destination, action == "on")
        except OSError as error:
            raise click.ClickException(f"Cannot write to {settings.home}: {error.strerror}.") from error
    click.echo(_listing(destinations) or "No host with a DSN has run here, so consent is off and nothing is sent.")
    if settings.own_consent is not None:
        click.echo(f"TENSORTRIAGE_CONSENT is {_STORED[settings.own_consent]} in this shell, which is above that.")


def _chosen(settings: Settings, app: str | None, dsn: str | None, everything: bool) -> list[Destination]:
    known = known_destinations(settings.home)
    if dsn:
        return [Destination(settings.home, dsn)]
    if app:
        named = [destination for destination in known if app.casefold() in map(str.casefold, destination.apps())]
        if not named:
            others = f" These have:\n{_listing(known)}" if known else " Start it once, or give --dsn."
            raise click.ClickException(f"No host called {app} has run here with a DSN.{others}")
        return named
    if own := destination_of(settings):
        return [own, *(it for it in known if everything and it.address != own.address)]
    return known


def _listing(destinations: list[Destination]) -> str:
    return "\n".join(
        f"{', '.join(it.apps()) or 'unnamed host'} ({it.address}): {_STORED[it.stored_consent()]}"
        for it in destinations
    )
