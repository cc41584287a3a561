"""What uvicorn leaves to a proxy: idle connections make room, and what precedes a body has an end."""

import asyncio
import re
import sys
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tensortriage_collector import metrics

MAX_CONNECTIONS = 350 if sys.platform == "win32" else 500  # select() on Windows stops at 512, with those being accepted
MAX_HEADER_BYTES = 32 * 1024
MAX_PIPELINED = 16
IDLE_TIMEOUT_S = 60

_TOO_LONG = b"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
# Java's client offers HTTP/2 in this header, and httptools would then skip the request's body.
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r\n]*(?=\r\n|\Z)", re.IGNORECASE)


class Connections:
    def __init__(self) -> None:
        self._open: dict[object, Connection] = {}
        metrics.connections.set_function(lambda: len(self._open))

    def of(self, scope: dict[str, Any]) -> "Connection | None":
        return self._open.get((scope["client"], scope["server"]))

    def add(self, connection: "Connection") -> None:
        self._open[connection.client, connection.server] = connection
        if len(self._open) > MAX_CONNECTIONS:
            self.close(min(self._waiting(), key=lambda waiting: waiting.heard_at))
            metrics.evicted_connections.inc()

    def forget(self, connection: "Connection") -> None:
        if self._open.get((connection.client, connection.server)) is connection:
            del self._open[connection.client, connection.server]

    def close(self, connection: "Connection") -> None:
        self.forget(connection)
        connection.transport.abort()

    def close_silent(self, silence_s: float) -> None:
        for connection in self._waiting():
            connection.note_sending()
            if connection.heard_at < time.monotonic() - silence_s:
                self.close(connection)

    def _waiting(self) -> list["Connection"]:
        return [connection for connection in self._open.values() if not connection.is_being_served]


class Connection(HttpToolsProtocol):
    """It overrides only the callbacks that asyncio and httptools document."""

    neighbours: Connections

    heard_at = 0.0
    is_being_served = False  # the client waits for us, so its silence does not count
    _is_in_head = True
    _framing_bytes = 0  # since the last piece of a body: headers, chunk lines and trailers, which the parser keeps
    _unsent_bytes = 0
    _begun = 0  # requests in one read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.heard_at = time.monotonic()
        self.neighbours.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.neighbours.forget(self)
        super().connection_lost(exc)

    def note_sending(self) -> None:
        """A client that is still taking a long answer is not silent."""
        if (unsent_bytes := self.transport.get_write_buffer_size()) != self._unsent_bytes:
            self.heard_at, self._unsent_bytes = time.monotonic(), unsent_bytes

    def data_received(self, data: bytes) -> None:
        if self._framing_bytes > MAX_HEADER_BYTES:
            return  # refused; closing on a client that is still sending would reset it before it reads why
        self.heard_at, self._begun = time.monotonic(), 0
        if self._is_in_head:
            head, end, rest = data.partition(b"\r\n\r\n")
            if self._framing_bytes + len(head) > MAX_HEADER_BYTES:
                self._refuse()
                return
            data = _UPGRADE.sub(b"", head) + end + rest
        self._framing_bytes += len(data)
        super().data_received(data)
        if self._framing_bytes > MAX_HEADER_BYTES:
            self._refuse()

    def on_message_begin(self) -> None:
        self._begun += 1
        if self._begun > MAX_PIPELINED:
            raise ValueError("Too many requests at once.")  # which the parser answers with 400
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._is_in_head, self._framing_bytes = False, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_in_head, self._framing_bytes = True, 0
        super().on_message_complete()

    def _refuse(self) -> None:
        self._framing_bytes = MAX_HEADER_BYTES + 1
        if not self.transport.is_closing():
            self.transport.write(_TOO_LONG)
            asyncio.get_running_loop().call_later(1, self.transport.close)
