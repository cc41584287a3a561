"""Small hosts end with the same status and standard output with the agent as without it."""

import subprocess
import sys

import pytest

from tests.support.hosts import CLI, INIT

CASES = {
    "waits_for_its_threads": """
import threading, time
threading.Thread(target=time.sleep, args=(0.1,)).start()
while threading.active_count() > 1:
    time.sleep(0.05)
print("done")
""",
    "blocks_sigterm_while_saving": """
import os, signal, subprocess, time
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
subprocess.run(["kill", "-TERM", str(os.getpid())])
time.sleep(0.3)
print("saved", signal.sigwait({signal.SIGTERM}))
""",
    "raises_from_a_signal_handler": """
import logging, signal
logging.getLogger().addHandler(logging.NullHandler())
def on_alarm(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, on_alarm)
met = 0
for attempt in range(15):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.03)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            try:
                raise ConnectionError("backend down")
            except ConnectionError:
                logging.exception("retrying")
        sum(range(100_000))
    except TimeoutError:
        met += 1
print(met)
""",
    "closes_its_descriptors": """
import os, subprocess, time, daemon
if not (pid := os.fork()):
    with daemon.DaemonContext(detach_process=False, working_directory=os.getcwd()):
        files = [open(f"data{n}.bin", "wb", buffering=0) for n in range(6)]
        for file in files:
            file.write(b"WEIGHTS")
        time.sleep(20)
    os._exit(0)
time.sleep(1)
subprocess.run(["kill", "-HUP", str(pid)])
os.waitpid(pid, 0)
print([open(f"data{n}.bin", "rb").read()[:20] for n in range(6)])
""",
    "uses_gevent": """
from gevent import monkey
monkey.patch_all()
import gevent, subprocess
subprocess.run(["true"])
gevent.spawn(gevent.sleep, 0.1)
gevent.wait()
print("done")
""",
    "copies_an_errors_attributes": """
import logging
class ApiError(Exception):
    def __init__(self, code):
        self.code = code
try:
    raise ApiError(400)
except ApiError as error:
    logging.exception("refused")
    print(ApiError(**vars(error)).code)
""",
    "formats_a_traceback": """
import sys, traceback
try:
    1 / 0
except ZeroDivisionError:
    traceback.format_exc()
print(type(sys.stdout.write).__name__)
""",
    "joins_every_thread": """
import logging, threading
logging.basicConfig(level="DEBUG", format="%(threadName)s")
try: 1 / 0
except Exception: logging.exception("failed")
for thread in threading.enumerate():
    if thread is not threading.current_thread():
        thread.join()
print(threading.enumerate()[1:], threading.Thread().name)
""",
    "raises_from_a_handler_that_drops_its_arguments": """
import logging, os, signal, time
logging.getLogger().addHandler(logging.NullHandler())
def on_alarm(number, frame):
    del number, frame
    raise OSError("too slow")
signal.signal(signal.SIGALRM, on_alarm)
met = 0
for attempt in range(100):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002 + attempt / 100_000)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            try: {}[os.urandom(attempt % 2).hex()]
            except KeyError: logging.exception("retrying")
        time.sleep(0.5)  # On a busy machine the signal can come well after the timer has run out.
    except OSError:
        met += 1
print(met)
""",
    "pickles_a_logged_error": """
import copy, logging, pickle, sys
try: raise OSError(2, "gone")
except OSError as error:
    before = sys.getrefcount(error)
    logging.exception("failed")
    print(vars(pickle.loads(pickle.dumps(error))), vars(copy.copy(error)), sys.getrefcount(error) - before)
""",
    "gathers_what_it_prints": """
import contextlib, io, time, traceback
with contextlib.redirect_stderr(io.StringIO()) as gathered:
    try: raise AssertionError("Torch not compiled with CUDA enabled")
    except Exception: traceback.print_exc()
    time.sleep(1)
print(gathered.getvalue().splitlines()[-1])
""",
    "fails_to_import_a_watched_module": """
import os, pathlib, traceback
os.mkdir("tqdm")
pathlib.Path("tqdm/__init__.py").write_text("from . import std")
pathlib.Path("tqdm/std.py").write_text("raise RuntimeError")
try: import tqdm
except RuntimeError as error: print([os.path.basename(it.filename) for it in traceback.extract_tb(error.__traceback__)])
""",
    "inspects_a_watched_module": """
import asyncio.tasks, logging, multiprocessing.pool
print([(type(it.__spec__), type(it.__loader__)) for it in (asyncio.tasks, logging, multiprocessing.pool)])
""",
    "has_a_console_of_its_own": """
import code
class Console(code.InteractiveInterpreter):
    def write(self, text):
        print(text.splitlines()[-1])
Console().runsource("1 / 0")
""",
    "seeds_its_generator": """
import logging, random
random.seed(1)
try: raise AssertionError("Torch not compiled with CUDA enabled")
except Exception: logging.exception("failed")
print(random.random())
""",
    "makes_warnings_errors_and_forks": """
import os, warnings
warnings.simplefilter("error")
if not os.fork():
    os._exit(3)
print(os.wait()[1] >> 8)
""",
    "logs_at_the_end_of_its_stack": """
import logging, sys
logging.getLogger().addHandler(logging.NullHandler())
def descend(depth):
    if depth:
        return descend(depth - 1)
    try: 1 / 0
    except Exception: logging.exception("failed")
    return "returned"
print(descend(sys.getrecursionlimit() - 25))
""",
    "logs_an_error_that_allows_nothing": """
import logging, warnings
warnings.simplefilter("error")
class Odd(Exception):
    __slots__ = ()
    def __eq__(self, other): raise SystemExit(4)
    def __hash__(self): raise SystemExit(5)
    def __setattr__(self, name, value): raise SystemExit(6)
try: raise Odd
except Odd: logging.exception("failed")
print("done")
""",
    "logs_from_greenlets": """
from gevent import monkey
monkey.patch_all()
import gevent, logging, signal
signal.signal(signal.SIGTERM, lambda *_: None)
def serve(name):
    try: raise ValueError(name)
    except ValueError: logging.exception("failed")
    return name
print([job.value for job in gevent.joinall([gevent.spawn(serve, name) for name in "abc"])])
gevent.wait()
""",
}
PACKAGES = {"closes_its_descriptors": "daemon", "uses_gevent": "gevent", "logs_from_greenlets": "gevent"}


def outcome(hosts, source, mode):
    folder = hosts.folder / mode
    folder.mkdir()
    (folder / "host.py").write_text((INIT if mode == "init" else "") + source)
    command = [*[*CLI, "run", "--"] * (mode == "run"), sys.executable, "host.py"]
    options = {"env": hosts.environment(), "stdin": subprocess.DEVNULL, "text": True, "timeout": 60}
    done = subprocess.run(command, cwd=folder, capture_output=True, **options)
    return done.returncode, done.stdout


@pytest.mark.parametrize("start", [["host.py"], ["-m", "host"]], ids=" ".join)
def test_under_run_a_hosts_module_wins_over_the_namesake_that_the_agent_imported(hosts, start):
    for name in ("resource", "json"):
        hosts.script("whose = 'the host'", name=f"{name}.py")
    hosts.script("import json, resource\nprint(json.whose, resource.whose)", name="host.py")
    done = hosts.call([sys.executable, "-I", *CLI[1:], "run", "--", sys.executable, *start])
    assert (done.returncode, done.stdout) == (0, "the host the host\n")


@pytest.mark.parametrize("name", CASES)
def test_the_host_ends_as_it_does_without_the_agent(hosts, name):
    pytest.importorskip(PACKAGES.get(name, "sys"))
    plain, with_init, under_run = (outcome(hosts, CASES[name], mode) for mode in ("plain", "init", "run"))
    assert plain[0] == 0
    assert plain[1]
    assert (with_init, under_run) == (plain, plain)
