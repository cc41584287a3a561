"""The page's routes. ComfyUI has no login, so they answer only its own page on this machine. None runs or installs."""

import asyncio
import ipaddress
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from tensortriage.runtime.guard import guarded, suppress

QUESTIONS = ("overview", "unannounced", "failure", "preview", "consent", "changes", "models")
MAX_BODY_BYTES = 4096

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-", "tailscale-")
_NOT_LOCAL = "This is shown only to ComfyUI's own page, in a browser on the machine that runs it."


class BadRequest(Exception):
    """Its message is shown in the page."""


def add_routes(routes: web.RouteTableDef, answer: Callable[[str, dict[str, Any]], object]) -> None:
    def reply(question: str, given: dict[str, Any]) -> web.Response:
        with guarded("page"):
            try:
                return web.json_response(answer(question, given))
            except BadRequest as error:
                return _refusal(400, str(error))
        return _refusal(500, "tensortriage could not read this. TENSORTRIAGE_DEBUG=1 prints the reason.")

    async def handle(request: web.Request) -> web.Response:
        if not is_own_page(request.remote, request.headers):
            return _refusal(403, _NOT_LOCAL)
        given = None
        with suppress(ValueError, LookupError, RecursionError):
            given = await request.json() if 0 < (request.content_length or 0) <= MAX_BODY_BYTES else None
        if not isinstance(given, dict):
            return _refusal(400, f"The body must be a JSON object of at most {MAX_BODY_BYTES} bytes.")
        return await asyncio.to_thread(reply, request.path.rpartition("/")[2], given)

    for question in QUESTIONS:  # A browser states the origin of every POST.
        routes.post(f"/tensortriage/{question}")(handle)


def is_own_page(peer: str | None, headers: Mapping[str, str]) -> bool:
    """A tunnel or a proxy connects from this machine too, and so does a site whose name was pointed at it."""
    if any(name.lower().startswith(_PROXY_HEADERS) for name in headers):
        return False
    with suppress(ValueError):
        origin = urlsplit(headers.get("Origin", ""))
        is_local_name = origin.hostname in ("localhost", "0.0.0.0") or _is_loopback(origin.hostname)
        return is_local_name and origin.netloc == headers.get("Host") and _is_loopback(peer)
    return False


def _is_loopback(text: str | None) -> bool:
    address = ipaddress.ip_address(text or "")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _refusal(status: int, reason: str) -> web.Response:
    return web.json_response({"error": reason}, status=status)
