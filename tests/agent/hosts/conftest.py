"""Copies of the stand-ins. Each has only those of its host's internals that an adapter relies on."""

import json
import secrets
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensortriage.cli import main
from tests.support.hosts import Hosts, make_python

STAND_INS = Path(__file__).with_name("stand_ins")


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    return str(make_python(tmp_path_factory.mktemp("bare")))


@pytest.fixture
def stand_in(own_folders, tmp_path):
    return lambda name: Hosts(shutil.copytree(STAND_INS / name, tmp_path / name))


@pytest.fixture
def cli():
    def call(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return call


@pytest.fixture
def comfy(stand_in, cli, bare_python):
    host = stand_in("ComfyUI")
    cli("install", "comfyui", host.folder)

    def queue(*graphs, launcher=(bare_python,), env=None):
        (host.folder / "graphs.json").write_text(json.dumps(graphs))
        return host.call([*launcher, "main.py"], env=env)

    host.queue = queue
    host.messages = lambda: json.loads((host.folder / "messages.json").read_text())
    host.dialogs = lambda: [it.get("exception_message", it.get("details")) for it in host.messages()]
    host.advice = lambda: [it for message in host.messages() for it in message["tensortriage"]["diagnoses"]]
    return host


@pytest.fixture
def prompt():
    return f"a portrait of {secrets.token_hex()}"


@pytest.fixture
def counts(collector):
    """The usage counts that arrived, as {phase: (succeeded, failed)}."""

    def read():
        rows = [row for kind, report in collector.items if kind == "tensortriage_usage" for row in report["counts"]]
        return {
            phase: tuple(sum(row[end] for row in rows if row["phase"] == phase) for end in ("succeeded", "failed"))
            for phase in {row["phase"] for row in rows}
        }

    return read


@pytest.fixture
def counting(collector):
    return {"TENSORTRIAGE_DSN": collector.dsn, "TENSORTRIAGE_CONSENT": "1", "TENSORTRIAGE_USAGE": "1"}
