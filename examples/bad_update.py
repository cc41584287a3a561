"""Takes four installs through a real bad update and back, so that their group shows a cause and a cure."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import click

# Flask 2.2.2 imports a name that Werkzeug 3 no longer has. Each row is a release, and the installs that run with it.
STEPS = (("2.2.3", "abcd"), ("3.0.6", "ab"), ("3.1.3", "cd"), ("2.3.8", "ab"), ("2.2.3", "cd"))


@click.command(help=__doc__)
@click.argument("dsn")
def main(dsn: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "venv", symlinks=os.name != "nt")
        python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        (folder / "app.py").write_text("import flask\n")
        for release, installs in STEPS:
            pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
            if subprocess.run([*pip, "flask==2.2.2", f"werkzeug=={release}"], capture_output=True).returncode:
                raise click.ClickException("pip could not fetch Flask and Werkzeug, so no group shows a cure.")
            for install in installs:
                run = [
                    sys.executable,
                    "-m",
                    "tensortriage",
                    "run",
                    "--dsn",
                    dsn,
                    "--app",
                    "demo",
                    "--",
                    python,
                    "app.py",
                ]
                variables = os.environ | {"TENSORTRIAGE_HOME": str(folder / install), "TENSORTRIAGE_USAGE": "1"}
                failed = subprocess.run(run, cwd=folder, env=variables, capture_output=True).returncode
                click.echo(f"Install {install} {'fails' if failed else 'works'} with Werkzeug {release}.")


if __name__ == "__main__":
    main()
