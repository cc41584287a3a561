"""What the agent adds to ComfyUI's page, over a stand-in for its server. benchmarks/comfyui_walk.py uses a real one."""

import json
import re
import shutil
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

pytest.importorskip("aiohttp")
sync_api = pytest.importorskip("playwright.sync_api")

from tensortriage.integrations.hosts.comfyui_page.routes import QUESTIONS, is_own_page  # noqa: E402

CUT = {"1": {"class_type": "CheckpointLoader", "inputs": {"ckpt_name": "cut.safetensors"}}}
HEALTHY = {"1": {"class_type": "CheckpointLoader", "inputs": {"ckpt_name": "dreamy.safetensors"}}}
OWN = {"Host": "127.0.0.1:8188", "Origin": "http://127.0.0.1:8188"}
MARKUP = "<img src=x onerror=alert(1)> Use the smaller file."


@contextmanager
def serving(comfy):
    with comfy.start([sys.executable, "main.py", "--serve"]) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.terminate()
            assert "tensortriage: internal error" not in (errors := process.communicate()[1]), errors


def post(port, path, body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        text = body if isinstance(body, str) else json.dumps(body or {})
        connection.request("POST", path, text, {"Origin": f"http://127.0.0.1:{port}"} | headers)
        response = connection.getresponse()
        return response.status, json.load(response)


@pytest.mark.parametrize(
    ("peer", "headers", "is_own"),
    [
        ("127.0.0.1", OWN, True),
        ("::1", {"Host": "[::1]:8188", "Origin": "http://[::1]:8188"}, True),
        ("::ffff:127.0.0.1", {"Host": "localhost:8188", "Origin": "https://localhost:8188"}, True),
        ("192.0.2.7", OWN, False),
        (None, OWN, False),
        ("127.0.0.1", {"Host": OWN["Host"]}, False),
        ("127.0.0.1", OWN | {"Origin": "null"}, False),
        ("127.0.0.1", OWN | {"Origin": "http://["}, False),
        ("127.0.0.1", OWN | {"Origin": "http://127.0.0.1:3000"}, False),
        ("127.0.0.1", OWN | {"X-Forwarded-For": "192.0.2.7"}, False),
        ("127.0.0.1", {"Host": "tunnel.example.com", "Origin": "https://tunnel.example.com"}, False),
    ],
)
def test_only_the_local_users_own_page_is_answered(peer, headers, is_own):
    assert is_own_page(peer, headers) is is_own


def test_usage_needs_its_own_yes_and_an_answer_outlasts_a_restart(comfy, cli, collector, counts):
    cli("install", "comfyui", comfy.folder, "--dsn", collector.dsn)
    place = {"plug_in": "", "address": f"{collector.address}/1"}
    with serving(comfy) as port:
        for question in QUESTIONS:
            assert post(port, f"/tensortriage/{question}", place | {"consent": True}, Origin="null")[0] == 403
        for wrong in ("{", "[]", place | {"consent": "yes"}, place | {"consent": True, "address": "elsewhere/1"}):
            assert post(port, "/tensortriage/consent", wrong)[0] == 400
        assert post(port, "/tensortriage/failure", {"id": "../consent"})[0] == 400
        assert post(port, "/tensortriage/preview", place)[1]["is_example"]
        assert "not set" in cli("consent", "status")
        post(port, "/tensortriage/consent", place | {"consent": True})
        post(port, "/prompt", HEALTHY)
    assert not collector.requests
    with serving(comfy) as port:
        post(port, "/tensortriage/consent", place | {"consent": True, "usage": True})
    comfy.queue(HEALTHY)
    assert counts() == {"load": (1, 0)}
    cli("consent", "off")
    cli("consent", "on")
    comfy.queue(HEALTHY)
    assert counts() == {"load": (1, 0)}


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is absent")
def test_a_failure_its_consent_its_fix_and_the_panel_in_a_browser(comfy, cli, collector):
    cli("install", "comfyui", comfy.folder, "--dsn", collector.dsn)
    collector.default = (200, {}, json.dumps({"fix": MARKUP}).encode())
    (broken := comfy.folder / "custom_nodes" / "faces").mkdir()
    (broken / "__init__.py").write_text("import absent_faces\nNODE_CLASS_MAPPINGS = {'Fixer': object}")
    (broken / "requirements.txt").write_text("absent-faces>=0.3")

    def expect(locator, text):
        sync_api.expect(locator).to_contain_text(text, timeout=60_000)

    with serving(comfy) as port, sync_api.sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{port}/index.html")
        page.wait_for_function("Boolean(window.app)")
        card, panel = page.locator(".tt-card"), page.locator(".tt-panel")

        page.evaluate("graph => api.queuePrompt(graph)", CUT)
        expect(card.locator(".tt-payload"), "event_id")
        shown = json.loads(card.locator(".tt-payload").inner_text())
        assert page.evaluate("app.graph.getNodeById('1').badges[0].text").startswith("checkpoint-corrupt")
        assert (card.get_by_role("checkbox").is_checked(), collector.requests) == (False, [])
        card.get_by_role("button", name="Send this and later reports").click()
        expect(card.locator(".tt-reply"), MARKUP)
        assert collector.events == [shown]

        page.evaluate("app.openTab()")
        panel.get_by_role("button", name="Stop sending").click()
        expect(panel, "are not sent")
        page.evaluate("graph => api.queuePrompt(graph).catch(() => {})", {"1": {"class_type": "Fixer", "inputs": {}}})
        expect(card.locator(".tt-remedy"), re.compile(r"absent-faces>=0\.3.*tensortriage fix \w{8}"))
        expect(panel.locator("section", has=page.get_by_role("heading", name="failed to load")), "faces")
        (comfy.folder / "models" / "loras").mkdir(parents=True)
        (comfy.folder / "models" / "loras" / "style.safetensors").write_text("<!DOCTYPE html><html>Sign in</html>")
        panel.get_by_text("Check the model files").click()
        expect(panel, re.compile(r"problem: 1 of 1.*style\.safetensors"))
        assert (card.locator(".tt-consent").count(), errors) == (0, [])
    assert len(collector.requests) == 1
