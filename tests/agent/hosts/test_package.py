"""`tensortriage package comfyui`, and node packs that embed the agent."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tensortriage.supervisor.pack import write_pack
from tensortriage_core.knowledge import tomllib
from tensortriage_core.version import agent_version
from tests.support.mock_collector import MockCollector
from tests.support.paths import ROOT

DSN = "https://key@crashes.example.com/1"
EMBEDS = """
import tensortriage
tensortriage.init({arguments})

class Node:
    RELATIVE_PYTHON_MODULE = "custom_nodes.{name}"
    def run(self, kind):
        if kind == "memory":
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return 1 / 0 if kind == "bug" else [][0]

NODE_CLASS_MAPPINGS = {{"{name}": Node}}
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return write_pack(tmp_path_factory.mktemp("pack"), DSN, {}).folder


def test_the_pack_holds_no_path_of_this_machine(pack):
    paths = [str(it).encode() for it in (ROOT, pack, sys.prefix, Path.home() / ".")]
    files = [it for it in pack.rglob("*") if it.is_file()]
    assert not [file for file in files if file.suffix == ".pyc" or any(it + b"/" in file.read_bytes() for it in paths)]


def test_the_pack_keeps_the_registrys_rules_and_has_all_that_it_imports(pack):
    library = pack / "site-packages"
    for file in pack.rglob("*.py"):
        source = file.read_text("utf-8")
        assert not re.search(r"[ (](?:eval|exec)\(", source), file
        assert not ('"pip"' in source and "import subprocess" in source), file
        for module in re.findall(r"from (tensortriage\S*) import", source):
            path = library.joinpath(*module.split("."))
            assert path.is_dir() or path.with_suffix(".py").exists(), file
    assert tomllib.loads((pack / "pyproject.toml").read_text())["project"]["dependencies"] == []
    assert not {"requirements.txt", "install.py"} & {it.name for it in pack.iterdir()}
    assert "crashes.example.com/1" in (pack / "README.md").read_text()


def test_a_moved_pack_works_in_a_python_that_has_nothing(comfy, cli, pack, collector):
    cli("uninstall", "comfyui", comfy.folder)
    shutil.copytree(pack, comfy.folder / "custom_nodes" / "any name é")
    for name in ("one", "two"):
        (comfy.folder / "custom_nodes" / f"{name}.py").write_text(f"import absent_{name}")
    graph = {"1": {"class_type": "CheckpointLoader", "inputs": {"ckpt_name": "cut.safetensors"}}}
    done = comfy.queue(graph, env={"TENSORTRIAGE_DSN": collector.dsn, "TENSORTRIAGE_CONSENT": "1"})
    assert comfy.advice()[0]["id"].startswith("checkpoint-corrupt")
    assert "Failures tab says what to do" in done.stderr
    assert not re.search(r"tensortriage (fix|events)", done.stderr)  # The pack has no commands.
    assert {it["sdk"]["version"] for it in collector.events} == {agent_version()}


def test_writing_again_keeps_the_options_and_the_owners_files(cli, tmp_path):
    folder = tmp_path / "clone"
    (folder / ".git").mkdir(parents=True)
    for name in ("LICENSE", "README.md"):
        (folder / name).write_text("mine")
    assert "with --repository." in cli("package", "comfyui", folder, "--dsn", DSN, "--publisher", "studio")
    (stale := folder / "site-packages" / "stale.py").touch()
    assert "crashes.example.com" in cli("package", "comfyui", folder, "--repository", 'https://example.com/a"b')
    listing = tomllib.loads((folder / "pyproject.toml").read_text())
    assert listing["tool"]["comfy"]["PublisherId"] == "studio"
    assert listing["project"]["urls"] == {"Repository": 'https://example.com/a"b'}
    assert listing["project"]["license"] == {"file": "LICENSE"}
    assert re.fullmatch(r"\d+\.\d+\.\d+", listing["project"]["version"])
    assert ((folder / "README.md").read_text(), stale.exists()) == ("mine", False)


def test_a_folder_for_other_things_is_refused_untouched(cli, stand_in):
    folder = stand_in("ComfyUI").folder
    before = list(folder.rglob("*"))
    for wrong in (folder, folder / "custom_nodes"):
        assert "Name the pack's own" in cli("package", "comfyui", wrong, status=1)
    assert "Begin with a letter" in cli("package", "comfyui", folder / "new", "--name", "1--a", status=2)
    assert list(folder.rglob("*")) == before
    cli("package", "comfyui", folder / "custom_nodes" / "ComfyUI-tensortriage")
    assert "whole node pack" in cli("install", "comfyui", folder, status=1)


def embed(comfy, name, arguments, more=""):
    (folder := comfy.folder / "custom_nodes" / name).mkdir()
    (folder / "__init__.py").write_text(EMBEDS.format(name=name, arguments=arguments) + more)


def using(name, kind="bug"):
    return {"1": {"class_type": name, "inputs": {"kind": kind}}}


CORE_FAILURE = {"1": {"class_type": "CheckpointLoader", "inputs": {"ckpt_name": "cut.safetensors"}}}


@pytest.mark.parametrize("beside_ours", [True, False])
def test_each_pack_is_sent_only_what_it_owns_under_its_own_consent(comfy, cli, collector, beside_ours):
    with MockCollector() as second, MockCollector() as unasked:
        if not beside_ours:
            cli("uninstall", "comfyui", comfy.folder)
        embed(comfy, "tiles", f"{collector.dsn!r}, release='2.1.0', consent=True, ignore=IndexError")
        embed(comfy, "faces", f"{second.dsn!r}, 'Faces', consent=True", "import absent_faces")
        embed(comfy, "upscale", repr(unasked.dsn))
        graphs = using("tiles"), using("tiles", "memory"), using("tiles", "ignored"), using("upscale"), CORE_FAILURE
        comfy.queue(*graphs, launcher=[sys.executable])
        [ours], [theirs] = collector.events, second.events
        assert not unasked.requests
    assert ours["exception"]["values"][0]["type"] == "ZeroDivisionError"
    assert (ours["tags"]["app"], ours["release"], ours["tags"]["owner"]) == ("tiles", "2.1.0", "tiles")
    assert "comfyui 0.3.64" in json.dumps(ours)
    assert (theirs["tags"]["app"], theirs.get("release")) == ("Faces", None)
    assert "absent_faces" in theirs["exception"]["values"][0]["value"]
    assert ours["user"] != theirs["user"]
    assert sum(it["facets"]["app"] == "ComfyUI" for it in comfy.events()) == 6
    assert "(copy for tiles)" in cli("events", "list")


def test_a_yes_for_the_hosts_destination_is_none_for_a_packs_and_a_packs_filter_is_its_own(comfy, cli, collector):
    with MockCollector() as unasked, MockCollector() as filtered:
        embed(comfy, "tiles", repr(unasked.dsn))
        embed(comfy, "faces", f"{filtered.dsn!r}, consent=True, quiet=True, before_send=lambda event: None")
        env = {"TENSORTRIAGE_DSN": collector.dsn, "TENSORTRIAGE_CONSENT": "1"}
        comfy.queue(using("tiles"), using("faces"), env=env)
        assert (len(collector.events), unasked.requests, filtered.requests) == (2, [], [])
    assert all("tensortriage" in it for it in comfy.messages())


def test_a_pack_can_speak_for_the_whole_host(comfy, collector):
    embed(comfy, "studio", f"{collector.dsn!r}, consent=True, whole_host=True")
    comfy.queue(CORE_FAILURE)
    assert [it["tags"]["app"] for it in collector.events] == ["ComfyUI"]
