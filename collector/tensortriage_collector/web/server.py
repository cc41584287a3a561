"""waitress, made fit to face the internet: idle connections make room, refusals arrive, and stopping drains."""

import contextlib
import copy
import logging
import socket
import time
from typing import TYPE_CHECKING, Any

from waitress import wasyncore
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.receiver import ChunkedReceiver
from waitress.server import TcpWSGIServer
from waitress.task import ErrorTask
from waitress.utilities import BadRequest, Error

from tensortriage_collector import metrics
from tensortriage_collector.protocols.payloads import MAX_BODY_BYTES
from tensortriage_collector.web.routes import UNAVAILABLE_RETRY_S, is_ingest_path

if TYPE_CHECKING:
    from _typeshed.wsgi import WSGIApplication

THREADS = 16  # mostly waiting for a commit, which they share
MAX_CONNECTIONS = 500  # select() on Windows stops at 512
MAX_HEADER_BYTES = 32 * 1024
IDLE_TIMEOUT_S = 60
DRAIN_TIMEOUT_S = 8  # Docker kills a container 10 s after SIGTERM

_IN_MEMORY_BYTES = 64 * 1024  # of each body; the rest waits in a temporary file
_DISCARD_S = 10
_STALLED_S = 2

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::", backlog=1024)


class _NoRoom(Error):
    code, reason = 503, "Service Unavailable"

    def to_response(self, ident: str | None = None) -> Any:
        status, headers, body = super().to_response(ident)
        return status, [*headers, ("Retry-After", str(UNAVAILABLE_RETRY_S))], body


class _Parser(HTTPRequestParser):
    path: str

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if is_ingest_path(self.path):
            self.adj = copy.copy(self.adj)
            self.adj.max_request_body_size = MAX_BODY_BYTES + 1

    def received(self, data: bytes) -> int:
        try:
            consumed = super().received(data)
        except OSError as error:
            log.error("A request's body cannot be kept in the temporary folder: %s", error)
            with contextlib.suppress(OSError):
                self.close()
            self.error, self.completed, self.body_rcv = _NoRoom("The disk is full. Send this again."), True, None
            return len(data)
        body = self.body_rcv
        if isinstance(body, ChunkedReceiver) and len(body.control_line) + len(body.trailer) > MAX_HEADER_BYTES:
            self.error = BadRequest("A chunk's size line or the trailer is too long.")  # waitress keeps them in memory
            self.completed = True
        return consumed


class _RefusalTask(ErrorTask):
    channel: "_Channel"

    def execute(self) -> None:
        self.channel.refused = True
        super().execute()


class _Channel(HTTPChannel):
    """Closing on a client that is still sending resets the connection, and it never reads its 413. So read on."""

    parser_class = _Parser
    error_task_class = _RefusalTask
    refused = False
    _discard_until: float | None = None

    def received(self, data: bytes) -> bool:
        if self._discard_until is None:
            return super().received(data)
        self.will_close = time.monotonic() > self._discard_until
        return False

    def writable(self) -> bool:
        """A short answer is sent whole once it is complete. waitress would otherwise spin until then."""
        return bool(super().writable()) and not (self.requests and 0 < self.total_outbufs_len < self.adj.send_bytes)

    def handle_close(self) -> None:
        if self.refused and self.connected and self.socket and self._discard_until is None:
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)
                self._discard_until = time.monotonic() + _DISCARD_S
                self.will_close = False
                return
        super().handle_close()

    def is_busy(self) -> bool:
        arriving = self.request is not None and time.time() - self.last_activity < _STALLED_S
        return bool(self.requests or self.total_outbufs_len or arriving)


class HttpServer(TcpWSGIServer):
    channel_class = _Channel
    active_channels: dict[int, _Channel]  # type: ignore[assignment]
    trigger: wasyncore.dispatcher  # type: ignore[assignment]

    def __init__(self, application: "WSGIApplication", listener: socket.socket, max_body_bytes: int) -> None:
        """`max_body_bytes` is for the routes that are not the collector's own."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every request that has to wait
        self._sockets: dict[int, Any] = {}
        self._stopping = False
        adjustments = Adjustments(
            threads=THREADS,
            connection_limit=MAX_CONNECTIONS + 10,
            channel_timeout=IDLE_TIMEOUT_S,
            cleanup_interval=5,
            max_request_header_size=MAX_HEADER_BYTES,
            max_request_body_size=max_body_bytes + 1,
            inbuf_overflow=_IN_MEMORY_BYTES,
            outbuf_overflow=4 * _IN_MEMORY_BYTES,
            recv_bytes=_IN_MEMORY_BYTES,
            clear_untrusted_proxy_headers=False,  # `proxies` reads them
            log_socket_errors=False,
            ident="tensortriage",
        )
        adjustments.send_bytes = 16 * 1024
        address = (listener.family, listener.type, listener.proto, listener.getsockname())
        super().__init__(
            application, self._sockets, _sock=listener, adj=adjustments, sockinfo=address, bind_socket=False
        )
        metrics.connections.set_function(lambda: len(self.active_channels))

    def handle_accept(self) -> None:
        waiting = [channel for channel in self.active_channels.values() if not channel.requests]
        super().handle_accept()
        if waiting and len(self.active_channels) > MAX_CONNECTIONS:
            idlest = min(waiting, key=lambda channel: channel.last_activity)
            idlest.refused = False
            idlest.handle_close()
            metrics.evicted_connections.inc()

    def stop(self) -> None:
        """Make `run` drain and return. A signal handler may call this."""
        self._stopping = True

    def run(self) -> None:
        while not self._stopping:
            self._poll(timeout_s=0.25)
        wasyncore.dispatcher.close(self)  # only the listener
        deadline = time.monotonic() + DRAIN_TIMEOUT_S
        self._poll(timeout_s=0)
        while time.monotonic() < deadline and self._close_idle_channels():
            self._poll(timeout_s=0.05)
        self.task_dispatcher.shutdown(timeout=1)
        self.trigger.close()

    def _poll(self, timeout_s: float) -> None:
        wasyncore.loop(timeout_s, use_poll=True, map=self._sockets, count=1)

    def _close_idle_channels(self) -> bool:
        """Returns whether any channel is left."""
        for channel in list(self.active_channels.values()):
            if not channel.is_busy():
                channel.handle_close()
        return bool(self.active_channels)
