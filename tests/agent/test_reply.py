"""`tensortriage reply` says what a maintainer would, and nothing of the reporter's making."""

import json
import re

import pytest
from click.testing import CliRunner

from tensortriage.cli import main
from tests.support.paths import FOUNDING_LOGS

OOM = (FOUNDING_LOGS / "gptq-cuda-oom.txt").read_text("utf-8")
START = "Traceback (most recent call last):\n"
FRAME = '  File "/srv/ui/modules/audio.py", line 9, in mix\n    total = join(parts)\n'
OWN = "ValueError: the mixer was given two tracks that never overlap"
WISH = "Could the page show a hint when CUDA out of memory happens?"
STOCK = "IndexError: list index out of range"


def plug_in_bug(folder):
    frame = f'  File "C:\\ComfyUI\\custom_nodes\\{folder}\\nodes.py", line 4, in patch\n'
    return f"{START}{frame}NameError: name 'steps' is not defined"


@pytest.fixture
def reply(tmp_path):
    def run(*bodies, number=None, options=("--json",), repository="acme/ui", encoding="utf-8"):
        issues = [
            {"number": place, "title": "Help", "url": f"https://github.com/{repository}/issues/{place}"}
            | (body if isinstance(body, dict) else {"body": body})
            for place, body in enumerate(bodies, 1)
        ]
        path = tmp_path / "issues.json"
        path.write_text(json.dumps(issues[::-1], ensure_ascii=False), encoding)
        arguments = ["reply", str(path), "--number", str(number or len(bodies)), *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return json.loads(result.output) if "--json" in options else result

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_it_gives_the_cause_the_steps_and_the_earlier_issues(reply, encoding):
    closed = {"body": OOM, "state": "CLOSED", "stateReason": "COMPLETED"}
    answer = reply(
        {"body": OOM, "state": "OPEN"}, "A dark theme, please.", closed, OOM, OOM, number=4, encoding=encoding
    )
    assert (answer["diagnosis"]["id"].partition("/")[0], answer["duplicates"]) == ("gpu-oom", [1, 3])
    assert "**What to do**\n\n1. " in answer["markdown"]
    assert "- #3 (closed as completed)\n- #1 (open)\n" in answer["markdown"]


@pytest.mark.parametrize("body", [None, "", "A dark theme, please.", WISH, START + FRAME + STOCK, "\x00\x00"])
def test_with_nothing_sure_to_say_it_says_nothing(reply, body):
    assert reply(body) == {"markdown": None, "diagnosis": None, "duplicates": []}
    result = reply(body, options=())
    assert (result.exit_code, result.output) == (0, "")


def test_an_error_line_alone_is_a_duplicate_only_if_it_is_specific(reply):
    assert reply(START + FRAME + OWN, OWN)["duplicates"] == [1]
    assert reply(START + FRAME + STOCK, STOCK, STOCK)["duplicates"] == []


@pytest.mark.parametrize(
    ("body", "asked"),
    [
        (START + FRAME, "its last line"),
        (STOCK, "the traceback"),
        (f"{START}{FRAME}RuntimeError: Engine core initialization failed. See root cause above.", "first error"),
    ],
)
def test_of_a_cut_log_it_asks_only_for_what_is_missing(reply, body, asked):
    answer = reply(body, body)
    assert (asked in answer["markdown"], "###" in answer["markdown"], answer["duplicates"]) == (True, False, [])


def test_a_plug_ins_bug_is_sent_to_its_tracker_unless_it_is_there(reply):
    known = plug_in_bug("comfyui-kjnodes")
    assert "https://github.com/kijai/ComfyUI-KJNodes/issues" in reply(known)["markdown"]
    assert "KJNodes/issues" in reply(known.replace("NameError: name 'steps' is not defined", STOCK))["markdown"]
    assert "tracker" not in (reply(known, repository="kijai/ComfyUI-KJNodes")["markdown"] or "")
    unknown = reply(f"From https://github.com/bait/Tiles\n{plug_in_bug('Tiles')}")["markdown"]
    assert ("`Tiles`" in unknown, "bait" in unknown) == (True, False)


@pytest.mark.parametrize(
    "bait",
    ["@bait", "bait#1", "[bait](x)", "![bait](x)", "<img src=bait>", "` @bait `", "www.bait.test", "pip install bait"],
)
def test_text_from_an_issue_stays_text(reply, tmp_path, bait):
    (tmp_path / "fixes").mkdir()
    (tmp_path / "fixes" / "ours.toml").write_text(
        """version = 1
        [[fix]]
        id = "ours/voice"
        message = ["No voice (?P<voice>.+)"]
        summary = "The voice is missing. It is {voice}, or `{voice}`."
        steps = ["Run `ui fetch {voice}`.", "Choose another voice."]"""
    )
    issue = {"title": bait, "body": f"{plug_in_bug(bait).rpartition(chr(10))[0]}\nNameError: No voice {bait}"}
    answer = reply(issue, issue, options=("--json", "--fixes", str(tmp_path / "fixes")))
    assert (answer["diagnosis"]["steps"], answer["duplicates"]) == (["Choose another voice."], [1])
    page = pytest.importorskip("markdown_it").MarkdownIt().render(answer["markdown"])
    assert not re.search(r"<a|<img|www\.|pip install", page)
    assert not re.search(r"@\w|\w#\d", re.sub(r"(?s)<code.*?</code>", "", page))


def test_a_bad_list_or_number_is_named(reply, tmp_path):
    assert "Issue 7 is not among the 1" in reply(OOM, number=7, options=()).output
    assert "`body` is missing" in reply({}, options=()).output
    (tmp_path / "cut.json").write_text('[{"number": 1, "bo')
    result = CliRunner().invoke(main, ["reply", str(tmp_path / "cut.json"), "--number", "1"])
    assert (result.exit_code, "cut off" in result.output) == (1, True)
