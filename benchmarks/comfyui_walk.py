"""Walks the node pack through a real ComfyUI, in Chromium, beside a real `tensortriage serve`.

    python -m benchmarks.comfyui_walk COMFYUI_FOLDER COMFYUI_PYTHON PICTURES_FOLDER

ComfyUI's Python should lack tensortriage. Its folder is left as it is: packs, models and settings go elsewhere.
"""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.server import running_server

PROMPT = f"a portrait of {secrets.token_hex()}"
FIX = "Download it again from our model page, which now lists each file's size."
SETTINGS = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False}
TILES = """
import tensortriage, torch
tensortriage.init(dsn={dsn!r}, app="tiles", release="2.1.0")

class Node:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True
    INPUT_TYPES = classmethod(lambda cls: {{"required": {{"text": ("STRING", {{}})}}}})

class Tiler(Node):
    def run(self, text):
        return {{}}[text]

class Offloader(Node):
    def run(self, text):
        model = torch.nn.ModuleDict({{"blocks": torch.nn.ModuleList(torch.nn.Linear(64, 64) for _ in range(12))}})
        for block in model.blocks[8:]:
            block.to("meta")
        model.to("cpu")

class BlackSampler(Node):
    def run(self, text):
        model = torch.nn.Conv2d(1, 1, 1)
        torch.nn.init.constant_(model.bias, float("nan"))
        with tensortriage.generating(model=model):
            model(torch.ones(1, 1, 2, 2))
        return ()

NODE_CLASS_MAPPINGS = {{"Tiler": Tiler, "Offloader": Offloader, "BlackSampler": BlackSampler}}
"""
CHECKPOINT = {
    "1": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "dreamy.safetensors"}},
    "2": {"class_type": "CLIPTextEncode", "inputs": {"clip": ["1", 1], "text": PROMPT}},
    "3": {"class_type": "PreviewAny", "inputs": {"source": ["2", 0]}},
}
HEALTHY = {
    "8": {"class_type": "EmptyImage", "inputs": {"width": 8, "height": 8, "batch_size": 1, "color": 0}},
    "9": {"class_type": "PreviewImage", "inputs": {"images": ["8", 0]}},
}
# As the page saves it. A workflow in the API's format loses an unknown node when it is opened.
SAVED_WITH_FACES = {
    "version": 0.4,
    "last_node_id": 1,
    "last_link_id": 0,
    "links": [],
    "nodes": [
        {
            "id": 1,
            "type": "FaceFixer",
            "pos": [0, 0],
            "size": [200, 80],
            "flags": {},
            "order": 0,
            "mode": 0,
            "properties": {},
        }
    ],
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def furnish(base, server):
    server.command("package", "comfyui", base / "built", "--dsn", server.dsn)
    shutil.move(base / "built", base / "custom_nodes" / "tensortriage-panel")
    authors = json.loads(server.command("project", "create", "tiles", "--json").stdout)["dsn"]
    write(base / "custom_nodes/tiles/__init__.py", TILES.format(dsn=re.sub(r":\d+/", f":{server.port}/", authors)))
    write(base / "custom_nodes/faces/__init__.py", "import facexlib\nNODE_CLASS_MAPPINGS = {'FaceFixer': object}")
    write(base / "custom_nodes/faces/requirements.txt", "facexlib>=0.3")
    header = json.dumps({"weight": {"dtype": "F16", "shape": [2**20], "data_offsets": [0, 2**21]}}).encode()
    write(base / "models/checkpoints/dreamy.safetensors", len(header).to_bytes(8, "little") + header + bytes(2**20))
    write(base / "user/default/comfy.settings.json", json.dumps(SETTINGS))


@contextmanager
def comfyui(folder, python, base):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--cpu", "--disable-api-nodes", "--port", str(port), "--base-directory", base]
    env = os.environ | {"TENSORTRIAGE_HOME": str(base / "home"), "TENSORTRIAGE_DEBUG": "1"}
    with (base / "log").open("w") as log:
        command = [python, "-s", "main.py", *flags, "--database-url", "sqlite:///:memory:"]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        while "To see the GUI" not in (base / "log").read_text():
            assert process.poll() is None, (base / "log").read_text()
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
    assert "tensortriage: internal error" not in (text := (base / "log").read_text()), text


class Walk:
    def __init__(self, page, server, pictures):
        self.page, self.server, self.pictures = page, server, pictures
        self.card, self.panel = page.locator(".tt-card"), page.locator(".tt-panel")

    def open(self, url):
        self.page.goto(url)
        self.page.wait_for_function(
            "window.app?.extensionManager?.getSidebarTabs().some(it => it.id == 'tensortriage')"
        )
        self.page.wait_for_timeout(3000)
        self.page.keyboard.press("Escape")

    def run(self, graph):
        load = "loadGraphData(graph)" if "nodes" in graph else "loadApiJson(graph, 'walk')"
        self.page.evaluate(f"async graph => {{ await app.{load} }}", graph)
        self.page.wait_for_timeout(1000)
        self.page.evaluate("app.canvas.ds.offset = [40, 120]; app.canvas.ds.scale = 1; app.queuePrompt(0)")

    def run_node(self, kind):
        self.run({"1": {"class_type": kind, "inputs": {"text": PROMPT}}})

    def saw(self, name):
        self.page.wait_for_timeout(500)
        self.page.screenshot(path=self.pictures / f"{name}.png")
        print("ok", name, flush=True)

    def events(self, project=1):
        return self.server.api("stats", project)["events"]

    def consent_and_fix(self):
        self.run(CHECKPOINT)
        expect(self.card).to_contain_text("checkpoint-corrupt")
        expect(self.card.locator(".tt-payload")).to_contain_text("event_id")
        expect(self.card.get_by_role("checkbox")).not_to_be_checked()
        shown = json.loads(self.card.locator(".tt-payload").inner_text())
        assert self.events() == 0
        self.saw("consent")
        self.card.get_by_role("button", name="Send this and later reports").click()
        expect(self.card).to_contain_text("This was reported")
        stored = self.server.api(f"events/{shown['event_id']}")
        assert PROMPT not in json.dumps([shown, stored])
        headers = {"Authorization": f"Bearer {self.server.token}", "Content-Type": "application/json"}
        fix = json.dumps({"text": FIX, "group_id": stored["group_id"]})
        assert self.server.request("POST", "/api/v1/projects/1/fixes", fix, headers).status < 300
        self.run(CHECKPOINT)
        expect(self.card).to_contain_text(FIX)
        self.saw("fix")

    def dialog(self):
        setting = "on => app.extensionManager.setting.set('Comfy.RightSidePanel.ShowErrorsTab', on)"
        self.page.evaluate(setting, False)
        self.run(CHECKPOINT)
        expect(self.page.locator(".comfy-error-report .tt-card")).to_contain_text(FIX)
        self.page.evaluate("() => { window.open = url => { window.opened = url } }")  # Nothing goes to GitHub.
        self.page.get_by_role("button", name="Find Issues").click()
        [query] = parse_qs(urlsplit(self.page.evaluate("window.opened")).query)["q"]
        assert "checkpoint-corrupt" not in query
        assert "tensortriage" not in query
        self.saw("dialog")
        self.page.keyboard.press("Escape")
        self.page.evaluate(setting, True)

    def authors_pack(self):
        assert self.events(project=2) == 0
        self.run_node("Tiler")
        expect(self.card).to_contain_text("failures in the node pack tiles")
        expect(self.card.locator(".tt-payload")).to_contain_text('"release": "2.1.0"')
        self.saw("author")
        self.card.get_by_role("button", name="Send this and later reports").click()
        expect(self.card.get_by_text("This was reported")).to_have_count(2)
        assert self.events(project=2) == 1

    def other_failures(self):
        self.run_node("BlackSampler")
        expect(self.card).to_contain_text("What went wrong in BlackSampler")
        self.saw("silent")
        self.run({"8": HEALTHY["8"]})  # It has no output, so ComfyUI refuses it.
        expect(self.card).to_have_count(0)
        self.run(SAVED_WITH_FACES)
        expect(self.card).to_contain_text("missing-node/plug-in-failed")
        self.saw("missing")
        self.run(CHECKPOINT | {"1": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "gone.ckpt"}}})
        expect(self.card).to_contain_text("gone.ckpt")
        self.saw("unlisted")
        self.run_node("Offloader")
        self.card.get_by_text("Layers and memory").click()
        self.card.locator("svg").scroll_into_view_if_needed()
        self.saw("layers")
        self.card.get_by_role("button", name="Copy report").click()
        assert "meta tensor" in self.page.evaluate("navigator.clipboard.readText()")
        self.card.get_by_role("button", name="Close").click()

    def side_panel(self):
        self.page.locator(".tensortriage-tab-button").click()
        expect(self.panel).to_contain_text("Node packs that failed to load")
        self.saw("panel")
        self.panel.locator("section", has_text="failed to load").last.locator("summary").first.click()
        expect(self.panel.locator(".tt-remedy")).to_contain_text("facexlib")
        self.panel.locator(".tt-remedy").scroll_into_view_if_needed()
        self.saw("remedy")
        self.panel.get_by_role("button", name="Stop sending").first.click()
        expect(self.panel).to_contain_text("ComfyUI's failures are not sent")
        before = self.events()
        self.run(CHECKPOINT)
        expect(self.card).to_contain_text("checkpoint-corrupt")
        self.saw("withdrawn")
        assert (self.events(), self.card.locator(".tt-consent").count()) == (before, 0)

    def after_an_update(self):
        if not self.panel.count():
            self.page.locator(".tensortriage-tab-button").click()
        self.panel.get_by_text("What has changed").click()
        expect(self.panel).to_contain_text("faces removed")
        expect(self.panel).to_contain_text("ComfyUI's failures are not sent")
        self.panel.get_by_text("Check the model files").click()
        expect(self.panel).to_contain_text("Models with a problem: 1 of 1")
        self.saw("changes")


def main(folder, python, pictures):
    pictures.mkdir(parents=True, exist_ok=True)
    expect.set_options(timeout=60_000)
    with tempfile.TemporaryDirectory() as temporary, running_server(Path(temporary, "server")) as server:
        base = Path(temporary, "comfy")
        (base / "custom_nodes").mkdir(parents=True)
        furnish(base, server)
        with sync_playwright() as playwright:
            flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            clipboard = ["clipboard-read", "clipboard-write"]
            page = browser.new_page(viewport={"width": 1360, "height": 1000}, permissions=clipboard)
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: print("page error:", error))
            walk = Walk(page, server, pictures)
            try:
                with comfyui(folder, python, base) as url:
                    walk.open(url)
                    walk.run(HEALTHY)
                    for step in (walk.consent_and_fix, walk.dialog, walk.authors_pack, walk.other_failures):
                        step()
                    walk.side_panel()
                shutil.rmtree(base / "custom_nodes/faces")
                with comfyui(folder, python, base) as url:
                    walk.open(url)
                    walk.after_an_update()
            finally:
                page.screenshot(path=pictures / "last.png")
                shutil.copy(base / "log", pictures / "comfyui.log")
                write(pictures / "server.log", server.log)


if __name__ == "__main__":
    main(Path(sys.argv[1]), os.path.abspath(sys.argv[2]), Path(sys.argv[3]))
