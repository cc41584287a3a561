"""Starts a server, fills it with real crashes and sample logs, and serves it until Ctrl-C."""

import json
import os
import subprocess
import sys
from pathlib import Path

import click

EXAMPLES = Path(__file__).resolve().parent
TENSORTRIAGE = (sys.executable, "-m", "tensortriage")
# Each is a script in crashes/ and its mode. The last two need Linux.
CRASHES = (
    "meta_offload.py",
    "gguf_missing_keys.py",
    "nan_logits.py sample",
    "all_masked.py copy",
    "all_masked.py temperature",
    "quant_key.py renamed",
    *(("oom_load.py", "hard_death.py segv") if sys.platform == "linux" else ()),
)


@click.command(help=__doc__)
@click.option("--port", default=8300, show_default=True)
@click.option("--folder", type=click.Path(path_type=Path), default=".demo", show_default=True, help="For its data.")
def main(port: int, folder: Path) -> None:
    for name in [name for name in os.environ if name.startswith("TENSORTRIAGE_")]:
        del os.environ[name]  # so that the demo never writes to a real store
    os.environ.update(
        TENSORTRIAGE_DATA_DIR=str(folder / "server"),
        TENSORTRIAGE_HOME=str(folder / "agent"),
        TENSORTRIAGE_PORT=str(port),
        TENSORTRIAGE_LOG_LEVEL="warning",
    )
    with subprocess.Popen([*TENSORTRIAGE, "serve"], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any(line.startswith("Dashboard:") for line in server.stdout):
                sys.exit(server.wait())  # It has said why, such as a port that is in use.
            project = json.loads(output_of("project", "list", "--json"))[0]
            fill(project["id"], project["dsn"])
            click.echo(f"\nLog in: {output_of('user', 'link', 'admin')}")
            click.echo(f"Ctrl-C stops the server. Its data is in {folder}.")
            server.wait()
        except KeyboardInterrupt:
            pass
        finally:
            server.terminate()


def fill(project_id: int, dsn: str) -> None:
    click.secho("Importing the sample logs", bold=True)
    logs = sorted(EXAMPLES.glob("logs/*/*.txt"))
    subprocess.run([*TENSORTRIAGE, "import", "--project", str(project_id), *logs], check=True)
    click.secho("\nUpdating a package on four installs, and taking that back", bold=True)
    subprocess.run([sys.executable, EXAMPLES / "bad_update.py", dsn])
    for crash in CRASHES:
        click.secho(f"\nCrashing {crash}", bold=True)
        script, *mode = crash.split()
        host = [sys.executable, EXAMPLES / "crashes" / script, *mode]
        command = [*TENSORTRIAGE, "run", "--dsn", dsn, "--app", "demo", "--release", "1.0.0", "--", *host]
        subprocess.run(command, capture_output=True)
        newest = json.loads(output_of("events", "list", "--json"))[0]
        click.echo(newest["diagnoses"][0]["summary"] if newest["diagnoses"] else newest["signature"]["text"])


def output_of(*arguments: str) -> str:
    return subprocess.run([*TENSORTRIAGE, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


if __name__ == "__main__":
    main()
