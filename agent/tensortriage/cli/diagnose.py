"""`tensortriage diagnose`: name the cause of the failures in logs, offline."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from tensortriage.cli.own_fixes import fixes_option
from tensortriage_core.event import Event
from tensortriage_core.fixes import Catalogue
from tensortriage_core.logs import LogTooLarge, NotText, log_texts, read_log
from tensortriage_core.render import as_text, plain
from tensortriage_core.signature import title_for
from tensortriage_core.signature.groups import group_numbers

_MAX_WIDTH = 100
_NO_FAILURE = (
    "No failure found: there is no traceback, exception line or crash line in this text. "
    "Errors go to standard error, so save both streams, as in `COMMAND > log.txt 2>&1`. "
    "If the program ends without a word, start it with `tensortriage run -- COMMAND`."
)


class _Reading(NamedTuple):
    file: str
    events: Sequence[Event] = ()
    refusal: str | None = None  # why the file could not be read


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each file.")
@click.option("--all", "in_full", is_flag=True, help="Explain every failure in full, not only the primary one.")
@fixes_option
def diagnose(files: Sequence[str], as_json: bool, in_full: bool, catalogue: Catalogue) -> None:
    """Name the cause of the failures in logs or issue text. FILE may be - for standard input.

    Nothing is sent or stored. The exit status is 1 if a file could not be read, and otherwise 0.
    """
    readings = []
    for file in files:
        reading = _read(file, catalogue)
        if as_json:
            click.echo(_as_json(reading))
        else:
            _show(reading, is_one_of_many=len(files) > 1, in_full=in_full)
        readings.append(reading)
    if len(files) > 1 and not as_json:
        _print("\n".join(_group_lines(readings)))
    if any(reading.refusal for reading in readings):
        sys.exit(1)


def _read(file: str, catalogue: Catalogue) -> _Reading:
    if file == "-" and sys.stdin.isatty():
        click.echo("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).", err=True)
    try:
        with click.open_file(file, "rb") as stream:
            return _Reading(file, read_log(log_texts(stream), catalogue=catalogue))
    except OSError as error:
        advice = " Name the logs in it, as in FOLDER/*.log." if Path(file).is_dir() else ""
        return _Reading(file, refusal=f"This file cannot be read: {error.strerror}.{advice}")
    except (LogTooLarge, NotText) as error:
        return _Reading(file, refusal=str(error))


def _as_json(reading: _Reading) -> str:
    error = {} if reading.events else {"error": reading.refusal or _NO_FAILURE}
    return json.dumps({"file": reading.file, "events": [event.to_dict() for event in reading.events], **error})


def _show(reading: _Reading, *, is_one_of_many: bool, in_full: bool) -> None:
    width = min(shutil.get_terminal_size().columns, _MAX_WIDTH)
    if reading.refusal:
        _print(f"{plain(reading.file)}: {reading.refusal}", to_stderr=True)
        return
    if is_one_of_many:
        _print(click.style(f"== {plain(reading.file)}", bold=True))
    if not reading.events:
        _print(click.wrap_text(_NO_FAILURE, width))
    explained = reading.events if in_full else reading.events[:1]
    _print("\n\n".join(as_text(event, color=True, width=width).rstrip() for event in explained))
    if others := reading.events[len(explained) :]:
        _print("\nAlso in this log (--all explains them):")
        _print("\n".join(f"  {plain(title_for(event))}" for event in others))
    if is_one_of_many:
        _print(" ")


def _group_lines(readings: Sequence[_Reading]) -> Iterator[str]:
    """Files by their primary failure, as the collector would group them."""
    failed = [reading for reading in readings if reading.events]
    groups: dict[int, list[_Reading]] = {}
    for reading, number in zip(failed, group_numbers(reading.events[0] for reading in failed), strict=True):
        groups.setdefault(number, []).append(reading)
    if groups:
        yield click.style(f"== Groups: {len(groups)}", bold=True)
    for members in sorted(groups.values(), key=len, reverse=True):
        event = members[0].events[0]
        cause = f"  [{event.diagnoses[0].id}]" if event.diagnoses else ""
        yield f"{len(members):>4}  {plain(title_for(event) + cause)}"
        yield from (f"        {plain(member.file)}" for member in members)


def _print(text: str, *, to_stderr: bool = False) -> None:
    """click drops the colours where the stream is no terminal."""
    if text:
        click.echo(text.rstrip(" "), err=to_stderr, color=False if os.environ.get("NO_COLOR") else None)
