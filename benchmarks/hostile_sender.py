"""One hostile sender beside 200 honest installs, on a real server of its own on the loopback interface.

    python -m benchmarks.hostile_sender [--requests 1500]

Linux only, where every 127.x address is local. The honest installs report once before the flood and once after it,
with a new GPU and a new failure. The limits are made small, so that a short flood passes all of them. The sender's
rates are lifted, as if it had waited them out, except in the last run. Exits 1 if the honest installs lost anything.
"""

import argparse
import json
import random
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tensortriage_collector.settings import SQLITE_FILE, Settings
from tensortriage_collector.store import Store
from tensortriage_collector.store.drops import recent_drops
from tensortriage_collector.upkeep.retention import run_retention
from tensortriage_core.wire import USAGE_ITEM
from tests.support.envelopes import agent_event, envelope
from tests.support.server import running_server

HONEST = 200
KINDS = 20  # of honest failures and GPUs, in each round
MAX_S = 300  # of one flood
LIMITS = {"new_groups_per_hour": 600, "max_facet_values": 300, "retention_mib": 2, "max_facts": 1000, "max_groups": 200}
NO_RATES = {f"{scope}_events_per_minute": 10**6 for scope in ("install", "client", "project")}
HOSTILE_ADDRESS = "127.66.0.1"

# The address of each honest install, the install id of each hostile request, and the server's rates.
RUNS = {
    "New ids, its own address": (lambda n: f"127.1.{n}.1", lambda n: f"id {n}", NO_RATES),
    "One id, everybody's address": (lambda n: HOSTILE_ADDRESS, lambda n: "loop", NO_RATES),
    "New ids, default rates": (lambda n: f"127.1.{n}.1", lambda n: f"id {n}", {}),
}


def word(number):
    """Digits would be masked, and every failure would fall into one group."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def report(install, number, event, **counts):
    usage = {"id": str(number), "install": install, "counts": [{"phase": "load", "gpu": "RTX 3060", **counts}]}
    return envelope(event) + f'{{"type": "{USAGE_ITEM}"}}\n{json.dumps(usage)}\n'.encode()


def post(server, address, body):
    with closing(server.connect(address)) as connection:
        connection.request("POST", f"/api/1/envelope/?sentry_key={server.key}", body)
        return connection.getresponse().status


def honest_round(server, address_of, first_kind):
    """The events that were acknowledged."""
    events = []
    for number in range(HONEST):
        kind, install = word(first_kind + number % KINDS), f"honest {number}"
        event = agent_event(install, function=f"load_{kind}", message=f"No {kind}", tags={"gpu": f"Card {kind}"})
        if post(server, address_of(number), report(install, first_kind, event, succeeded=19, failed=1)) == 200:
            events.append(event)
    return events


def flood(server, id_of, requests):
    chance, statuses, deadline = random.Random(0), Counter(), time.monotonic() + MAX_S
    for number in range(requests):
        if time.monotonic() > deadline:
            break
        kind = word(number if number % 2 else 0)  # half are new failures, and half swell one group
        event = agent_event(id_of(number), function=f"spam_{kind}", message=f"Spam {kind}")
        event["tags"] = {"gpu": f"Fake {word(number)}"}
        event["contexts"]["tensortriage"]["warnings"] = [chance.randbytes(140).hex(" ", 4) for _ in range(16)]
        event["exception"]["values"][0]["value"] += ".\n" + chance.randbytes(1700).hex(" ", 4)
        statuses[post(server, HOSTILE_ADDRESS, report(id_of(number), number, event, failed=10**6))] += 1
    return statuses


def run(name, folder, requests):
    address_of, id_of, rates = RUNS[name]
    with running_server(folder, **LIMITS, **rates) as server, closing(Store(Settings(data_dir=folder))) as store:
        events = honest_round(server, address_of, 0)
        statuses = flood(server, id_of, requests)
        events += honest_round(server, address_of, KINDS)
        run_retention(store, Settings(**LIMITS))  # the server's own pass over facts and groups is minutes away
        auth = {"Authorization": f"Bearer {server.token}"}
        answers = [server.request("GET", f"/api/v1/projects/1/events/{e['event_id']}", headers=auth) for e in events]
        whole = [answer.json for answer in answers if answer.status == 200]
        gpus = {event["facets"]["gpu"] for event in whole}
        counted = sum(server.api(f"summary?gpu={gpu.replace(' ', '+')}")["totals"]["events"] for gpu in gpus)
        rate = server.api("summary")["rate"]
        is_shown = b"Dropped by limits" in server.request("GET", "/projects/1/", headers=auth).body
        with store.reading() as connection:
            drops = recent_drops(connection, 1)
    with closing(sqlite3.connect(folder / SQLITE_FILE)) as connection:
        [(stored_bytes,)] = connection.execute("SELECT stored_bytes FROM projects")
    groups, share = len({event["group_id"] for event in whole}), rate["failed"] / rate["attempts"]
    figures = len(events), groups, counted, len(whole), f"{share:.1%}", f"{stored_bytes / 2**20:.2f}"
    print(f"| {name} | {statuses[200]:,} of {statuses.total():,} | {' | '.join(map(str, figures))} |", flush=True)
    print(f"Dropped: {drops}", file=sys.stderr)
    is_intact = figures[:4] == (2 * HONEST, 2 * KINDS, 2 * HONEST, 2 * HONEST) and share < 0.07
    return is_intact and is_shown and stored_bytes <= LIMITS["retention_mib"] * 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=1500)
    requests, results = parser.parse_args().requests, []
    print("| The sender has | Taken from it | Events taken | Groups | Under their GPU | Bodies | Rate | Stored, MiB |")
    print("|---" * 8 + "|")
    for name in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            results.append(run(name, Path(folder), requests))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
