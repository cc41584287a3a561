"""The HTTP server: uvicorn reads and writes on one thread, and the application runs on others."""

import asyncio
import socket
import sys
from typing import TYPE_CHECKING

import uvicorn

from tensortriage_collector.settings import Settings
from tensortriage_collector.web.connections import IDLE_TIMEOUT_S, Connection, Connections
from tensortriage_collector.web.gateway import Gateway
from tensortriage_collector.web.lanes import Lanes

if sys.platform == "win32":
    from asyncio import SelectorEventLoop as new_event_loop  # the default loop stops listening after one failed accept

    _BACKLOG = 32  # also how many it accepts in one turn, before any can make room
else:
    from uvloop import new_event_loop

    _BACKLOG = 1024

if TYPE_CHECKING:
    from _typeshed.wsgi import WSGIApplication

DRAIN_TIMEOUT_S = 8  # Docker kills a container 10 s after SIGTERM

_STALLED_S = 2  # of silence, once the server is stopping


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::", backlog=_BACKLOG)


class HttpServer:
    def __init__(
        self, settings: Settings, application: "WSGIApplication", listener: socket.socket, max_body_bytes: int
    ) -> None:
        """`max_body_bytes` is for the routes that are not the collector's own."""
        self._listener, self._connections = listener, Connections()
        self._lanes = Lanes(application)
        config = uvicorn.Config(
            Gateway(settings, self._lanes, self._connections, max_body_bytes),
            http=type("Connection", (Connection,), {"neighbours": self._connections}),
            interface="asgi3",
            ws="none",
            lifespan="off",
            backlog=_BACKLOG,
            timeout_keep_alive=IDLE_TIMEOUT_S,
            timeout_graceful_shutdown=DRAIN_TIMEOUT_S,
            proxy_headers=False,  # `proxies` reads them
            server_header=False,
            access_log=False,
            log_config=None,
        )
        self._server = uvicorn.Server(config)

    def stop(self) -> None:
        """Make `run` drain and return. A signal handler may call this."""
        self._server.should_exit = True

    def run(self) -> None:
        loop = new_event_loop()
        try:
            loop.run_until_complete(self._serve())
        finally:
            self._lanes.close()
            loop.close()

    async def _serve(self) -> None:
        serving = asyncio.create_task(self._server.serve([self._listener]))
        while not serving.done():
            await asyncio.wait([serving], timeout=1)
            self._connections.close_silent(_STALLED_S if self._server.should_exit else IDLE_TIMEOUT_S)
        serving.result()
