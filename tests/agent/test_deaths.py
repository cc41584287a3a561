"""Ends with no exception: at once under `run`, otherwise at the next start."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tensortriage.deaths import oom_killer
from tensortriage.deaths.dead_process import DeadProcess
from tensortriage.deaths.records import is_abandoned
from tests.support.hosts import CLI, INIT

pytestmark = pytest.mark.posix

PRELUDE = """
    import ctypes, glob, os, resource, signal, sys, time
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    def until_saved(name, text=""):
        pattern = f"{os.environ['TENSORTRIAGE_HOME']}/running/{os.getpid()}-*/{name}"
        while not any(text in open(path).read() for path in glob.glob(pattern)): time.sleep(0.02)
    def read_weights(): ctypes.string_at(0)
    def kill(number=signal.SIGKILL): os.kill(os.getpid(), number); time.sleep(30)
"""


@pytest.mark.parametrize(
    ("end", "name", "kind", "function"),
    [
        ("read_weights()", "SIGSEGV", "NativeCrash", "read_weights"),
        ("os.abort()", "SIGABRT", "NativeCrash", "<module>"),
        ("kill(signal.SIGBUS)", "SIGBUS", "NativeCrash", "kill"),
        ("kill()", "SIGKILL", "ProcessKilled", None),
    ],
)
def test_under_run_a_death_is_reported_at_once(hosts, collector, end, name, kind, function):
    done = hosts.run(PRELUDE, f"until_saved('state.json', 'rss'); {end}", flags=["--dsn", collector.dsn])
    event = hosts.only_event()
    assert done.returncode == -signal.Signals[name]
    assert (event["exceptions"][0]["type"], event["evidence"]["death"]) == (kind, {"signal": name})
    assert function is None or function in [frame["function"] for frame in event["exceptions"][0]["frames"]]
    assert "observed" not in str(event["exceptions"])
    assert event["evidence"]["memory"]["timeline"]
    assert "tensortriage" in done.stderr
    assert [sent["event_id"] for sent in collector.events] == [event["id"]]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_the_start_after_a_stop_imports_no_code_that_reads_a_crash(hosts, name):
    hosts.python(PRELUDE, INIT, f"kill(signal.{name})")
    look = """
        records = os.listdir(os.environ["TENSORTRIAGE_HOME"] + "/running")
        print(len(records), "tensortriage_core" in sys.modules)
    """
    assert hosts.python(PRELUDE, INIT, look).stdout == "1 False\n"
    assert hosts.events() == []


def test_otherwise_it_is_reported_once_at_the_next_start(hosts, collector):
    start = f"import tensortriage\ntensortriage.init({collector.dsn!r}, 'ui', sys.argv[-1][-4], consent=True)"
    hosts.python(PRELUDE, start, "with tensortriage.loading('org/Llama-7B-AWQ'): read_weights()")
    assert hosts.events() == []
    assert "An earlier run" in hosts.python(PRELUDE, start).stderr
    assert hosts.python(PRELUDE, start).stderr == ""
    event = hosts.only_event()
    assert event["evidence"]["death"] == {"signal": "SIGSEGV"}
    assert event["facets"].items() >= {"phase": "load", "format": "awq", "release": "1"}.items()
    assert len(collector.events) == 1


def test_a_kill_shows_the_phase_in_which_memory_was_growing_and_blames_no_oom_killer(hosts):
    hosts.python(
        PRELUDE,
        INIT,
        """
        def load_model():
            until_saved("state.json", "rss")
            shards = b"x" * 2**26
            until_saved("growth.txt", "load_model")
            kill()
        load_model()
        """,
    )
    [event] = json.loads(hosts.cli("events", "list", "--json").stdout)
    timeline = event["evidence"]["memory"]["timeline"]
    assert timeline[-1]["rss_mib"] - timeline[0]["rss_mib"] >= 16
    assert event["facets"]["phase"] == "load"
    assert not event["evidence"].get("death", {}).get("oom_killer")


def test_another_hosts_death_goes_only_to_its_own_destination(hosts, collector, init):
    hosts.python(PRELUDE, "import tensortriage; tensortriage.init('http://other@127.0.0.1:9/2', consent=True); kill()")
    init(collector.dsn, consent=True)
    assert hosts.only_event()["mechanism"] == "death"
    assert len(hosts.spooled()) == 1
    assert collector.requests == []


def test_a_death_waits_for_the_host_that_has_its_before_send(hosts, init):
    hosts.python(PRELUDE, "import tensortriage; tensortriage.init(app='ui', before_send=lambda it: it); kill()")
    init(app="other")
    assert hosts.events() == []
    seen = []
    init(app="ui", before_send=seen.append)
    assert [event.mechanism for event in seen] == ["death"]


NO_DEATHS = {
    "exit": "sys.exit(3)",
    "_exit": "os._exit(3)",
    "exec": "os.execl('/bin/sh', 'sh', '-c', 'exit 0')",
    "SIGTERM": "kill(signal.SIGTERM)",
    "SIGHUP": "kill(signal.SIGHUP)",
    "Ctrl-C": "kill(signal.SIGINT)",
    "Ctrl-C with no handler": "signal.signal(signal.SIGINT, signal.SIG_DFL); kill(signal.SIGINT)",
    "a handler that passes the signal on": """
        def stop(number, frame): signal.signal(number, signal.SIG_DFL); signal.raise_signal(number)
        signal.signal(signal.SIGTERM, stop); kill(signal.SIGTERM)
    """,
    "a child whose native code answers SIGTERM with _exit": """
        import multiprocessing
        context = multiprocessing.get_context("fork")
        ready, libc = context.Event(), ctypes.CDLL(None)
        child = context.Process(target=lambda: (libc.signal(signal.SIGTERM, libc._exit), ready.set(), time.sleep(30)))
        child.start(); ready.wait(); child.terminate(); child.join()
    """,
    "a group that its host kills": """
        ready, tell = os.pipe()
        pid = os.fork() or (os.setsid(), os.write(tell, b"."), time.sleep(30))
        os.read(ready, 1); os.killpg(pid, signal.SIGKILL); os.wait()
    """,
    "the host's own faulthandler on SIGTERM": """
        import faulthandler; faulthandler.register(signal.SIGTERM, chain=True); kill(signal.SIGTERM)
    """,
    "children that are stopped on purpose": """
        import multiprocessing, subprocess
        context = multiprocessing.get_context("fork")
        for stop in ("join", "terminate", "kill"):
            child = context.Process(target=time.sleep, args=(0 if stop == "join" else 30,))
            child.start(); time.sleep(0.2); getattr(child, stop)(); child.join()
        subprocess.run(["true"], preexec_fn=os.setsid)
    """,
}


@pytest.mark.parametrize("end", NO_DEATHS.values(), ids=NO_DEATHS)
def test_an_end_that_is_no_crash_leaves_no_event_and_keeps_its_status(hosts, init, end):
    watched, bare = hosts.python(PRELUDE, INIT, end), hosts.python(PRELUDE, end)
    init()
    assert watched.returncode == bare.returncode
    assert hosts.events() == []


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    "handler", ["import faulthandler; faulthandler.register(15)", "libc = ctypes.CDLL(None); libc.signal(15, libc.abs)"]
)
def test_a_handler_that_python_does_not_know_of_still_saves_the_host_and_its_forks(hosts, handler, is_first):
    start = (handler, INIT) if is_first else (INIT, handler)
    end = "os.fork() and os.wait(); signal.raise_signal(15); print('lives', flush=True)"
    assert hosts.python(PRELUDE, *start, end).stdout == "lives\n" * 2


def test_a_containers_first_process_gets_no_handler_that_would_wake_it(hosts):
    caught = "print(int(open('/proc/self/status').read().split('SigCgt:')[1].split()[0], 16) >> 14 & 1)"  # SIGTERM's
    first = "os.getpid = lambda: 1"
    assert hosts.python(PRELUDE, first, INIT, caught).stdout == "0\n"


def test_a_host_that_ends_many_children_does_not_fill_the_home(hosts):
    source = """
        import multiprocessing
        context = multiprocessing.get_context("fork")
        for _ in range(6):
            ready = context.Event()
            child = context.Process(target=lambda: (ready.set(), time.sleep(30)))
            child.start(); ready.wait(); child.terminate(); child.join()
    """
    hosts.python(PRELUDE, INIT, source)
    assert len(list(hosts.home.glob("running/*"))) <= 1


def test_a_living_process_is_not_reported_even_if_it_closed_its_files(hosts, init):
    script = hosts.script(PRELUDE, INIT, "os.closerange(3, 100); print(flush=True); sys.stdin.read()")
    with hosts.start([sys.executable, script], stdin=subprocess.PIPE) as host:
        host.stdout.readline()
        init()
        assert hosts.events() == []


def test_workers_that_are_killed_with_their_parent_are_one_event(hosts, init):
    end = """
        ready, tell = os.pipe()
        os.fork() or (os.write(tell, b"."), time.sleep(30))
        os.read(ready, 1); os.killpg(0, signal.SIGKILL)
    """
    hosts.python(PRELUDE, INIT, end, start_new_session=True)
    while not all(map(is_abandoned, hosts.home.glob("running/*"))):
        time.sleep(0.01)
    init()
    assert hosts.only_event()["mechanism"] == "death"


def test_a_hosts_own_faulthandler_is_kept_and_its_stack_is_used(hosts):
    done = hosts.run(PRELUDE, "read_weights()", env={"PYTHONFAULTHANDLER": "1"})
    assert "Fatal Python error: Segmentation fault" in done.stderr
    assert "read_weights" in [frame["function"] for frame in hosts.only_event()["exceptions"][0]["frames"]]


def test_a_shell_script_that_passes_on_its_childs_status(hosts):
    script = hosts.script(PRELUDE, "kill()")
    done = hosts.cli("run", "--", "sh", "-c", f"{sys.executable} {script}; exit $?")
    assert done.returncode == 137
    assert hosts.only_event()["evidence"]["death"] == {"signal": "SIGKILL"}


def test_a_worker_that_dies_is_reported_while_its_parent_lives(hosts, collector):
    script = hosts.script(PRELUDE, "os.fork() or read_weights(); os.wait(); sys.stdin.read()")
    with hosts.start([*CLI, "run", "--dsn", collector.dsn, sys.executable, script], stdin=subprocess.PIPE) as host:
        collector.wait_for(1)
        host.communicate()
    assert hosts.only_event()["exceptions"][0]["type"] == "NativeCrash"


def test_a_program_that_is_not_python_is_reported_with_its_last_words(hosts):
    line = "ggml.c:1234: GGML_ASSERT(ctx->mem_buffer != NULL) failed"
    done = hosts.cli("run", "--", "sh", "-c", f"ulimit -c 0; echo '{line}' >&2; kill -ABRT $$")
    assert done.returncode == -signal.SIGABRT
    assert "GGML_ASSERT" in hosts.only_event()["native_lines"][0]


def test_a_death_has_neither_the_lines_of_an_earlier_error_nor_our_quotation_of_them(hosts):
    done = hosts.run(
        PRELUDE,
        """
        import time, traceback
        os.write(2, b"llama_model_load: error loading model: unknown model architecture: 'hovercraft'\\n")
        while not os.path.exists(os.environ["TENSORTRIAGE_RUN_FOLDER"] + "/native-lines.json"): time.sleep(0.01)
        try:
            raise ValueError("Failed to load model from file: model.gguf")
        except ValueError:
            traceback.print_exc()
        os.abort()
        """,
    )
    error, death = hosts.events()
    assert "It printed: llama_model_load" in done.stderr
    assert len(error["native_lines"]) == 1
    assert "native_lines" not in death


def test_an_abort_while_python_ends_after_an_error_is_the_same_failure(hosts):
    hosts.run(PRELUDE, "class Context:\n def __del__(self, abort=os.abort): abort()\ncontext = Context()\n1 / 0")
    assert hosts.only_event()["mechanism"] == "uncaught"


@pytest.mark.parametrize(("kills", "age_s", "blamed"), [(4, 1, True), (3, 1, False), (4, 3600, False)])
def test_the_oom_killer_is_blamed_only_when_the_cgroup_has_just_counted_a_kill(tmp_path, kills, age_s, blamed):
    counter = tmp_path / "memory.events"
    counter.write_text(f"oom 9\noom_kill {kills}\noom_group_kill 0\n")
    state = {"timeline": {"time": time.time() - age_s}, "oom_counter": [str(counter), 3]}
    assert bool(DeadProcess(pid=os.getpid(), state=state).to_event().evidence.death.oom_killer) is blamed


@pytest.mark.parametrize(("pid", "age_s", "blamed"), [(77, 2, True), (7, 2, False), (77, 86400, False)])
def test_or_when_the_kernel_log_names_the_process(monkeypatch, pid, age_s, blamed):
    line = "Out of memory: Killed process 77 (python) total-vm:9000kB"
    monkeypatch.setattr(oom_killer, "_kernel_log", lambda: [(time.time() - age_s, line)])
    assert oom_killer.was_oom_killed(pid, time.time(), None) is blamed
