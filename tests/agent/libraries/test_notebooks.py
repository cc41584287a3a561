"""Cells that fail in a real Jupyter kernel."""

import json
import secrets
import sys

import pytest

from tests.support.hosts import CLI, DIAGNOSED

pytestmark = pytest.mark.torch  # for the dev extra


@pytest.fixture
def kernel(hosts):
    """Starts a kernel, and gives a function that runs a cell and returns its outputs as (kind, text)."""
    from jupyter_client import KernelManager
    from jupyter_client.kernelspec import KernelSpec

    manager = KernelManager()

    def start(*launcher):
        command = [*launcher, sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        manager._kernel_spec = KernelSpec(argv=command)
        manager.start_kernel(env=hosts.environment({"IPYTHONDIR": str(hosts.folder)}), cwd=hosts.folder)
        start.client = client = manager.client()
        client.wait_for_ready(120)

        def run(cell, typed=()):
            outputs, lines = [], iter(typed)
            client.execute_interactive(
                cell,
                timeout=120,
                stop_on_error=False,
                allow_stdin=True,
                output_hook=outputs.append,
                stdin_hook=lambda _: client.input(next(lines)),
            )
            shown = [it for it in outputs if it["msg_type"] in ("error", "stream")]
            return [(it["msg_type"], it["content"].get("text") or it["content"]["ename"]) for it in shown]

        return run

    yield start
    start.client.stop_channels()
    manager.shutdown_kernel()


def test_a_failed_cell_is_an_event_with_its_diagnosis_under_the_traceback(kernel, hosts):
    run, prompt = kernel(), secrets.token_hex()
    assert run("%load_ext tensortriage") == []
    error, (_, diagnosis) = run(f"def load(prompt):\n    raise {DIAGNOSED}\nload('{prompt}')")
    assert error == ("error", "AssertionError")
    assert diagnosis.lstrip().startswith("tensortriage: torch-without-cuda")
    assert prompt in "".join(text for _, text in run("%debug", ["p prompt", "quit"]))
    for harmless in ("%tb", "%no_such_magic", "raise KeyboardInterrupt", "raise SystemExit", "1 + 1"):
        assert "tensortriage" not in str(run(harmless))
    event = hosts.only_event()
    assert event["exceptions"][0]["frames"][-1] == {"path": "<cell>", "function": "load", "line": 2}
    assert prompt not in json.dumps(event)
    run(f"print('{prompt}'")
    assert hosts.events()[-1]["exceptions"][0]["type"].endswith("Error")
    assert len(hosts.events()) == 2
    assert prompt not in json.dumps(hosts.events())


def test_under_run_a_notebook_needs_no_edit(kernel, hosts):
    run = kernel(*CLI, "run", "--")
    assert "torch-without-cuda" in run(f"import asyncio\nawait asyncio.sleep(0)\nraise {DIAGNOSED}")[1][1]
    assert len(hosts.events()) == 1
