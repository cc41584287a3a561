"""The commands of the manual's first steps are run as they stand, and print what the manual shows."""

import json
import os
import re
import shlex
import sys
from contextlib import closing
from subprocess import STDOUT

import pytest

from tests.support.hosts import Hosts
from tests.support.paths import ROOT
from tests.support.server import Server, run

pytestmark = pytest.mark.posix

SHOWN_DSN = "http://KEY@127.0.0.1:8300/1"
# These start no host, so they run in this process, which spares their imports.
IN_PROCESS = re.compile(r"tensortriage (check|events|fix|import|reply) ")


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(f"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def steps(page):
    """Each command, with the output that is shown for it."""
    return [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]]


def assert_shows(shown, printed):
    """`...` stands for any text. Lines may be wrapped differently."""
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...")]
    assert re.fullmatch(".*".join(parts), " ".join(printed.split())), printed


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIP_COMPILE", "0")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)

    def follow(command, shown):
        if IN_PROCESS.match(command):
            assert_shows(shown, run(*shlex.split(command)[1:]).output)
        elif shown:
            assert_shows(shown, Hosts(tmp_path).call(command, shell=True, stderr=STDOUT).stdout)
        else:
            Hosts(tmp_path).call(command, shell=True, check=True)

    return follow


def test_my_model_crashed(follow):
    for step in steps("first-crash.md"):
        follow(*step)


def test_i_write_a_host(follow, tmp_path):
    (tmp_path / "my_ui.py").write_text(blocks("first-host.md", "python")[0])
    for step in steps("first-host.md"):
        follow(*step)


def test_i_maintain_a_host(follow, tmp_path):
    for name in ("examples", "pyproject.toml"):  # This page works in a clone, whose requirements the agent reads.
        (tmp_path / name).symlink_to(ROOT / name)
    reply, serve, fill, crash, crash_again = steps("first-server.md")
    follow(*reply)

    assert serve[0] == "tensortriage serve"
    with closing(Server(os.environ["TENSORTRIAGE_DATA_DIR"]).start()) as server:
        assert_shows(f"{serve[1]}...", server.log.replace(server.key, "KEY").replace(f":{server.port}/", ":8300/"))
        follow(*fill)
        follow(crash[0].replace(SHOWN_DSN, server.dsn), crash[1])

        server.token = run("token", "create", "reader").stdout.strip()
        groups = server.api("groups")["groups"]
        assert len(groups) == 3
        [group] = [group for group in groups if "flash_attn" in group["title"]]
        fix = {"group_id": group["id"], "text": blocks("first-server.md", "text")[0]}
        headers = {"Authorization": f"Bearer {server.token}"}
        assert server.request("POST", "/api/v1/projects/1/fixes", json.dumps(fix), headers).status == 201
        follow(crash_again[0].replace(SHOWN_DSN, server.dsn), crash_again[1])
