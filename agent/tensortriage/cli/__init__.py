"""The `tensortriage` command. Each subcommand is imported on use, so the base install needs no server package."""

import sys
from importlib import import_module
from typing import Any

import click

from tensortriage_core.version import agent_version

_SERVER = "tensortriage_dashboard.commands"
# name -> (module, summary). The module holds a click command of that name, or else of the module's own.
_COMMANDS = {
    "run": ("tensortriage.cli.run", "Run a program, unedited, under the agent."),
    "install": ("tensortriage.cli.install", "Add the agent to a web UI, such as ComfyUI."),
    "uninstall": ("tensortriage.cli.install", "Remove the agent from a web UI."),
    "package": ("tensortriage.cli.package", "Write a ComfyUI node pack that holds the agent."),
    "diagnose": ("tensortriage.cli.diagnose", "Name the cause of the failures in logs or issue text."),
    "reply": ("tensortriage.cli.reply", "Write the comment that answers a GitHub issue."),
    "check": ("tensortriage.cli.check", "Say what model files are, and whether they would load and fit."),
    "events": ("tensortriage.cli.events", "List, show, send or clear this machine's events."),
    "fix": ("tensortriage.cli.fix", "Mend the install behind a failure, or undo that."),
    "consent": ("tensortriage.cli.consent", "Say whether a host may send its events."),
    "doctor": ("tensortriage.cli.doctor", "Test the hooks, the probes, the hosts' adapters and delivery."),
    "serve": (f"{_SERVER}.serve", "Serve the collector and the dashboard."),
    "project": (f"{_SERVER}.project", "Create and manage the server's projects."),
    "user": (f"{_SERVER}.user", "Create and manage the dashboard's users."),
    "token": (f"{_SERVER}.token", "Create and revoke API tokens."),
    "import": (f"{_SERVER}.import_logs", "Store logs or GitHub issues in a project."),
    "backup": (f"{_SERVER}.backup", "Copy the server's store while it is serving."),
    "move": (f"{_SERVER}.move", "Move a SQLite store into PostgreSQL."),
}


class _LazyGroup(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """A file or a pipe gets UTF-8, whatever the system's code page. A terminal gets what it can show."""
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _ = _COMMANDS[cmd_name]
        try:
            names = vars(import_module(module))
        except ModuleNotFoundError as error:
            if not module.startswith(_SERVER) or (error.name or "").startswith("tensortriage"):
                raise
            raise click.ClickException(
                f"`tensortriage {cmd_name}` needs the server's packages, and {error.name} is missing. "
                'Install them with: pip install "tensortriage[server]"'
            ) from error
        command: click.Command = names.get(cmd_name) or names[module.rpartition(".")[2]]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, on_server in (("Commands", False), ("Server commands", True)):
            rows = [(name, it[1]) for name, it in _COMMANDS.items() if it[0].startswith(_SERVER) == on_server]
            with formatter.section(title):
                formatter.write_dl(rows)


def _version(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given:  # click 7's own option needs setuptools.
        click.echo(f"tensortriage, version {agent_version()}")
        context.exit()


@click.group("tensortriage", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--version", is_flag=True, is_eager=True, expose_value=False, callback=_version, help="Show the version.")
def main() -> None:
    """Find out why a model failed to load or generate, and what to do about it."""
