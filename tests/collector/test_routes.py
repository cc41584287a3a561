"""The collector's routes, in this process, on both databases where the database matters."""

import json
import pkgutil
import uuid
from contextlib import closing
from datetime import datetime, timedelta, timezone
from urllib.parse import urlsplit

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from werkzeug.test import Client

from tensortriage_collector import queries
from tensortriage_collector.accounts import first_start, project_keys
from tensortriage_collector.ingest import keys, rates
from tensortriage_collector.ingest.pipeline import MAX_COUNT, Ingest
from tensortriage_collector.protocols.event_ids import canonical_id
from tensortriage_collector.protocols.otlp import MAX_EVENTS
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_collector.web.routes import CollectorRoutes
from tests.support.envelopes import COMPRESSORS, agent_event, envelope, otlp_span, otlp_traces, sentry_event
from tests.support.paths import SHARED
from tests.support.stores import database_url, postgres_url  # noqa: F401

FORMATS = SHARED / "formats"
PROTOBUF = "application/x-protobuf"
needs_formats = pytest.mark.skipif(not FORMATS.exists(), reason="the public sample files are absent")


class Collector:
    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.store = Store(self.settings)
        self.dsn = first_start.set_up(self.store, self.settings).dsn
        self.key = urlsplit(self.dsn).username
        self.client = Client(CollectorRoutes(self.settings, self.store, Ingest(self.settings, self.store)))

    def send(self, body, route="envelope", address="192.0.2.1", **headers):
        path = f"/api/1/{route}/?sentry_key={self.key}"
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client.post(path, data=body, headers=headers, environ_base={"REMOTE_ADDR": address})

    def export(self, body, signal="traces", content_type="application/json"):
        headers = {"Authorization": f"Bearer {self.key}"}
        return self.client.post(f"/v1/{signal}", data=body, content_type=content_type, headers=headers)

    def event(self, event_id):
        return queries.get_event(self.store, 1, event_id).event

    @property
    def events(self):
        return queries.stats(self.store, 1).events

    def close(self):
        self.store.close()


@pytest.fixture(autouse=True)
def work_is_free(monkeypatch):
    """Or a slow moment would use up the small allowances here."""
    monkeypatch.setattr(rates, "CPU_S_PER_EVENT", 3600)


@pytest.fixture
def collector():
    with closing(Collector()) as collector:
        yield collector


@pytest.fixture
def on_each_database(database_url):  # noqa: F811
    with closing(Collector(database_url=database_url, rate_limit=False)) as collector:
        yield collector


def test_each_form_of_the_key_opens_its_own_project_alone(collector):
    def status(path="/api/1/envelope/", header=None, **in_envelope):
        headers = {"X-Sentry-Auth": f"Sentry sentry_version=7,sentry_key={header},sentry_secret=x"} if header else {}
        return collector.client.post(path, data=envelope(sentry_event(), **in_envelope), headers=headers).status_code

    key = collector.key
    assert [status(header=key), status(f"/api/1/envelope?sentry_key={key}"), status(dsn=collector.dsn)] == [200] * 3
    assert status(f"/api/1/envelope/?sentry_key={key}", header=key, dsn=collector.dsn) == 200
    refused = [
        status(),
        status("/api/1/store/"),
        status(header="0" * 32),
        status("/api/1/envelope/?sentry_key=%00%ff"),
        status(dsn="https://\udcff@example.org/1"),
        status("/api/2/envelope/", header=key),
        status("/api/1/envelope/?sentry_key=other", header=key),
        status(header=key, dsn="https://other@example.org/1"),
    ]
    assert (set(refused), collector.events) == ({403}, 4)


def test_every_encoding_on_both_routes(collector):
    for encoding, compress in COMPRESSORS.items():
        for route, body in ("envelope", envelope(sentry_event())), ("store", json.dumps(sentry_event()).encode()):
            answer = collector.send(
                compress(body), route, Content_Encoding=encoding, Content_Type="multipart/form-data"
            )
            assert collector.event(answer.json["id"]).exceptions[0].type == "RuntimeError"
    assert collector.send(b"{}", Content_Encoding="compress").status_code == 415
    assert collector.events == 8


def test_an_event_is_found_by_the_id_that_its_sender_gave_it(collector):
    for sent in str(uuid.uuid4()).upper(), "order-17":
        for _ in range(2):
            assert collector.send(envelope(sentry_event(event_id=sent))).json == {"id": canonical_id(sent)}
        assert collector.event(sent).id == canonical_id(sent)
    assert collector.events == 2


def test_a_bad_event_does_not_fail_those_beside_it(on_each_database):
    assert on_each_database.send(envelope(sentry_event(), b"{broken", sentry_event())).status_code == 200
    assert on_each_database.events == 2


def break_on_cursed_events(monkeypatch, name):
    working = pkgutil.resolve_name(name)

    def broken(*arguments, **keywords):
        if "cursed" in repr(arguments):
            raise ValueError("a bug of ours")
        return working(*arguments, **keywords)

    monkeypatch.setattr(name, broken)


@pytest.mark.parametrize(
    ("step", "others_kept"),
    [
        ("protocols.exceptions.ExceptionInfo", 0),
        ("ingest.pipeline.analyze", 2),
        ("store.entries.encode", 2),
        ("store.writing.grouping.description_of", 2),
    ],
)
def test_a_bug_of_ours_makes_senders_keep_their_events(collector, monkeypatch, step, others_kept):
    alone = envelope(bad := sentry_event(message="cursed"))
    beside_another = envelope(bad, sentry_event())
    traces = otlp_traces(otlp_span({"exception.message": "cursed"}), otlp_span())

    def statuses():
        answers = collector.send(alone), collector.send(beside_another), collector.export(traces)
        return [answer.status_code for answer in answers]

    with monkeypatch.context() as patch:
        break_on_cursed_events(patch, f"tensortriage_collector.{step}")
        assert (statuses(), collector.events) == ([500, 500, 503], others_kept)
    assert (statuses(), collector.events) == ([200, 200, 200], 4)


def test_a_revoked_key_stops_working(collector, monkeypatch):
    monkeypatch.setattr(keys, "REMEMBER_S", 3600)
    assert collector.send(b"{}").status_code == 200
    with collector.store.writing() as connection:
        (old,) = project_keys.list_keys(connection, 1)
        project_keys.add_key(connection, 1)
        project_keys.revoke_key(connection, 1, old.id)
    collector.client.post("/a/page/of/the/dashboard")
    assert collector.send(b"{}").status_code == 403


def test_an_sdk_is_told_to_stop_sending_only_what_is_skipped(collector):
    answer = collector.send(b'{}\n{"type":"transaction"}\n{}')
    categories = answer.headers["X-Sentry-Rate-Limits"].split(":")[1].split(";")
    assert "transaction" in categories
    assert not {"error", "default", ""} & set(categories)


def test_usage_is_taken_and_makes_no_event(collector):
    report = {"id": "a" * 32, "install": "b" * 32, "counts": [{"phase": "load", "gpu": "RTX 3050", "succeeded": 3}]}
    assert collector.send(b'{}\n{"type":"tensortriage_usage"}\n' + json.dumps(report).encode()).status_code == 200
    assert collector.events == 0


def test_hostile_values_are_stored_sanely(on_each_database):
    odd = "nul \x00 lone \udcff <script>"
    frames = [{"filename": odd, "function": odd, "lineno": 2**70}, None, {"lineno": "7"}]
    hostile = {
        "exception": {"values": [{"type": odd, "value": odd, "module": odd, "stacktrace": {"frames": frames}}, 7]},
        "tags": {"gpu": odd, "format": odd, "model": [odd], "release": odd, "vram": "9" * 400},
        "fingerprint": [odd, None, float("nan")],
    }
    contexts = [
        {"gpu": {"name": odd, "memory_size": float("inf")}, "os": odd, "sampler": {"temperature": float("nan")}},
        {"tensortriage": {"install": odd, "count": 2**62}, "tensortriage_memory": {"timeline": [{"time_s": "nan"}]}},
    ]
    times = [0, -1e300, 1e18, float("nan"), "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+23:00", "soon", [], True, None]
    for index, time in enumerate(times):
        answer = on_each_database.send(envelope(hostile | {"timestamp": time, "contexts": contexts[index % 2]}))
        event = on_each_database.event(answer.json["id"])
        assert event.exceptions[0].message == "nul \ufffd lone \ufffd <script>"
        assert abs(datetime.now(timezone.utc) - event.time) < timedelta(minutes=5)
        assert event.count == (MAX_COUNT if index % 2 else 1)
        assert "\\u0000" not in json.dumps(event.to_dict(), allow_nan=False)


@pytest.mark.shared_samples
@needs_formats
def test_every_public_sample_event_is_taken(on_each_database):
    samples = [json.loads(path.read_bytes()) for path in sorted(FORMATS.glob("sentry-events/*/*.json"))]
    for sample in samples:
        assert on_each_database.send(json.dumps(sample | {"event_id": uuid.uuid4().hex}), "store").status_code == 200
    assert on_each_database.events == len(samples) > 150


@pytest.mark.shared_samples
@needs_formats
def test_every_public_sample_envelope_is_taken(collector):
    refused = []
    for path in sorted(FORMATS.glob("sentry-envelopes/**/*.*")):
        header, newline, items = path.read_bytes().partition(b"\n")
        header = json.dumps({name: value for name, value in json.loads(header).items() if name != "dsn"})
        answer = collector.send(header.encode() + newline + items)
        if answer.status_code != 200:
            assert "no more than the bytes that follow" in answer.json["detail"]
            refused.append(path.stem)
    # Each of these declares an item that is longer than its file.
    assert refused == ["profile_chunk_1", "profile_chunk_2", "envelope_flutter_replay", "envelope_with_screenshot"]
    assert collector.events > 10


@pytest.mark.shared_samples
@needs_formats
def test_otlps_own_examples_are_taken_and_hold_no_exception(collector):
    for name, signal in ("trace", "traces"), ("logs", "logs"), ("events", "logs"), ("metrics", "metrics"):
        answer = collector.export((FORMATS / "otlp" / f"{name}.json").read_bytes(), signal)
        assert (answer.status_code, answer.json) == (200, {})
    assert collector.events == 0


def test_a_noisy_install_is_refused_as_sentry_would_and_others_are_not():
    with closing(Collector(install_events_per_minute=2, client_events_per_minute=3)) as collector:
        answers = [collector.send(envelope(agent_event("noisy"))) for _ in range(10)]
        assert [answer.status_code for answer in answers] == [200] * 2 + [429] * 8
        headers = answers[-1].headers
        assert headers["X-Sentry-Rate-Limits"] == f"{int(headers['Retry-After'])}::key"
        assert "Retry-After" in headers["Access-Control-Expose-Headers"]
        assert collector.send(envelope(agent_event("quiet"))).status_code == 200


def test_clients_are_told_apart_behind_a_trusted_proxy_only():
    with closing(Collector(client_events_per_minute=1, trusted_proxies="10.0.0.0/8")) as collector:
        for peer, statuses in ("10.0.0.1", [200, 200, 429]), ("192.0.2.1", [200, 429, 429]):
            claims = (f"198.51.100.{host}" for host in (1, 2, 1))
            answers = [
                collector.send(envelope(sentry_event()), address=peer, X_Forwarded_For=claim) for claim in claims
            ]
            assert [answer.status_code for answer in answers] == statuses


def test_malformed_requests_count_against_their_client():
    with closing(Collector(client_events_per_minute=2)) as collector:
        assert [collector.send(b"junk").status_code for _ in range(3)] == [400, 400, 429]


def test_past_the_quota_of_new_groups_known_groups_still_grow():
    with closing(Collector(new_groups_per_hour=1)) as collector:
        answers = [collector.send(envelope(sentry_event(function))) for function in ("first", "second", "first")]
        assert [answer.status_code for answer in answers] == [200, 429, 200]
        assert int(answers[1].headers["Retry-After"]) > 0
        assert "X-Sentry-Rate-Limits" not in answers[1].headers


@pytest.mark.parametrize("scope", ["install", "client", "project"])
def test_every_rate_tells_the_sender_to_hold_back_all_its_events(scope):
    with closing(Collector(**{f"{scope}_events_per_minute": 1})) as collector:
        _, answer = (collector.send(envelope(agent_event("noisy"))) for _ in range(2))
        assert (answer.status_code, answer.headers["X-Sentry-Rate-Limits"].partition(":")[2]) == (429, ":key")


def test_otlp_retries_count_once(collector):
    logged = otlp_span()["events"][0]
    logs = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [logged, logged | {"timeUnixNano": 2}]}]}]})
    traces = otlp_traces(otlp_span(), otlp_span(events=[]))
    for _ in range(2):
        assert collector.export(traces).json == collector.export(logs, "logs").json == {}
    assert collector.events == 3


def test_a_span_is_one_event_as_json_and_as_protobuf(collector):
    span = otlp_span({"exception.type": "ValueError"})
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    event = spans.add(trace_id=bytes.fromhex(span["traceId"]), span_id=bytes.fromhex(span["spanId"])).events.add()
    event.attributes.add(key="exception.type").value.string_value = "ValueError"
    answer = collector.export(request.SerializeToString(), content_type=PROTOBUF)
    assert (answer.status_code, answer.content_type, answer.data) == (200, PROTOBUF, b"")
    assert collector.events == 1
    collector.export(otlp_traces(span | {"traceId": span["traceId"].upper()}))
    assert collector.events == 1


def test_otlp_statuses(collector):
    assert collector.export(b"", content_type=PROTOBUF).status_code == collector.export(b"{}").status_code == 200
    assert collector.export(b"\x0a\x7f", "metrics", PROTOBUF).status_code == 200
    bad = collector.export(b"\x0a\x7f", content_type=PROTOBUF)
    assert (bad.status_code, Status.FromString(bad.data).code) == (400, 3)
    bad = collector.export(b'{"resourceSpans": 7}')
    assert (bad.status_code, bad.json) == (400, {"code": 3, "message": "resourceSpans must be a list."})
    assert collector.export(b"{}", content_type="text/plain").status_code == 415
    assert collector.client.get("/v1/traces").status_code == 405
    for headers in {}, {"Authorization": "Bearer wrong"}:
        assert collector.client.post("/v1/logs", json={}, headers=headers).status_code == 401


def test_otlp_says_how_much_of_a_batch_it_did_not_keep(collector):
    answer = collector.export(otlp_traces(*(otlp_span() for _ in range(MAX_EVENTS + 2))))
    assert (answer.status_code, answer.json["partialSuccess"]["rejectedSpans"]) == (200, "2")
    assert collector.events == MAX_EVENTS


def test_metrics_need_their_token(collector):
    assert collector.client.get("/metrics").status_code == 404
    token = uuid.uuid4().hex
    with closing(Collector(metrics_token=token, data_dir=collector.settings.data_dir / "other")) as collector:
        collector.send(envelope(sentry_event()))
        assert collector.client.get("/metrics", headers={"Authorization": f"Bearer {collector.key}"}).status_code == 401
        text = collector.client.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
    assert 'tensortriage_events_total{outcome="stored"}' in text
    assert 'tensortriage_requests_total{route="envelope",status="200"}' in text
