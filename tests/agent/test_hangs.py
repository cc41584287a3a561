"""A block that stands still is one event, and one that is slow, paused or asleep is none."""

import json
import signal
import sys
import time

import pytest

from tests.support.hosts import INIT

LIMIT = {"TENSORTRIAGE_HANG_S": "1"}
UNTIL_REPORTED = """
    import glob, os, queue, threading, time
    def is_reported(): return glob.glob(os.environ["TENSORTRIAGE_HOME"] + "/events/*.json")
    def when_reported(release):
        def wait():
            while not is_reported(): time.sleep(0.1)
            time.sleep(1.5)
            release()
        threading.Thread(target=wait).start()
"""


@pytest.mark.torch  # which brings filelock
def test_a_wait_for_a_lock_file_is_one_event_and_the_host_goes_on(hosts):
    done = hosts.python(
        INIT,
        UNTIL_REPORTED,
        """
        import filelock
        held = filelock.FileLock("zebra.lock", thread_local=False)
        holder = threading.Thread(target=held.acquire)
        holder.start(), holder.join()
        when_reported(held.release)
        with tensortriage.loading(), filelock.FileLock("zebra.lock"):
            print("loaded")
        """,
        env=LIMIT,
    )
    event = hosts.only_event()
    assert (done.returncode, done.stdout, event["diagnoses"][0]["id"]) == (0, "loaded\n", "hang/lock-file")
    assert event["exceptions"][0]["message"] == "A load made no progress."
    assert any("in wait" in frame for thread in event["evidence"]["hang"]["threads"] for frame in thread["frames"])
    assert "zebra.lock" in done.stderr
    assert "zebra" not in json.dumps(event)
    assert str(hosts.folder) not in json.dumps(event)


def test_blocks_within_blocks_and_contexts_that_wait_on_a_queue_are_one_event(hosts):
    hosts.python(
        INIT,
        UNTIL_REPORTED,
        """
        import contextlib
        @contextlib.contextmanager
        def request():
            with tensortriage.generating():
                yield
        when_reported(lambda: words.put("done"))
        words = queue.Queue()
        with request(), request():
            words.get()
        """,
        env=LIMIT,
    )
    assert hosts.only_event()["diagnoses"][0]["id"] == "hang/queue"


def test_slow_and_idle_hosts_are_no_hangs(hosts):
    bodies = [
        "time.sleep(3)",
        "with tensortriage.generating():\n    for step in range(30): time.sleep(0.1)",
        "file = open(__import__('sys').executable, 'rb', buffering=0)\n"
        "with tensortriage.loading(): \n    for _ in 'x' * 30: file.read(1), time.sleep(0.1)",
        "with tensortriage.loading():\n    parts = []\n    while len(parts) < 30: parts.append(time.sleep(0.1))",
        "@tensortriage.generating()\ndef stream(): yield 1\npaused = stream(); next(paused); time.sleep(3)",
        "def stream():\n    with tensortriage.generating(): yield 1\npaused = stream(); next(paused); time.sleep(3)",
    ]
    running = [hosts.start([sys.executable, hosts.script(INIT, "import time", body)], env=LIMIT) for body in bodies]
    assert [host.communicate()[1] for host in running] == [""] * len(bodies)
    assert hosts.events() == []


@pytest.mark.posix
def test_time_in_which_the_process_did_not_run_does_not_count(hosts):
    script = hosts.script(INIT, "import sys\nwith tensortriage.loading():\n    print(flush=True); sys.stdin.readline()")
    host = hosts.start([sys.executable, script], env={"TENSORTRIAGE_HANG_S": "3"}, stdin=-1)
    host.stdout.readline()
    time.sleep(0.6)
    host.send_signal(signal.SIGSTOP)
    time.sleep(4)
    host.send_signal(signal.SIGCONT)
    time.sleep(0.6)
    assert (host.communicate("\n")[1], hosts.events()) == ("", [])


def test_a_limit_that_is_no_number_is_named(hosts):
    done = hosts.python(INIT, "with tensortriage.loading(): pass", env={"TENSORTRIAGE_HANG_S": "10m"})
    assert "TENSORTRIAGE_HANG_S is no number of seconds, so 600 is used" in done.stderr
