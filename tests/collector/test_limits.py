"""A real server refuses what is too large, stays small, and keeps serving."""

import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pytest

from tensortriage_collector.protocols.payloads import MAX_BODY_BYTES, MAX_JSON_BYTES, MAX_JSON_VALUES, MIB
from tensortriage_collector.web.connections import MAX_CONNECTIONS
from tensortriage_core.logs import MAX_LOG_BYTES
from tests.support.envelopes import COMPRESSORS, envelope, sentry_event
from tests.support.paths import FOUNDING_LOGS
from tests.support.server import running_server

MAX_MEMORY_MIB = 300  # An idle server holds half of this, with DuckDB loaded.

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="peak memory is read from /proc")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("data"), "--no-rate-limit") as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    assert running.send(envelope(sentry_event())).status == 200
    status = Path(f"/proc/{running.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) / 1024 < MAX_MEMORY_MIB
    assert "Traceback" not in running.log


def together(count, request):
    with ThreadPoolExecutor(count) as pool:
        return {answer.status for answer in pool.map(lambda _: request(), range(count))}


def otlp(server, body, content_type):
    headers = {"Authorization": f"Bearer {server.key}", "Content-Type": content_type, "Content-Encoding": "zstd"}
    return server.request("POST", "/v1/traces", body, headers)


def raw(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(data)
        return connection.recv(100)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_many_bombs_at_once(server, encoding):
    bomb = COMPRESSORS[encoding](bytes(3 * MAX_BODY_BYTES))
    assert together(16, lambda: server.send(bomb, {"Content-Encoding": encoding})) == {413}


def test_a_body_that_is_declared_too_large_is_refused_before_it_is_sent(server):
    assert b" 413 " in raw(server, b"POST /api/1/envelope/ HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (21 * MIB))


@pytest.mark.parametrize("chunked", [False, True])
def test_a_sender_that_does_not_stop_to_listen_still_gets_its_413(server, chunked):
    chunks = [bytes(MIB)] * 30
    assert server.send(iter(chunks) if chunked else b"".join(chunks)).status == 413


def test_headers_and_chunk_lines_have_an_end(server):
    start = b"POST /api/1/envelope/ HTTP/1.1\r\n"
    assert b" 431 " in raw(server, start + b"A: " + b"a" * 100_000)
    assert b" 431 " in raw(server, start + b"Transfer-Encoding: chunked\r\n\r\n" + b"0" * 600_000)
    assert b" 400 " in raw(server, b"GET /healthz HTTP/1.1\r\n\r\n" * 1000)


def test_an_offer_of_http_2_does_not_cost_the_body(server):
    event = sentry_event()
    answer = server.send(envelope(event), {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"})
    assert answer.json["id"] == event["event_id"]


@pytest.mark.parametrize(
    ("path", "header", "status"),
    [
        ("/api/1/envelope/?sentry_key=wrong", "", 403),
        ("/api/1/envelope/", "", 403),
        ("/api/1/store/", "", 403),
        ("/v1/traces", "Authorization: Bearer wrong\r\n", 401),
        ("/api/v1/projects/1/logs", "Authorization: Bearer wrong\r\n", 401),
        ("/login", "Content-Type: application/x-www-form-urlencoded\r\n", 413),
        ("/nowhere", "", 404),
    ],
)
def test_a_request_with_no_valid_key_is_refused_before_its_body_reaches_the_disk(server, path, header, status):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{header}Content-Length: {10 * MIB}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(head.encode() + b'{"dsn": "http://wrong@localhost/1"}\n' + bytes(MIB))
        assert connection.recv(100).split()[1] == b"%d" % status
        assert temporary_files(server) == []


def temporary_files(server):
    names = []
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            names.append(str(descriptor.readlink()))
    return [name for name in names if name.endswith("(deleted)")]


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_large_envelope_may_carry_its_key_in_its_first_line(server, encoding):
    noise = random.Random(0).randbytes(MIB // 2)
    body = envelope(sentry_event(), dsn=server.dsn) + b'{"type":"attachment","length":%d}\n' % len(noise) + noise
    headers = {"Content-Encoding": encoding, "Connection": "close"}
    assert server.request("POST", "/api/1/envelope/", COMPRESSORS[encoding](body), headers).status == 200
    assert server.request("POST", "/api/2/envelope/", COMPRESSORS[encoding](body), headers).status == 403


def test_a_large_attachment_does_not_cost_its_event(server):
    body = envelope(sentry_event()) + b'{"type":"attachment","length":%d}\n' % (19 * MIB) + bytes(19 * MIB)
    assert together(4, lambda: server.send(body)) == {200}


@pytest.mark.parametrize(
    ("extra", "status"),
    [
        (lambda: b"[" * 100_000 + b"]" * 100_000, 400),
        (lambda: b"[" + b"{}," * MIB + b"{}]", 413),
        (lambda: b'"' + b"a" * MAX_JSON_BYTES + b'"', 413),
        # The most that passes: all the objects allowed, and text that Python holds in four bytes a character.
        (lambda: b"[" + b'{"a":{"b":{"c":0}}},' * (MAX_JSON_VALUES // 4 - 9) + f'"😀{"a" * 4 * MIB}"]'.encode(), 200),
    ],
    ids=["nested", "many", "long", "worst"],
)
def test_json_that_expands_in_memory(server, extra, status):
    padding = b'{"type":"attachment"}\n' + bytes(14 * MIB)
    body = COMPRESSORS["zstd"](envelope(b'{"message":"Large","extra":%s}' % extra()) + padding)
    assert together(4, lambda: server.send(body, {"Content-Encoding": "zstd"})) == {status}


def test_protobuf_that_expands_in_memory(server):
    def field(number, data):
        size = len(data)
        return (
            bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14 & 127 | 128, size >> 21]) + data
        )

    def post(spans):
        body = COMPRESSORS["zstd"](field(1, field(2, spans)))
        return together(3, lambda: otlp(server, body, "application/x-protobuf"))

    assert post(b"\x12\x00" * 9 * MIB) == {413}
    assert post(field(2, field(5, b"exception.") + b"\x6a\x00" * (MIB // 2 - 99)) * 2) == {200}


def test_a_huge_stack_is_cut_down(server):
    frames = [{"filename": f"m{depth}.py", "function": "f"} for depth in range(5000)]
    event = {"exception": [{"type": "Deep", "value": "x" * 100_000, "stacktrace": {"frames": frames}}] * 10}
    exceptions = server.api(f"events/{server.send(envelope(event)).json['id']}")["exceptions"]
    assert (len(exceptions), len(exceptions[0]["frames"])) == (8, 100)
    assert len(json.dumps(exceptions)) < 100_000


@pytest.mark.parametrize("count", [200, MAX_CONNECTIONS + 100])
def test_stalled_connections_do_not_stop_service(server, count):
    starts = [
        b"",
        b"POST /api/1/env",
        b"POST /api/1/envelope/ HTTP/1.1\r\nContent-Length: 900000\r\n\r\n" + bytes(60_000),
    ]
    with ExitStack() as stack:
        for index in range(count):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(starts[index % 3])
        assert server.send(envelope(sentry_event())).status == 200
        assert server.request("GET", "/healthz").status == 200


def test_the_logs_route_takes_more_than_the_ingest_routes(tmp_path):
    failure = (FOUNDING_LOGS / "bnb-key-error.txt").read_bytes()
    filler = b"Loading checkpoint shards, which takes a while on this machine" * 3 + b"\n"
    log = filler * ((MAX_LOG_BYTES - len(failure)) // len(filler)) + failure
    with running_server(tmp_path) as server:  # its own, as reading a maintainer's largest log takes more memory
        post = partial(
            server.request, "POST", "/api/v1/projects/1/logs", headers={"Authorization": f"Bearer {server.token}"}
        )
        assert len(post(log).json["events"]) == 1
        assert post(log + bytes(2 * MIB)).status == 413
