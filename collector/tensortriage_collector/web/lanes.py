"""The threads on which the application runs.

Small ingest requests take one thread together: all that wait are begun, and then all are finished, so they share a
commit and no time goes on switching threads. Large ones take another thread, one at a time, so the memory that they
need does not grow with their number. Pages have a pool.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from tensortriage_collector.web.bodies import SHARES_TURN, NeedsOwnTurn
from tensortriage_collector.web.routes import is_ingest_path

if TYPE_CHECKING:
    from _typeshed.wsgi import WSGIApplication

PAGE_THREADS = 16
MAX_TOGETHER = 64
MAX_WAIT_S = 25  # for a turn among the small requests; every other wait ends by itself

Environ = dict[str, Any]


class Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class Stuck(Exception):
    """The request has waited too long. It may still be stored, and then counts once when it is sent again."""


class Lanes:
    def __init__(self, application: "WSGIApplication") -> None:
        self._application = application
        self._small, self._large = ThreadPoolExecutor(1, "ingest"), ThreadPoolExecutor(1, "large-ingest")
        self._pages = ThreadPoolExecutor(PAGE_THREADS, "pages")
        self._waiting: list[tuple[Environ, asyncio.Future[Answer]]] = []
        self._serving: asyncio.Task[None] | None = None

    async def run(self, environ: Environ) -> Answer:
        """The application gets copies of `environ`, so that it can be run again."""
        loop, threads = asyncio.get_running_loop(), self._pages
        if is_ingest_path(environ["PATH_INFO"]):
            with suppress(NeedsOwnTurn):
                return await self._together(environ | {SHARES_TURN: True})
            environ["wsgi.input"].seek(0)
            threads = self._large
        return await loop.run_in_executor(threads, lambda: _begin(self._application, environ.copy())())

    def close(self) -> None:
        for threads in self._small, self._large, self._pages:
            threads.shutdown(wait=False, cancel_futures=True)

    async def _together(self, environ: Environ) -> Answer:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((environ, answer))
        if self._serving is None or self._serving.done():
            self._serving = loop.create_task(self._serve_waiting())
        return await answer

    async def _serve_waiting(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            turn, self._waiting = self._waiting[:MAX_TOGETHER], self._waiting[MAX_TOGETHER:]
            running = loop.run_in_executor(self._small, _run_all, self._application, [environ for environ, _ in turn])
            while not (await asyncio.wait([running], timeout=MAX_WAIT_S))[0]:
                for _, answer in (*turn, *self._waiting):
                    _settle(answer, Stuck())
                self._waiting = []
            for (_, answer), result in zip(turn, running.result(), strict=True):
                _settle(answer, result)


def _settle(answer: "asyncio.Future[Answer]", result: Answer | BaseException) -> None:
    if not answer.done():
        answer.set_result(result) if isinstance(result, Answer) else answer.set_exception(result)


def _run_all(application: "WSGIApplication", environs: list[Environ]) -> list[Answer | BaseException]:
    begun = [_outcome(_begin, application, environ) for environ in environs]
    return [finish if isinstance(finish, BaseException) else _outcome(finish) for finish in begun]


def _outcome(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except BaseException as error:  # noqa: BLE001 - It is raised again in the request that it belongs to.
        return error


def _begin(application: "WSGIApplication", environ: Environ) -> Callable[[], Answer]:
    """Call a WSGI application. The result reads its answer, and only then do the collector's routes commit."""
    head: list[Any] = []
    pieces: list[bytes] = []

    def start_response(status: str, headers: list[tuple[str, str]], _: object = None) -> Callable[[bytes], object]:
        head[:] = int(status[:3]), headers
        return pieces.append

    def finish() -> Answer:
        try:
            pieces.extend(rest)
        finally:
            if hasattr(rest, "close"):
                rest.close()
        return Answer(head[0], head[1], b"".join(pieces))

    rest = application(environ, start_response)
    return finish
