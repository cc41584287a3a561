"""Plug-ins that fail to load, and the nodes that are then missing."""

import json
import sys
import textwrap

import pytest

from tests.support.hosts import CLI, DIAGNOSED

NODE = "class Tiler:\n    def run(self): pass\n"
MAPPING = "NODE_CLASS_MAPPINGS = {'Tile Sampler': Tiler}\n"
BROKEN = f"import absent_tiles\n{NODE}{MAPPING}"


def write(host, path, source):
    (host.folder / path).parent.mkdir(parents=True, exist_ok=True)
    (host.folder / path).write_text(textwrap.dedent(source))


def using(name):
    return {"1": {"class_type": name, "inputs": {}}}


def plug_in_of(event):
    return event["evidence"]["software"].get("node_package")


@pytest.mark.parametrize(
    ("path", "source", "kind"),
    [
        ("tiles/__init__.py", BROKEN, "ModuleNotFoundError"),
        ("tiles.py", BROKEN, "ModuleNotFoundError"),
        ("tiles/__init__.py", "def broken(:", "SyntaxError"),
        ("tiles/__init__.py", "async def comfy_entrypoint(): {}['schema']", "KeyError"),
        ("tiles/tiles-main/__init__.py", NODE + MAPPING, "FileNotFoundError"),
    ],
)
def test_a_plug_in_that_fails_to_load_is_one_event_told_after_loading(comfy, path, source, kind):
    write(comfy, f"custom_nodes/{path}", source)
    done = comfy.queue()
    event = comfy.only_event()
    assert (event["exceptions"][-1]["type"], plug_in_of(event), event["facets"]["phase"]) == (kind, "tiles", "import")
    before, after = done.stderr.split("Loading has ended.")
    assert "tensortriage:" not in before
    assert f"The plug-in tiles failed to load: {kind}" in after


def test_what_loads_after_all_and_what_is_no_plug_in_give_no_event(comfy):
    optional = "import logging\ntry: import absent_tiles\nexcept ImportError: logging.warning('Cannot import it.')\n"
    write(comfy, "custom_nodes/tiles/__init__.py", optional + NODE + MAPPING)
    write(comfy, "custom_nodes/.ipynb_checkpoints/notes.txt", "")
    done = comfy.queue(using("Tile Sampler"), {})
    assert "Unable to parse pyproject.toml" in done.stderr
    assert (comfy.events(), comfy.dialogs()) == ([], [""])


def test_sixty_broken_plug_ins_are_sixty_events_and_one_short_summary(comfy):
    for number in range(60):
        source = f"raise {DIAGNOSED}" if number < 20 else f"raise ValueError('setting {number} is wrong')"
        write(comfy, f"custom_nodes/pack{number}/__init__.py", source)
    summary = comfy.queue().stderr.split("Loading has ended.")[1].strip()
    assert sorted(map(plug_in_of, comfy.events())) == sorted(f"pack{number}" for number in range(60))
    assert summary.startswith("tensortriage: 60 plug-ins failed to load.")
    assert "pack0, pack1, pack10 and 17 more: " in summary.splitlines()[1]
    assert (summary.count("tensortriage:"), len(summary.splitlines())) == (1, 11)


@pytest.mark.parametrize("under_run", [False, True])
def test_a_missing_node_names_its_plug_in_and_why_that_failed(comfy, bare_python, under_run):
    write(comfy, "custom_nodes/tiles/__init__.py", "from .parts.nodes import *")
    write(comfy, "custom_nodes/tiles/parts/nodes.py", BROKEN)
    write(comfy, "custom_nodes/borrower/__init__.py", "import nodes\nnodes.NODE_CLASS_MAPPINGS['Tile Sampler']")
    done = comfy.queue(using("Tile Sampler"), launcher=[*[*CLI, "run", "--"] * under_run, bare_python])
    _, failed, missing = comfy.events()
    assert missing["exceptions"][0]["message"] == "Cannot execute because node Tile Sampler does not exist."
    assert missing["evidence"]["missing_node"]["event"] == failed["id"]
    diagnosis = missing["diagnoses"][0]
    assert diagnosis["id"] == "missing-node/plug-in-failed"
    assert "Tile Sampler belongs to the plug-in tiles" in diagnosis["summary"]
    assert "No module named 'absent_tiles'" in diagnosis["because"][0]
    assert "missing-node/plug-in-failed" in done.stderr
    assert (comfy.dialogs(), comfy.advice()[0]["summary"]) == (["Node ID '#1'"], diagnosis["summary"])


@pytest.mark.parametrize(
    ("path", "source", "cause"),
    [
        ("tiles.py", "1 / 0\nNODE_CLASS_MAPPINGS['Tiler'] = make()", "plug-in-failed"),
        ("tiles/__init__.py", "def broken(:\nio.Schema(\n    node_id='Tiler')", "plug-in-failed"),
        ("tiles.disabled/__init__.py", NODE, "disabled"),
        (".disabled/tiles/__init__.py", NODE, "disabled"),
        ("tiles/__init__.py", f"{NODE}NODE_CLASS_MAPPINGS = {{}}", "not-registered"),
    ],
)
def test_a_node_is_found_however_its_plug_in_names_it(comfy, path, source, cause):
    write(comfy, f"custom_nodes/{path}", source)
    comfy.queue({"1": {"inputs": {}, "_meta": {"title": "Tiler"}}})
    event = comfy.events()[-1]
    assert (event["facets"]["cause"], plug_in_of(event)) == (f"missing-node/{cause}", "tiles")


@pytest.mark.parametrize(("node_id", "meta"), [("1", {}), ("1", {"title": "My upscaler"}), ("2:1", {})])
def test_a_node_that_the_page_sends_without_a_type_is_named_by_the_saved_workflow(comfy, node_id, meta):
    write(comfy, "custom_nodes/tiles.disabled/__init__.py", NODE)
    tiler = {"id": 1, "type": "Tiler"}
    workflow = {"nodes": [tiler, {"id": 2, "type": "s"}], "definitions": {"subgraphs": [{"id": "s", "nodes": [tiler]}]}}
    comfy.queue({"prompt": {node_id: {"_meta": meta}}, "extra_data": {"extra_pnginfo": {"workflow": workflow}}})
    [event] = comfy.events()
    assert (event["facets"]["cause"], plug_in_of(event)) == ("missing-node/disabled", "tiles")


def test_a_node_whose_name_cannot_be_told_gets_no_diagnosis(comfy):
    comfy.queue({"1": {"_meta": {}}})
    assert (comfy.dialogs(), comfy.events()) == (["Node ID '#1'"], [])


def test_a_name_that_no_plug_in_has_is_blamed_on_none_and_is_not_kept(comfy, prompt):
    write(comfy, "custom_nodes/tiles/__init__.py", BROKEN)
    comfy.queue(using(prompt.split()[-1]), {"1": {"_meta": {"title": prompt}}}, using("[unclosed"))
    _, *missing = comfy.events()
    assert [(it["facets"]["cause"], plug_in_of(it)) for it in missing] == [("missing-node/not-installed", None)] * 3
    assert prompt.split()[-1] not in comfy.written()


def test_the_summary_offers_fix_where_there_is_a_remedy_and_a_missing_node_leads_to_it(comfy):
    write(comfy, "custom_nodes/tiles/__init__.py", BROKEN)
    write(comfy, "custom_nodes/tiles/requirements.txt", "absent-tiles")
    write(comfy, "custom_nodes/other/__init__.py", "1 / 0")
    done = comfy.queue(using("Tile Sampler"), launcher=[sys.executable])
    failed = comfy.events()[1]["id"][:8]
    assert f"`tensortriage fix ID` can mend {failed}." in done.stderr
    assert comfy.cli("fix", env={"PIP_NO_INDEX": "1"}).stdout.startswith(f"Event {failed}: ModuleNotFoundError")


def test_quiet_prints_no_summary_and_leaves_the_refusal_alone(comfy):
    write(comfy, "custom_nodes/tiles/__init__.py", BROKEN)
    done = comfy.queue(using("Tile Sampler"), env={"TENSORTRIAGE_QUIET": "1"})
    assert (len(comfy.events()), comfy.dialogs()) == (2, ["Node ID '#1'"])
    assert "tensortriage" not in comfy.messages()[0]
    assert "tensortriage:" not in done.stderr


@pytest.mark.parametrize(
    ("name", "script", "command"),
    [
        ("textgen-4.9", "user_data/extensions/{}/script.py", ["server.py", "[]"]),
        (
            "stable-diffusion-webui",
            "extensions/{}/scripts/main.py",
            ["webui.py", "ui", json.dumps({"checkpoint": "a.safetensors", "steps": 20})],
        ),
    ],
)
def test_the_other_web_uis_extensions_share_a_summary_too(stand_in, bare_python, name, script, command):
    host = stand_in(name)
    write(host, script.format("speech"), "from os import absent")
    write(host, script.format("tiles"), f"raise {DIAGNOSED}")
    done = host.call([*CLI, "run", "--", bare_python, *command])
    assert set(map(plug_in_of, host.events())) == {"speech", "tiles"}
    assert "tensortriage: 2 plug-ins failed to load." in done.stderr
    assert "About this error" not in done.stderr


def test_an_updated_plug_in_is_compared_with_the_last_start_at_which_it_loaded(comfy):
    def release(name, version, source):
        write(comfy, f"custom_nodes/{name}/pyproject.toml", f'[project]\nversion = "{version}"')
        write(comfy, f"custom_nodes/{name}/__init__.py", source)

    release("always-broken", "1.0", "1 / 0")
    release("tiles", "1.0", NODE + MAPPING)
    comfy.queue()
    release("always-broken", "1.1", "1 / 0")
    release("tiles", "2.0", f"{NODE}{MAPPING}[].pop()")
    comfy.queue()
    comfy.queue(using("Tile Sampler"))
    *_, never_worked, updated, missing = (it["evidence"]["environment"] for it in comfy.events())
    assert "changes" not in never_worked
    assert updated["changes"] == [{"kind": "plug-in", "name": "tiles", "before": "1.0", "after": "2.0"}]
    assert (missing["changes"], missing["owner"]) == (updated["changes"], "tiles")
