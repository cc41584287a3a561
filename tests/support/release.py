"""`python -m tests.support.release` keeps what this version stores, for every later version to open."""

import json
import os
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support.hosts import DIAGNOSED, Hosts
from tests.support.paths import CRASHES, DATA, FOUNDING_LOGS, ROOT
from tests.support.server import running_server
from tests.support.studio import BAD, GOOD, Studio

RELEASED = DATA / "released"
CRASHED = ("meta_offload.py", "nan_logits.py", "quant_key.py")


def call(server, token, method, path, body=None):
    body = json.dumps(body) if isinstance(body, dict) else body
    answer = server.request(method, f"/api/v1/projects/1/{path}", body, {"Authorization": f"Bearer {token}"})
    assert answer.status in (200, 201), answer.body
    return answer.json


def break_and_mend(studio, variables):
    """An install works, takes a bad update and goes back, so it reports a change and a recovery."""
    for release, source in ("1.0", GOOD), ("2.0", BAD), ("1.0", GOOD):
        studio.install("brush", release, source)
        studio.run(env={"TENSORTRIAGE_USAGE": "1", **variables})


def fill_database(server, hosts):
    """Pasted logs, live crashes, a small fleet and a day's triage. Returns what the API says about them."""

    def post(path, body):
        return call(server, server.token, "POST", path, body)

    pasted = [post("logs", log.read_bytes())["events"][0] for log in sorted(FOUNDING_LOGS.glob("*.txt"))]
    for crash in CRASHED:
        hosts.cli("run", "--dsn", server.dsn, "--release", "1.0.0", "--", sys.executable, CRASHES / crash)
    for install in "abc":
        variables = {"TENSORTRIAGE_HOME": str(hosts.folder / install), "TENSORTRIAGE_CONSENT": "1"}
        break_and_mend(Studio(hosts), {"TENSORTRIAGE_DSN": server.dsn, **variables})
    awq, key_error, oom, _, wan = (event["group_id"] for event in pasted)
    post("triage", {"action": "merge", "group_ids": [awq, wan], "into": awq})
    post("triage", {"action": "resolve", "group_ids": [key_error], "release": "1.1.0"})
    post("triage", {"action": "ignore", "group_ids": [oom]})
    post("triage", {"action": "note", "group_ids": [awq], "text": "Both are meta tensors."})
    post("fixes", {"group_id": awq, "text": "Load a smaller model."})

    paths = ["stats", "fixes", f"groups/{awq}/history"]
    paths += [f"events/{event['id']}" for event in (*pasted, *hosts.events())]
    groups = server.api("groups")["groups"]
    kept = ("id", "title", "status", "events", "installs")  # the rest depends on the day
    pages = {path: server.api(path) for path in (f"groups/{group['id']}" for group in groups)}
    fleet = {path: {name: it[name] for name in ("broke_after", "cures")} for path, it in pages.items() if it["cures"]}
    assert fleet
    return {
        "api": {path: server.api(path) for path in paths} | fleet,
        "groups": [{name: group[name] for name in kept} for group in groups],
    }


def fill_spool(server, hosts):
    """Events and a recovery that wait to be sent. Their DSN names no machine, so a test reaches it by a proxy."""
    dsn = f"http://{server.key}@collector.invalid/1"
    shutil.rmtree(hosts.home)
    hosts.cli("consent", "on", "--dsn", dsn)
    variables = {"TENSORTRIAGE_DSN": dsn, "http_proxy": server.url, "no_proxy": ""}
    hosts.run(f"raise {DIAGNOSED}", env=variables)
    break_and_mend(Studio(hosts), variables)
    assert hosts.spooled()
    return {"dsn": dsn, "local_events": hosts.events()}


def move_out_of_this_machine(home, scratch):
    """Local records hold the paths of the Python that failed. They get those of an ordinary install."""
    places = {scratch: "/srv/studio", sys.prefix: "/srv/venv", sys.base_prefix: "/usr", str(ROOT): "/srv/tensortriage"}
    for record in home.rglob("*.json"):
        text = record.read_text("utf-8")
        for place in sorted(places, key=len, reverse=True):
            text = text.replace(place, places[place])
        record.write_text(text, "utf-8")


def main():
    folder = RELEASED / version("tensortriage")
    folder.mkdir(parents=True)  # A release that is kept is never written again.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TENSORTRIAGE_HOME"] = str(Path(scratch, "home"))
        hosts = Hosts(scratch)
        with running_server(Path(scratch, "data")) as server:
            expected = {"token": server.token, **fill_database(server, hosts)}
            server.command("backup", folder / "tensortriage.db")
            server.stop()
            expected |= fill_spool(server, hosts)
        for name in "events", "destinations", "failures":
            shutil.copytree(hosts.home / name, folder / "home" / name, ignore=shutil.ignore_patterns("*.lock"))
        move_out_of_this_machine(folder / "home", scratch)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
