"""Runs a WSGI application behind uvicorn, so that no thread ever waits for a client.

A short body is held in memory. A longer one goes to a temporary file, but only once the application, shown its start,
has asked for more. So whatever it refuses by its headers, such as a request with no key, never reaches the disk.
"""

import asyncio
import io
import logging
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from tensortriage_collector.protocols.payloads import MAX_BODY_BYTES, MIB
from tensortriage_collector.senders import network_of, used_up
from tensortriage_collector.settings import Settings
from tensortriage_collector.web.bodies import START_BYTES
from tensortriage_collector.web.connections import Connection, Connections
from tensortriage_collector.web.lanes import Answer, Lanes, Stuck
from tensortriage_collector.web.proxies import apply_forwarding
from tensortriage_collector.web.routes import UNAVAILABLE_RETRY_S, is_ingest_path

MAX_WAITING_BYTES = 512 * MIB  # of all bodies in temporary files
DISCARD_S = 10

Message = dict[str, Any]

log = logging.getLogger(__name__)


class _Gone(Exception):
    """The client has closed its connection."""


class _WantsMore(BaseException):
    """The application has read past the start of a body. No handler of its own catches this."""


class _Start(io.BytesIO):
    """To be read through a `BufferedReader`, which brings every way of reading down to these two."""

    def read(self, size: int | None = -1) -> bytes:
        raise _WantsMore

    def readinto(self, buffer: Any) -> int:
        if count := super().readinto(buffer):
            return count
        raise _WantsMore


class _Body:
    def __init__(self, receive: Callable[[], Awaitable[Message]]) -> None:
        self._receive = receive
        self.is_whole = False

    async def piece(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise _Gone
        self.is_whole = not message["more_body"]
        data: bytes = message["body"]
        return data


class Gateway:
    def __init__(self, settings: Settings, lanes: Lanes, connections: Connections, max_body_bytes: int) -> None:
        """`max_body_bytes` is for the routes that are not the collector's own."""
        self._settings, self._lanes, self._connections = settings, lanes, connections
        self._max_body_bytes = max_body_bytes
        self._waiting_bytes: Counter[str] = Counter()  # by network

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        body, connection = _Body(receive), self._connections.of(scope)
        try:
            answer = await self._answer(_environ(scope), body, connection) if connection else _CLOSED
            headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in answer.headers]
            await send({"type": "http.response.start", "status": answer.status, "headers": headers})
            await send({"type": "http.response.body", "body": answer.body, "more_body": not body.is_whole})
            if connection and not body.is_whole:
                await self._discard(body, connection)
                await send({"type": "http.response.body"})
        except _Gone:
            pass
        except RuntimeError:  # of several pipelined requests, uvicorn tells only the last that the client has gone
            if connection and not connection.transport.is_closing():
                raise

    async def _answer(self, environ: dict[str, Any], body: _Body, connection: Connection) -> Answer:
        limit = MAX_BODY_BYTES if is_ingest_path(environ["PATH_INFO"]) else self._max_body_bytes
        if int(environ.get("CONTENT_LENGTH", 0)) > limit:
            return _too_large(limit)
        start = b""
        while not body.is_whole and len(start) <= START_BYTES:
            start += await body.piece()
        if body.is_whole:
            return await self._run(environ | {"wsgi.input": io.BytesIO(start)}, connection)
        with suppress(_WantsMore):
            return await self._run(environ | {"wsgi.input": io.BufferedReader(_Start(start))}, connection)
        apply_forwarding(sender := environ.copy(), self._settings.trusted_proxies)
        network = network_of(sender["REMOTE_ADDR"])
        try:
            with tempfile.TemporaryFile() as file:
                return await self._through(file, start, body, limit, network, environ, connection)
        except OSError as error:
            log.error("A request's body cannot be kept in the temporary folder: %s", error)
            return _unavailable("The disk is full.")

    async def _through(
        self,
        file: IO[bytes],
        piece: bytes,
        body: _Body,
        limit: int,
        network: str,
        environ: dict[str, Any],
        connection: Connection,
    ) -> Answer:
        size, waiting = 0, self._waiting_bytes
        try:
            while True:
                if size + len(piece) > limit:
                    return _too_large(limit)
                if used_up(MAX_WAITING_BYTES - waiting.total(), by_address=waiting[network]):
                    return _unavailable("Too many large requests are arriving at once.")
                size += len(piece)
                waiting[network] += len(piece)
                file.write(piece)
                if body.is_whole:
                    file.seek(0)
                    return await self._run(environ | {"wsgi.input": file, "CONTENT_LENGTH": str(size)}, connection)
                piece = await body.piece()
        finally:
            waiting -= Counter({network: size})

    async def _run(self, environ: dict[str, Any], connection: Connection) -> Answer:
        connection.is_being_served = True
        try:
            return await self._lanes.run(environ)
        except Stuck:
            return _unavailable("The database is unavailable.")
        finally:
            connection.is_being_served, connection.heard_at = False, time.monotonic()

    async def _discard(self, body: _Body, connection: Connection) -> None:
        """Closing on a client that is still sending resets the connection, and it never reads its refusal."""
        closing = asyncio.get_running_loop().call_later(DISCARD_S, self._connections.close, connection)
        try:
            while not body.is_whole:
                await body.piece()
        finally:
            closing.cancel()


def _environ(scope: Message) -> dict[str, Any]:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0] if scope["client"] else "",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for raw_name, raw_value in scope["headers"]:
        if b"_" not in raw_name:  # X_Forwarded_For would pass for the header that a proxy wrote
            name, value = raw_name.decode("latin-1").upper().replace("-", "_"), raw_value.decode("latin-1")
            key = name if name in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{name}"
            environ[key] = f"{environ[key]}, {value}" if key in environ else value
    environ.pop("HTTP_TRANSFER_ENCODING", None)  # the server has undone it
    return environ


def _too_large(limit: int) -> Answer:
    return _plain(413, f"The request is larger than the {limit:,} bytes allowed here. Send less.")


def _unavailable(reason: str) -> Answer:
    return _plain(503, f"{reason} Send this again.", ("Retry-After", str(UNAVAILABLE_RETRY_S)))


def _plain(status: int, text: str, *headers: tuple[str, str]) -> Answer:
    body = f'{{"error": "{text}"}}'.encode()
    return Answer(status, [("Content-Type", "application/json"), ("Content-Length", str(len(body))), *headers], body)


_CLOSED = _unavailable("The connection was closed to make room.")
