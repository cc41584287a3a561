"""What only Windows does. `make test-windows` runs these under Wine; elsewhere they are deselected."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hosts import CLI, CRASH, DIAGNOSED, INIT, Hosts, make_python
from tests.support.mock_collector import MockCollector
from tests.support.paths import ROOT

pytestmark = pytest.mark.windows

HANDLED_FAULT = "try: ctypes.string_at(1, 4)\nexcept OSError: pass"
WAITS = "with tensortriage.generating(): print(flush=True); time.sleep(60)"


@pytest.fixture
def hosts(own_folders, tmp_path):
    return Hosts(tmp_path)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    """As ComfyUI's portable build is laid out: an embedded Python with a ._pth file, and a script that pauses."""
    folder, base = tmp_path_factory.mktemp("Comfy portable é"), Path(sys.base_prefix)
    (folder / "python_embeded/Lib/site-packages").mkdir(parents=True)
    for file in (base / "python.exe", *base.glob("*.dll"), *base.glob("Library/bin/*.dll")):
        shutil.copy(file, folder / "python_embeded")
    paths = [base / "Lib", base / "DLLs", ".", "import site"]
    (folder / "python_embeded" / "python{}{}._pth".format(*sys.version_info)).write_text("\n".join(map(str, paths)))
    (folder / "run.bat").write_text('@echo off\ncd /D "%~dp0"\n.\\python_embeded\\python.exe -s main.py\npause\n')
    return folder


def events(hosts):
    return json.loads(hosts.cli("events", "list", "--json").stdout)


@pytest.mark.parametrize(
    ("end", "status", "message"),
    [
        ("read_weights()", 0xC0000005, "access violation"),
        ("os.abort()", 3, "Aborted"),
        ("faulthandler._raise_exception(0xC0000094)", 0xC0000094, "int divide by zero"),
        ("ctypes.windll.kernel32.TerminateProcess(ctypes.c_void_p(-1), 0xC0000409)", 0xC0000409, "Aborted"),
    ],
)
def test_a_crash_is_named_and_keeps_its_status(hosts, end, status, message):
    assert hosts.run(CRASH, end).returncode == status
    assert hosts.only_event()["exceptions"][0]["message"] == message
    assert "CTRL_C" not in hosts.written()


def test_a_crash_behind_a_venvs_launcher(hosts):
    done = hosts.cli("run", make_python(hosts.folder / "env"), hosts.script(CRASH, "read_weights()"))
    assert hosts.only_event()["evidence"]["death"] == {"exit_code": done.returncode}


@pytest.mark.parametrize("status", [-1, 3, 0xC000013A - 2**32])
def test_an_exit_or_ctrl_c_is_no_crash(hosts, status):
    done = hosts.run(CRASH, HANDLED_FAULT, f"ctypes.windll.kernel32.ExitProcess({status})")
    assert (done.returncode, hosts.events()) == (status % 2**32, [])


def test_a_child_that_its_host_ends_is_no_crash(hosts):
    child = hosts.script(CRASH, INIT, HANDLED_FAULT, WAITS)
    hosts.run(
        f"""
        import multiprocessing, subprocess, sys, time
        def work(ready):
            import tensortriage
            with tensortriage.loading(): ready.set(); time.sleep(60)
        if __name__ == "__main__":
            for python in (sys.executable, {str(make_python(hosts.folder / "env"))!r}):
                with subprocess.Popen([python, {str(child)!r}], stdout=subprocess.PIPE) as child:
                    child.stdout.readline(); child.kill()
            worker = multiprocessing.Process(target=work, args=(ready := multiprocessing.Event(),))
            worker.start(); ready.wait(); worker.terminate(); worker.join(); time.sleep(1)
        """
    )
    assert events(hosts) == []


def test_a_handled_fault_is_forgotten_before_the_task_is_ended(hosts):
    forgotten = "while any(map(os.path.getsize, glob.glob('home/running/*/fault.txt'))): time.sleep(0.05)"
    with hosts.start([sys.executable, hosts.script(CRASH, INIT, HANDLED_FAULT, forgotten, WAITS)]) as host:
        host.stdout.readline()
        host.kill()
    assert events(hosts) == []


@pytest.mark.parametrize("program", ["run.bat", "python_embeded/python.exe"])
def test_a_python_with_a_fixed_path(hosts, portable, program):
    (portable / "main.py").write_text(f"import sys; print('tensortriage' in sys.modules); raise {DIAGNOSED}")
    done = hosts.cli("run", portable / program, "-s", portable / "main.py", input="\n")
    assert done.stdout.startswith("True\n")
    assert hosts.only_event()["diagnoses"]
    assert list(portable.rglob("*.pth")) == []


def test_a_crash_before_a_pause_is_one_event(hosts, portable):
    shutil.copy(hosts.script(CRASH, "faulthandler.enable(); read_weights()"), portable / "main.py")
    passing_on = portable / "status.bat"
    pause = "set S=%errorlevel%\nset /p KEY=\nexit %S%"
    passing_on.write_text((portable / "run.bat").read_text().replace("pause", pause))
    with MockCollector() as collector:
        with hosts.start([*CLI, "run", "--dsn", collector.dsn, passing_on], stdin=subprocess.PIPE) as run:
            collector.wait_for(1)
            run.communicate("\n")
        assert (run.returncode, len(collector.events)) == (0xC0000005, 1)
    assert "read_weights" in [frame["function"] for frame in hosts.only_event()["exceptions"][0]["frames"]]


def test_nothing_asks_wmi(hosts):
    hosts.python("import os, platform; platform._wmi_query = lambda *_: os._exit(9)", INIT, f"raise {DIAGNOSED}")
    assert hosts.only_event()["evidence"]["hardware"]["machine"] == "AMD64"


def test_markdown_goes_to_a_file_whatever_the_code_page(hosts):
    hosts.python(INIT, "def 加载模型(): 1 / 0\n加载模型()")
    with open(hosts.folder / "issue.md", "wb") as file:
        assert hosts.cli("events", "show", "--markdown", stdout=file).returncode == 0
    assert "加载模型" in (hosts.folder / "issue.md").read_text(encoding="utf-8")


def test_the_node_pack_works_in_a_portable_python_that_has_nothing(hosts, portable):
    comfy = shutil.copytree(ROOT / "tests/agent/hosts/stand_ins/ComfyUI", portable / "ComfyUI")
    assert hosts.cli("package", "comfyui", "built").returncode == 0
    shutil.move(hosts.folder / "built", comfy / "custom_nodes" / "tensortriage-panel")
    graph = {"1": {"class_type": "CheckpointLoader", "inputs": {"ckpt_name": "cut.safetensors"}}}
    (comfy / "graphs.json").write_text(json.dumps([graph]))
    start = "import os, runpy, sys; sys.path.insert(0, os.getcwd()); runpy.run_path('main.py', run_name='__main__')"
    Hosts(comfy).call([portable / "python_embeded/python.exe", "-s", "-c", start])
    [message] = json.loads((comfy / "messages.json").read_text())
    assert message["tensortriage"]["diagnoses"][0]["id"].startswith("checkpoint-corrupt")
