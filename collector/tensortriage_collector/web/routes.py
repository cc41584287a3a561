"""The collector as a WSGI application. It stands in front of the dashboard, so ingest pays for no session or form."""

import hmac
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from werkzeug import Request, Response

from tensortriage_collector import metrics
from tensortriage_collector.errors import Invalid, NotFound, Refusal
from tensortriage_collector.ingest.keys import Unauthorized
from tensortriage_collector.ingest.pipeline import Ingest
from tensortriage_collector.ingest.rates import OverQuota, OverRate
from tensortriage_collector.protocols.otlp_records import Signal
from tensortriage_collector.protocols.payloads import TooLarge, Unsupported
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, StoreUnavailable
from tensortriage_collector.web import otlp_routes, sentry_routes
from tensortriage_collector.web.bodies import SMALL_BYTES
from tensortriage_collector.web.proxies import apply_forwarding

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIApplication, WSGIEnvironment

UNAVAILABLE_RETRY_S = 3  # OpenTelemetry's exporter gives up at once if told to wait past its 10 s

_INGEST_PATH = re.compile(r"/api/([0-9]{1,18})/(envelope|store)/?|/v1/(traces|logs|metrics)/?")
_SIGNALS: dict[str, Signal] = {"traces": "traces", "logs": "logs"}
_STATUSES = {Invalid: 400, Unauthorized: 401, NotFound: 401, TooLarge: 413, Unsupported: 415}
# Keys are public and no cookie is read, so any page may send.
_CORS = (("Access-Control-Allow-Origin", "*"), ("Access-Control-Expose-Headers", "X-Sentry-Rate-Limits, Retry-After"))
_PREFLIGHT = (
    ("Access-Control-Allow-Methods", "POST"),
    ("Access-Control-Allow-Headers", "Authorization, Content-Encoding, Content-Type, X-Sentry-Auth, *"),
    ("Access-Control-Max-Age", "3600"),
)

log = logging.getLogger(__name__)


def is_ingest_path(path: str) -> bool:
    return _INGEST_PATH.fullmatch(path) is not None


class CollectorRoutes:
    def __init__(
        self, settings: Settings, store: Store, ingest: Ingest, fallback: "WSGIApplication | None" = None
    ) -> None:
        """`fallback` serves every other path."""
        self._settings = settings
        self._store, self._ingest = store, ingest
        self._fallback = fallback or Response("This server only takes events.\n", 404)
        self._large_upload = threading.Lock()  # reading a log takes several times its size

    def __call__(self, environ: "WSGIEnvironment", start_response: "StartResponse") -> Iterable[bytes]:
        apply_forwarding(environ, self._settings.trusted_proxies)
        path = environ.get("PATH_INFO", "")
        request = Request(environ, populate_request=False)
        if route := _INGEST_PATH.fullmatch(path):
            return self._take(request, route, start_response)
        if path == "/healthz":
            return self._health()(environ, start_response)
        if path == "/metrics":
            return self._metrics(request)(environ, start_response)
        with self._large_upload if (request.content_length or 0) > SMALL_BYTES else nullcontext():
            body = self._fallback(environ, start_response)
        if request.method != "GET":
            self._ingest.keys.forget_projects()  # a key may have been revoked, or a fix written
        return body

    def _take(self, request: Request, route: re.Match[str], start_response: "StartResponse") -> Iterable[bytes]:
        """The commit waits until the answer is read. So a server that first begins other requests has them share it."""
        if request.method == "OPTIONS":
            return Response(status=204, headers=_CORS + _PREFLIGHT)(request.environ, start_response)
        started, cpu_s = time.perf_counter(), time.thread_time()
        try:
            finish = self._begin(request, route)
        except Exception as error:  # noqa: BLE001
            refusal = _refusal_for(error, request, route)
            finish = lambda: refusal  # noqa: E731
        begin_cpu_s = time.thread_time() - cpu_s

        def answer() -> Iterator[bytes]:
            cpu_s = time.thread_time() - begin_cpu_s
            try:
                response = finish()
            except Exception as error:  # noqa: BLE001
                response = _refusal_for(error, request, route)
            cpu_s, malformed = time.thread_time() - cpu_s, response.status_code in (400, 413)
            self._ingest.rates.charge_work(request.remote_addr or "", cpu_s, malformed=malformed)
            metrics.requests.labels(route[2] or route[3], response.status_code).inc()
            metrics.request_seconds.observe(time.perf_counter() - started)
            start_response(response.status, [*response.headers, *_CORS])
            yield response.get_data()

        return answer()

    def _begin(self, request: Request, route: re.Match[str]) -> Callable[[], Response]:
        if request.method != "POST":
            response = _refusal(request, route, 405, "This route takes POST requests.")
            response.headers["Allow"] = "OPTIONS, POST"
            return lambda: response
        if route[3]:
            return otlp_routes.take(self._ingest, request, _SIGNALS.get(route[3]))
        return sentry_routes.take(self._ingest, request, int(route[1]), enveloped=route[2] == "envelope")

    def _health(self) -> Response:
        try:
            self._store.check_health()
        except StoreUnavailable as error:
            log.error("%s", error)
            return Response("The database is unavailable or full.\n", 503, {"Retry-After": str(UNAVAILABLE_RETRY_S)})
        return Response("ok\n")

    def _metrics(self, request: Request) -> Response:
        token = self._settings.metrics_token
        if token is None:
            return Response("Metrics are off. Set TENSORTRIAGE_METRICS_TOKEN to turn them on.\n", 404)
        given = request.headers.get("Authorization", "")
        if not hmac.compare_digest(given.encode(), f"Bearer {token.get_secret_value()}".encode()):
            return Response("Send the metrics token as a bearer token.\n", 401, {"WWW-Authenticate": "Bearer"})
        return Response(generate_latest(metrics.REGISTRY), content_type=CONTENT_TYPE_LATEST)


def _refusal_for(error: Exception, request: Request, route: re.Match[str]) -> Response:
    if isinstance(error, Refusal):
        log.info("Refused %s from %s: %s", route[0], request.remote_addr, error)
        if isinstance(error, OverRate):
            pause = not isinstance(error, OverQuota)
            return _refusal(request, route, 429, str(error), error.retry_after_s, pause=pause)
        return _refusal(request, route, _STATUSES[type(error)], str(error))
    if isinstance(error, StoreUnavailable):
        log.error("%s", error)
        return _refusal(request, route, 503, "The database is unavailable. Send this again.", UNAVAILABLE_RETRY_S)
    log.error("Failed on %s from %s", route[0], request.remote_addr, exc_info=error)
    return _refusal(request, route, 500, "The collector failed on this request. Its log says why.")


def _refusal(
    request: Request, route: re.Match[str], status: int, message: str, retry_after_s: int = 0, *, pause: bool = False
) -> Response:
    if route[3]:
        response = otlp_routes.refusal(request, status, message)
    else:
        response = sentry_routes.refusal(403 if status == 401 else status, message, retry_after_s if pause else None)
    if retry_after_s:
        response.headers["Retry-After"] = str(retry_after_s)
    return response
