"""`--fixes`. It stands apart from the other options, so that `run` starts without the catalogue's code."""

from pathlib import Path

import click

from tensortriage.cli.options import Command
from tensortriage.settings import home_folder
from tensortriage_core.fixes import Catalogue, FixError, builtin_catalogue, load_catalogue
from tensortriage_core.render import plain


def fixes_option(command: Command) -> Command:
    help_text = "Use these rules too, in place of fixes/ in the agent's folder."
    return click.option("--fixes", "catalogue", metavar="FOLDER", callback=_catalogue, help=help_text)(command)


def _catalogue(context: click.Context, parameter: click.Parameter, folder: str | None) -> Catalogue:
    own = Path(folder) if folder else home_folder() / "fixes"
    try:
        return load_catalogue(own) + builtin_catalogue() if folder or own.is_dir() else builtin_catalogue()
    except FixError as error:
        raise click.BadParameter(plain(str(error))) from None
