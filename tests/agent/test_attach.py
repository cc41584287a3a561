"""`run` reaches Pythons that ignore PYTHONPATH, says when it cannot, and follows a host that restarts."""

import subprocess
import sys
import time

import pytest

from tests.support.hosts import CLI, CRASH, DIAGNOSED, make_python

WINDOWS = sys.platform == "win32"
NO_AGENT = "tensortriage: The agent could not attach"
FAILS = f"import sys; print('tensortriage' in sys.modules, flush=True); raise {DIAGNOSED}"


@pytest.fixture
def web_ui(hosts):
    """A folder like text-generation-webui's, whose start script drops PYTHONPATH and finds Python by a variable."""
    folder = hosts.folder / "web ui é模型"
    python = make_python(folder / "installer_files" / "env").relative_to(folder).parent
    script = folder / ("start.bat" if WINDOWS else "start.sh")
    if WINDOWS:
        lines = ["@echo off", "set PYTHONNOUSERSITE=1", "set PYTHONPATH=", 'cd /D "%~dp0"', f"set ENV={python}"]
        lines += ['"%ENV%\\python.exe" server.py']
    else:
        lines = ["#!/bin/sh", "export PYTHONNOUSERSITE=1", "unset PYTHONPATH", 'cd "$(dirname "$0")"']
        lines += [f'PATH="{python}:$PATH"', "python server.py"]
    script.write_text("\n".join(lines) + "\n")
    script.chmod(0o755)
    return script


def planted(hosts):
    return list(hosts.folder.rglob("*.pth"))


def test_a_start_script_that_drops_pythonpath(hosts, web_ui):
    web_ui.with_name("server.py").write_text(FAILS)
    done = hosts.cli("run", web_ui)
    assert (done.stdout, NO_AGENT in done.stderr) == ("True\n", False)
    assert hosts.only_event()["diagnoses"]
    assert planted(hosts) == []


@pytest.mark.posix
@pytest.mark.parametrize("form", ["env -u PYTHONPATH {} {}", "unset PYTHONPATH; '{}' -s {}", 'PYTHONPATH=. "{}" {}'])
def test_a_command_line_that_drops_it(hosts, form):
    line = form.format(make_python(hosts.folder / "env"), hosts.script(FAILS))
    assert hosts.cli("run", "sh", "-c", line).stdout == "True\n"


def test_the_pth_file_is_inert_outside_its_run_and_gone_after_a_kill(hosts, web_ui):
    web_ui.with_name("server.py").write_text("print(flush=True); input()")
    python = next(web_ui.parent.rglob("python.exe" if WINDOWS else "python"))
    asking = [python, hosts.script("import sys; print(sys.path, sorted(sys.modules))")]
    before = hosts.call(asking).stdout
    with hosts.start([*CLI, "run", web_ui], stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        assert len(planted(hosts)) == 1
        assert hosts.call(asking).stdout.partition("]")[0] == before.partition("]")[0]
        assert "tensortriage" not in hosts.call(asking).stdout
        run.kill()
        while planted(hosts):
            time.sleep(0.05)


def test_one_that_a_power_cut_left_goes_with_the_next_run(hosts, web_ui):
    web_ui.with_name("server.py").touch()
    (next(web_ui.parent.rglob("site-packages")) / "tensortriage-run-left.pth").touch()
    hosts.cli("run", web_ui)
    assert planted(hosts) == []


@pytest.mark.parametrize("option", ["-I", "-E", "-S"])
def test_where_it_cannot_attach_it_says_so_and_reads_the_output(hosts, option):
    done = hosts.cli("run", sys.executable, option, hosts.script(FAILS))
    event = hosts.only_event()
    assert (done.returncode, done.stdout, done.stderr.count(NO_AGENT)) == (1, "False\n", 1)
    assert event["diagnoses"][0]["summary"][:30] in done.stderr.partition("Traceback")[2]
    assert not event["evidence"].get("software")


def test_it_says_so_of_a_host_that_ends_well_too(hosts):
    assert NO_AGENT in hosts.cli("run", sys.executable, "-I", "-c", "pass").stderr
    assert hosts.events() == []


def test_words_that_are_read_from_the_output_stay_on_the_machine(hosts, collector):
    script = hosts.script("int(input())")
    hosts.cli("run", "--dsn", collector.dsn, sys.executable, "-I", script, input="zebra crossing\n")
    assert len(collector.events) == 1
    assert "zebra" not in str(collector.events)


def test_the_output_is_diagnosed_while_the_host_waits(hosts, collector):
    script = hosts.script("import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc(); input(); raise")
    with hosts.start([*CLI, "run", "--dsn", collector.dsn, sys.executable, "-I", script], stdin=subprocess.PIPE) as run:
        collector.wait_for(1)
        run.communicate("\n")
    assert hosts.only_event()["exceptions"][0]["type"] == "ZeroDivisionError"


@pytest.mark.posix
def test_also_on_a_terminal(hosts, terminal):
    hosts.cli("run", sys.executable, "-I", hosts.script(FAILS), stdout=terminal.theirs, stderr=terminal.theirs)
    assert NO_AGENT in terminal.text()
    assert hosts.only_event()["diagnoses"]


def test_a_crash_is_read_from_the_output_too(hosts):
    hosts.cli("run", sys.executable, "-I", "-X", "faulthandler", hosts.script(CRASH, "read_weights()"))
    assert "read_weights" in [frame["function"] for frame in hosts.only_event()["exceptions"][0]["frames"]]


def test_what_an_agent_was_told_to_ignore_is_not_read_from_the_output(hosts):
    hosts.run("import tensortriage; tensortriage.init(ignore=ZeroDivisionError); 1 / 0")
    assert hosts.events() == []


RESTARTS = f"""
    import os, sys, time
    quoted = '"{{}}"'.format if sys.platform == "win32" else str
    if len(sys.argv) < 3:
        os.execv(sys.executable, [*map(quoted, (sys.executable, *sys.argv)), "again"])
    time.sleep(1)
    print("restarted", file=sys.stderr)
    raise {DIAGNOSED}
"""


@pytest.mark.parametrize("in_venv", [False, True])
def test_a_host_that_restarts_by_exec_stays_watched(hosts, collector, in_venv):
    python = make_python(hosts.folder / "an env") if in_venv else sys.executable
    done = hosts.cli("run", "--dsn", collector.dsn, python, hosts.script(RESTARTS))
    assert (done.returncode, done.stderr.count("restarted\n")) == (1, 1), done.stderr
    assert hosts.only_event()["mechanism"] == "uncaught"
    assert len(collector.events) == 1
