"""`tensortriage events`."""

import json
import shutil
import sys
from dataclasses import replace

import click

from tensortriage.cli.options import dsn_option, find_entry
from tensortriage.client import Client
from tensortriage.evidence.local_event import worded_for
from tensortriage.outbox import disk
from tensortriage.outbox.destination import Destination
from tensortriage.outbox.history import Entry, History
from tensortriage.outbox.sender import Sender
from tensortriage.runtime.python import Python
from tensortriage.settings import Settings, settings_from
from tensortriage_core.envelope import event_item
from tensortriage_core.payload import sentry_payload
from tensortriage_core.render import as_markdown, as_text, plain
from tensortriage_core.signature import title_for


@click.group()
@click.pass_context
def events(context: click.Context) -> None:
    """This machine's recent events, sent or not."""
    context.obj = settings = settings_from({})
    # Looking must not send, so a death that is found here only joins its own host's spool.
    Client(Settings(settings.home, quiet=True, model_names=settings.model_names)).capture_deaths()


@events.command("list")
@click.option("--json", "as_json", is_flag=True, help="One array of whole events.")
@click.pass_obj
def list_events(settings: Settings, as_json: bool) -> None:
    """List the events, newest first."""
    entries = list(History(settings.home).newest_first())
    if as_json:
        click.echo(json.dumps([entry.event.to_dict() for entry in entries]))
        return
    for entry in entries:
        event, copy = entry.event, f" (copy for {entry.event.facets.get('app')})" if entry.copy_of else ""
        cause = f"[{event.diagnoses[0].id}] " if event.diagnoses else ""
        times = f"(x{event.count}) " if event.count > 1 else ""
        when = f"{event.time.astimezone():%Y-%m-%d %H:%M}"
        state = "sent" if entry.sent else "not sent"
        click.echo(plain(f"{event.id[:8]}  {when}  {state:8}  {times}{cause}{title_for(event)}{copy}"))
    if dropped := disk.dropped(History(settings.home).folder):
        click.echo(f"{_events(dropped)} from before these had to make room.")
    if not entries:
        click.echo("No events yet. Run a program with `tensortriage run -- COMMAND` to catch its failures.")


@events.command()
@click.argument("event_id", metavar="[ID]", required=False)
@click.option("--json", "form", flag_value="json", help="The event as JSON.")
@click.option("--markdown", "form", flag_value="markdown", help="A report for an issue tracker.")
@click.option("--payload", "form", flag_value="payload", help="Only what would be sent.")
@click.pass_obj
def show(settings: Settings, event_id: str | None, form: str | None) -> None:
    """Show an event, by default the newest, and exactly what is sent for it. The start of an ID is enough."""
    entry = find_entry(settings.home, event_id)
    if form == "json":
        click.echo(json.dumps(entry.event.to_dict(), indent=2))
    elif form == "markdown":
        click.echo(as_markdown(entry.event))
    else:
        if form is None:
            local, width = replace(entry.event, diagnoses=entry.local_diagnoses), shutil.get_terminal_size().columns
            click.echo(as_text(local, color=sys.stdout.isatty(), width=width))
            to = f" to {Destination(settings.home, entry.dsn).address}" if entry.dsn else ""
            click.echo(f"\nExactly this {'was' if entry.sent else 'would be'} sent{to}:")
        click.echo(json.dumps(sentry_payload(entry.event), indent=2))
        for recovery in entry.recoveries if form is None else ():
            click.echo(f"\nOf a later try, exactly this is reported:\n{json.dumps(recovery, indent=2)}")


@events.command()
@click.argument("event_id", metavar="[ID]", required=False)
@dsn_option("Where to send events whose host named no destination. By default TENSORTRIAGE_DSN.")
@click.pass_obj
def send(settings: Settings, event_id: str | None, dsn: str | None) -> None:
    """Send one event, or all that are not sent, each to where its own host pointed."""
    if settings.own_consent is False:
        raise click.ClickException("TENSORTRIAGE_CONSENT forbids sending. Unset it and try again.")
    entries = [find_entry(settings.home, event_id)] if event_id else list(History(settings.home).newest_first())[::-1]
    batches: dict[str | None, list[Entry]] = {}
    if dsn := dsn or settings.dsn:
        Destination(settings.home, dsn).register()  # Its key may be newer than the events'.
    for entry in entries:
        if not entry.sent:
            batches.setdefault(entry.dsn or dsn, []).append(entry)
    problems = [problem for target, batch in batches.items() if (problem := _send(settings, target, batch))]
    if problems:
        raise click.ClickException("\n".join(problems))
    if not batches:
        click.echo("Nothing to send.")


@events.command()
@click.pass_obj
def clear(settings: Settings) -> None:
    """Delete every event on this machine, and whatever is waiting to be sent."""
    history = History(settings.home)
    count = len(list(history.newest_first()))
    for folder in (
        history.folder,
        settings.home / "repeats",
        settings.home / "failures",
        *settings.home.glob("destinations/*/spool"),
    ):
        for name in disk.names(folder):
            disk.delete(folder / name)
    disk.delete(history.folder.with_suffix(".json"))
    click.echo(f"Deleted {_events(count)}.")


def _send(settings: Settings, dsn: str | None, entries: list[Entry]) -> str | None:
    """What went wrong, if anything did."""
    if dsn is None:
        return f"No destination is known for {_events(len(entries))}. Give one with --dsn."
    sender = Sender(settings._replace(dsn=dsn, own_consent=True), _say)
    address, sent, problem = sender.spool.destination.address, 0, "it has asked for a pause"
    for entry in entries:
        if sender.is_down or sender.spool.pause_left_s():
            break
        if (answer := sender.send(event_item(entry.event))).problem:
            problem = answer.problem
        else:
            sender.spool.remove(f"-{entry.event.id}.json")
            sent += 1
    if sent:
        click.echo(f"Sent {_events(sent)} to {address}.")
    return f"Could not send {_events(len(entries) - sent)} to {address}: {problem}." if sent < len(entries) else None


def _events(count: int) -> str:
    return f"{count} event{'' if count == 1 else 's'}"


def _say(text: str, python: Python | None = None) -> None:
    click.echo(worded_for(text, python), err=True)
