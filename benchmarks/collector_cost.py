"""What an event costs the collector, beside Bugsink in the same run.

    python -m benchmarks.collector_cost [--events 3000] [--stored 1000000] [--only peer|scale] [--keep FOLDER]

Linux only. Each server is started afresh, gets every failure once to make the groups, and then the counted events.
CPU time is user plus system over all of a server's processes, until its last event is stored.
"""

import argparse
import shutil
import sqlite3
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from sqlalchemy import create_engine, text

from benchmarks import bugsink_peer
from benchmarks.collector_load import Load, send
from benchmarks.generated_project import generated_store
from tensortriage_collector.accounts.project_keys import add_key
from tensortriage_collector.settings import SQLITE_FILE, Settings
from tensortriage_collector.store import Store
from tests.support.paths import ROOT
from tests.support.server import running_server
from tests.support.stores import Cluster

KINDS = ("stock", "agent")
FEW_STORED = 10_000
ROUNDS = 5


@dataclass
class Cost:
    cpu_ms: float
    disk_kb: float
    rss_mib: float
    pss_mib: float
    per_second: float
    median_ms: float

    def row(self, name):
        figures = (self.cpu_ms, self.disk_kb, self.rss_mib, self.pss_mib, self.per_second, self.median_ms)
        return "| {} | {:.2f} | {:.2f} | {:.0f} | {:.0f} | {:.0f} | {:.0f} |".format(name, *figures)


def processes(pids):
    return [process for pid in pids for process in (psutil.Process(pid), *psutil.Process(pid).children(True))]


def cpu_s(pids):
    return sum(sum(process.cpu_times()[:4]) for process in processes(pids))


def measure(dsn, pids, bodies, warm_up, disk_bytes, stored=None):
    def settle(count):
        while stored and stored() < count:
            time.sleep(0.25)

    def watch_memory():
        while not done.wait(0.5):
            with suppress(psutil.NoSuchProcess):
                sizes = [process.memory_full_info() for process in processes(pids)]
                peaks.append((sum(size.rss for size in sizes), sum(size.pss for size in sizes)))

    send(dsn, bodies[:warm_up])
    settle(warm_up)
    peaks, done, count = [(0, 0)], threading.Event(), len(bodies) - warm_up
    cpu, disk, started = cpu_s(pids), disk_bytes(), time.perf_counter()
    threading.Thread(target=watch_memory, daemon=True).start()
    seconds = send(dsn, bodies[warm_up:])
    settle(len(bodies))
    done.set()
    return Cost(
        per_second=count / (time.perf_counter() - started),
        cpu_ms=(cpu_s(pids) - cpu) / count * 1000,
        disk_kb=(disk_bytes() - disk) / count / 1000,
        rss_mib=max(rss for rss, _ in peaks) / 2**20,
        pss_mib=max(pss for _, pss in peaks) / 2**20,
        median_ms=statistics.median(seconds) * 1000,
    )


def sqlite_bytes(path):
    with closing(sqlite3.connect(path, timeout=30)) as connection:
        [(size,)] = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return size


def on_bugsink(folder, bodies, warm_up, venv):
    with bugsink_peer.running_bugsink(venv, folder) as peer:
        return measure(peer.dsn, peer.pids, bodies, warm_up, lambda: sqlite_bytes(peer.database), peer.stored)


def on_sqlite(folder, bodies, warm_up):
    with running_server(folder, "--no-rate-limit") as server:
        return measure(server.dsn, [server.process.pid], bodies, warm_up, lambda: sqlite_bytes(folder / SQLITE_FILE))


def on_postgres(folder, bodies, warm_up):
    def database_bytes():
        with engine.connect() as connection:
            return connection.scalar(text("SELECT pg_database_size(current_database())"))

    with ExitStack() as stack:
        stack.callback((cluster := Cluster(durable=True)).remove)
        stack.callback((engine := create_engine(cluster.url)).dispose)
        server = stack.enter_context(running_server(folder, "--no-rate-limit", database_url=cluster.url))
        return measure(server.dsn, [server.process.pid, cluster.pid], bodies, warm_up, database_bytes)


def beside_bugsink(load, events, venv):
    bugsink_peer.install(venv)
    servers = {
        f"Bugsink {bugsink_peer.VERSION}, SQLite": lambda *arguments: on_bugsink(*arguments, venv),
        "tensortriage, SQLite": on_sqlite,
        "tensortriage and PostgreSQL": on_postgres,
    }
    for kind in KINDS:
        print(f"\n| {events:,} {kind} events | CPU, ms | Disk, KB | RSS, MiB | PSS, MiB | Stored a second | p50, ms |")
        print("|---" * 7 + "|")
        bodies, costs = load.bodies(kind, len(load.failures) + events), []
        for name, run in servers.items():
            with tempfile.TemporaryDirectory() as folder:
                costs.append(run(Path(folder), bodies, len(load.failures)))
            print(costs[-1].row(name), flush=True)
        peer, ours = costs[:2]
        print(
            f"\nOn SQLite, Bugsink takes {peer.cpu_ms / ours.cpu_ms:.1f} times the CPU (target 12), "
            f"{peer.disk_kb / ours.disk_kb:.1f} times the disk (6) and {peer.rss_mib / ours.rss_mib:.1f} times the "
            f"memory (2), or {peer.pss_mib / ours.pss_mib:.1f} times as PSS."
        )


def as_it_grows(load, events, stored, keep):
    """Both servers run at once and take turns, so that a change in the machine's load falls on both."""
    with ExitStack() as stack:
        servers = {}
        for count in FEW_STORED, stored:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            generated, project_id = generated_store(keep or folder, count)
            copy = shutil.copytree(generated.data_dir, folder / "copy") if keep else generated.data_dir
            with closing(Store(Settings(data_dir=copy))) as store, store.writing() as connection:
                key = add_key(connection, project_id).key
            server = stack.enter_context(running_server(copy, "--no-rate-limit", "--ingest-only"))
            servers[count] = Settings(port=server.port).dsn(project_id, key), [server.process.pid]
        for kind in KINDS:
            spent_s, first = dict.fromkeys(servers, 0.0), load.bodies(kind, len(load.failures))
            for dsn, _ in servers.values():
                send(dsn, first)
            for _ in range(ROUNDS):
                bodies = load.bodies(kind, events // ROUNDS)
                for count, (dsn, pids) in servers.items():
                    before = cpu_s(pids)
                    send(dsn, bodies)
                    spent_s[count] += cpu_s(pids) - before
            few, many = (seconds / events * 1000 for seconds in spent_s.values())
            print(
                f"\n{kind} events: {few:.2f} ms of CPU with {FEW_STORED:,} stored and {many:.2f} ms with {stored:,}: "
                f"{many / few:.2f} times (target at most 1.3)."
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=3000)
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["peer", "scale"])
    parser.add_argument("--bugsink", type=Path, default=ROOT / ".venv-bugsink", help="where to install it")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated stores for the next run")
    arguments = parser.parse_args()
    load = Load()
    if arguments.only != "scale":
        beside_bugsink(load, arguments.events, arguments.bugsink.resolve())
    if arguments.only != "peer":
        as_it_grows(load, arguments.events, arguments.stored, arguments.keep)


if __name__ == "__main__":
    main()
