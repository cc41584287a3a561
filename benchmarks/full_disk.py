"""Fills a real disk under a real server, starts it again there, deletes a group, and sends once more.

    python -m benchmarks.full_disk FOLDER

FOLDER must be a small, empty file system of its own, such as a tmpfs of 32 MiB.
"""

import json
import random
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.envelopes import envelope, sentry_event
from tests.support.server import running_server

MAX_DISK_BYTES = 256 * 2**20


def fill(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while file.write(bytes(4096)):
            pass


def walk(folder, stop_signal):
    chance = random.Random(0)

    def send():
        event = sentry_event()
        event["exception"]["values"][0]["value"] = f"The load failed.\n{chance.randbytes(1900).hex(' ', 4)}"
        return server.send(envelope(event | {"fingerprint": ["one"]})).status

    def health():
        return server.request("GET", "/healthz").status

    with running_server(folder / "data", "--no-rate-limit") as server:
        auth = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
        stored = [send() for _ in range(300)].count(200)
        fill(folder)
        while (status := send()) == 200:
            stored += 1
        print(f"Full after {stored} events: ingest {status}, /healthz {health()}.")
        assert (status, health()) == (503, 503)
        server.stop(stop_signal)
        fill(folder)
        server.start()
        print(f"Started again after {stop_signal.name}: {server.api('stats')}, ingest {send()}, /healthz {health()}.")
        assert server.api("stats")["events"] == stored
        [group] = server.api("groups")["groups"]
        order = json.dumps({"action": "delete", "group_ids": [group["id"]]})
        deleted = server.request("POST", "/api/v1/projects/1/triage", order, auth).status
        print(f"Deleting the group: {deleted}. Then ingest {(status := send())}, /healthz {health()}.")
        assert (deleted // 100, status, health()) == (2, 200, 200)
    shutil.rmtree(folder / "data")
    (folder / "filler").unlink()


def main():
    folder = Path(sys.argv[1])
    if not folder.is_mount() or any(folder.iterdir()) or shutil.disk_usage(folder).total > MAX_DISK_BYTES:
        sys.exit(__doc__)
    for stop_signal in signal.SIGTERM, signal.SIGKILL:
        walk(folder, stop_signal)


if __name__ == "__main__":
    main()
