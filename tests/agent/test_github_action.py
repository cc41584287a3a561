"""The action comments once, keeps that comment true, and lets no issue near a shell."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tensortriage.cli.github_action import MARK, WITHDRAWN, github_action
from tests.support.mock_github import REPOSITORY, TOKEN, MockGitHub
from tests.support.paths import FOUNDING_LOGS, ROOT

OOM, META = ((FOUNDING_LOGS / f"{name}.txt").read_text("utf-8") for name in ("gptq-cuda-oom", "awq-meta-tensor"))
NUMBER = 500


@pytest.fixture
def github(tmp_path):
    (tmp_path / "event.json").write_text(json.dumps({"action": "opened", "issue": {"number": NUMBER}}))
    with MockGitHub() as server:
        server.env = {"GITHUB_API_URL": server.url, "GITHUB_REPOSITORY": REPOSITORY, "GITHUB_TOKEN": TOKEN}
        server.env["GITHUB_EVENT_PATH"] = str(tmp_path / "event.json")
        yield server
        server.shutdown()


def act(github, body, **fields):
    github.add_issue(NUMBER, body, **fields)
    return CliRunner().invoke(github_action, env=github.env, catch_exceptions=False)


def test_it_comments_once_and_then_edits_that_comment(github):
    act(github, "It crashes.")
    assert github.writes == []
    act(github, OOM)
    act(github, f"Any news?\n\n{OOM}")
    assert github.writes == ["POST issues/N/comments"]
    act(github, META)
    [comment] = github.comments
    assert "offloaded" in comment["body"]
    act(github, None)
    assert [it["body"] for it in github.comments] == [MARK + WITHDRAWN]


def test_it_finds_earlier_issues_and_its_own_comment_on_later_pages(github):
    github.add_issue(1, OOM, state="closed", state_reason="completed")
    github.add_issue(2, OOM, pull_request={})
    for number in range(3, 110):
        github.add_issue(number, None)
        github.add_comment(NUMBER, f"{MARK}Not ours.", {"login": "someone", "type": "User"} if number % 2 else None)
    act(github, OOM)
    act(github, OOM)
    assert github.writes == ["POST issues/N/comments"]
    assert "- #1 (closed as completed)\n\n" in github.comments[-1]["body"]


@pytest.mark.parametrize("fields", [{"state": "closed"}, {"locked": True}, {"pull_request": {}}])
def test_it_leaves_alone_what_is_no_open_issue(github, fields):
    assert (act(github, OOM, **fields).exit_code, github.writes) == (0, [])


def test_a_missing_permission_is_named(github):
    github.may_write = False
    result = act(github, OOM)
    assert (result.exit_code, "issues: write" in result.output) == (1, True)


@pytest.mark.posix
def test_the_actions_own_step_answers_an_issue_that_looks_like_shell(github, tmp_path):
    steps = pytest.importorskip("yaml").safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    assert not any("${{" in step["run"] for step in steps)
    assert steps[-1]["env"] == {"GITHUB_TOKEN": "${{ github.token }}", "FIXES": "${{ inputs.fixes }}"}
    (tmp_path / "tensortriage").symlink_to(sys.prefix)  # in place of the first step, which installs from an index
    github.add_issue(NUMBER, f"::error::bait $(touch bait)\n{OOM}", title='"; touch bait; "')
    env = os.environ | github.env | {"RUNNER_TEMP": str(tmp_path), "FIXES": ""}
    printed = subprocess.check_output(["bash", "-ec", steps[-1]["run"]], cwd=tmp_path, env=env, text=True)
    assert (printed, len(github.comments), (tmp_path / "bait").exists()) == ("Commented.\n", 1, False)
