"""Stands in for ComfyUI's server. It prints its port, and runs each graph that is posted to `/prompt`."""

import asyncio
import socket
from pathlib import Path

import execution
import nodes
from aiohttp import web


class PromptServer:
    def __init__(self):
        self.app, self.routes = web.Application(), web.RouteTableDef()

        @self.routes.post("/prompt")
        async def prompt(request):
            executor = execution.PromptExecutor()
            await asyncio.to_thread(executor.queue, await request.json())
            return web.json_response(executor.messages)

        @self.routes.get("/extensions")
        async def extensions(request):
            folders = nodes.EXTENSION_WEB_DIRS.items()
            return web.json_response(
                [f"/extensions/{name}/{it.name}" for name, folder in folders for it in Path(folder).glob("*.js")]
            )

    def add_routes(self):
        self.app.add_routes(self.routes)
        self.app.add_routes(web.static(f"/extensions/{name}", it) for name, it in nodes.EXTENSION_WEB_DIRS.items())
        self.app.add_routes([web.static("/", "web")])

    def serve(self):
        self.add_routes()
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        web.run_app(self.app, sock=listener, print=None)
