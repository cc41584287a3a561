"""Sentry's envelope and store routes."""

import json
import re
from collections.abc import Callable

from werkzeug import Request, Response

from tensortriage_collector.ingest.keys import Unauthorized
from tensortriage_collector.ingest.pipeline import Ingest
from tensortriage_collector.protocols.envelope import MAX_HEADER_BYTES, read_bare_event, read_dsn, read_envelope
from tensortriage_collector.protocols.payloads import inflate_start
from tensortriage_collector.web.bodies import START_BYTES, decoded, encoding_of
from tensortriage_core.records import dump
from tensortriage_core.wire import Reply

_HEADER_KEY = re.compile(r"\bsentry_key=\s*([^\s,]+)")
_DSN_KEY = re.compile(r"^\w+://([^:@/]+)")
# An SDK that is told this stops sending what would be skipped. It must never name `error` or `default`.
_UNWANTED = "3600:transaction;span;session;log_item;trace_metric;profile;profile_chunk;replay;monitor:key"


def take(ingest: Ingest, request: Request, project_id: int, *, enveloped: bool) -> Callable[[], Response]:
    keys, address, start = _request_keys(request), request.remote_addr or "", b""
    if keys or not enveloped:
        ingest.check_client(ingest.keys.project(_only(keys), project_id), address)
    else:
        ingest.rates.check_client(address, project_id)
        start = request.stream.read(START_BYTES)
        if len(start) == START_BYTES:  # the key is in the first line, so the rest need not be fetched to check it
            dsn = read_dsn(inflate_start(start, encoding_of(request), MAX_HEADER_BYTES + 1))
            ingest.keys.project(_only(set(_DSN_KEY.findall(dsn))), project_id)
    batch = decoded(request, read_envelope if enveloped else read_bare_event, start)
    project = ingest.keys.project(_only(keys.union(_DSN_KEY.findall(batch.dsn))), project_id)
    commit = ingest.queue_batch(project, batch, address)

    def finish() -> Response:
        receipts = commit()
        reply = ingest.reply(project, receipts[0]) if receipts else Reply(id=batch.id or None)
        headers = {"X-Sentry-Rate-Limits": _UNWANTED} if batch.skipped and not batch.events else None
        return Response(json.dumps(dump(reply)), headers=headers, content_type="application/json")

    return finish


def refusal(status: int, message: str, pause_s: int | None) -> Response:
    """`pause_s` tells the sender to hold back all its events. Without it, a 429 concerns this envelope alone."""
    response = Response(json.dumps({"detail": message}), status, content_type="application/json")
    if pause_s:
        response.headers["X-Sentry-Rate-Limits"] = f"{pause_s}::key"
    return response


def _request_keys(request: Request) -> set[str]:
    environ = request.environ
    keys = set(_HEADER_KEY.findall(f"{environ.get('HTTP_X_SENTRY_AUTH', '')} {environ.get('HTTP_AUTHORIZATION', '')}"))
    return keys.union(request.args.getlist("sentry_key")) if request.query_string else keys


def _only(keys: set[str]) -> str:
    if len(keys) != 1:
        raise Unauthorized(
            "Send the project's key, and no other: in X-Sentry-Auth, ?sentry_key= or the envelope's dsn."
        )
    return next(iter(keys))
