"""`tensortriage package`."""

import re
from pathlib import Path

import click

from tensortriage.cli.options import dsn_option
from tensortriage.supervisor.drop_in import DropInError
from tensortriage.supervisor.pack import DEFAULT_NAME, NAME_FORM, write_pack
from tensortriage_core.dsn import address_of


@click.command()
@click.argument("host", type=click.Choice(["comfyui"], case_sensitive=False))
@click.argument("folder", type=click.Path(file_okay=False))
@dsn_option("Where events go, once the user has agreed in the page. Without one they stay on the user's machine.")
@click.option("--name", help=f"The pack's id in the Comfy Registry. By default {DEFAULT_NAME}.")
@click.option("--publisher", help="Your publisher id in the Comfy Registry.")
@click.option("--repository", metavar="URL", help="The repository that you publish the pack from.")
def package(host: str, folder: str, dsn: str | None, **listing: str | None) -> None:
    """Write a ComfyUI node pack into FOLDER. It holds the agent, and needs nothing installed.

    Writing into the same folder again updates the pack, and keeps each option that you leave out.
    """
    if listing["name"] and not re.fullmatch(NAME_FORM, listing["name"]):
        raise click.BadParameter(
            "Begin with a letter, and use at most 99 letters, digits and single signs of . _ -", param_hint="--name"
        )
    try:
        pack = write_pack(Path(folder), dsn, {name: it for name, it in listing.items() if it})
    except DropInError as error:
        raise click.ClickException(str(error)) from error
    except OSError as error:
        raise click.ClickException(f"Cannot write {error.filename or folder}: {error.strerror or error}.") from error
    stored = pack.settings()
    click.echo(f"Wrote the pack into {pack.folder}. It works from ComfyUI's custom_nodes folder, after a restart.")
    if stored["dsn"]:
        click.echo(f"Events go to {address_of(stored['dsn'])} once the user has agreed in ComfyUI's page.")
    if missing := [f"--{name}" for name, it in stored["pack"].items() if not it]:
        click.echo(f"To publish it in the Comfy Registry, write it again with {' and '.join(missing)}.")
