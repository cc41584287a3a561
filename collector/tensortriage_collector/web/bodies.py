"""Decodes request bodies so that the memory they need does not grow with the number of requests."""

import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from werkzeug import Request

from tensortriage_collector.protocols.batch import Batch
from tensortriage_collector.protocols.payloads import MAX_BODY_BYTES, inflate, inflate_start, too_large

SMALL_BYTES = 256 * 1024
START_BYTES = 132 * 1024  # which can be read before the rest has arrived; zstd needs a whole block of 128 KiB
OTHER_CPU_S = "tensortriage.other_cpu_s"  # in a request's environment: the time that another thread gave it

T = TypeVar("T")

# Threads, and not locks: glibc keeps what a thread frees for that thread, so each would come to hold its largest body.
_large_turns = ThreadPoolExecutor(1, "large-body")
_window_turns = ThreadPoolExecutor(1, "inflating")  # br and zstd take megabytes for a window, however short the body
_small_turn = threading.Lock()


def inflated_start(request: Request, body: bytes, size: int) -> bytes:
    encoding = request.environ.get("HTTP_CONTENT_ENCODING", "")
    if encoding in ("", "gzip"):
        return inflate_start(body, encoding, size)
    return _on(_window_turns, request, lambda: inflate_start(body, encoding, size))


def with_decoded(request: Request, start: bytes, decode: Callable[[bytes], Batch], use: Callable[[Batch], T]) -> T:
    """Small bodies take turns to be decoded. Large ones have their own queue, and keep their turn until used.

    `start` is what has been read of the body.
    """

    def use_large() -> T:
        body = start + request.stream.read(MAX_BODY_BYTES + 1)
        encoding = request.environ.get("HTTP_CONTENT_ENCODING", "")
        data = inflate(body, encoding, MAX_BODY_BYTES) if len(body) <= MAX_BODY_BYTES else None
        if data is None:
            raise too_large()
        batch = decode(data)
        del body, data
        return use(batch)

    start += request.stream.read(SMALL_BYTES + 1 - len(start))
    if len(start) > SMALL_BYTES or len(small := inflated_start(request, start, SMALL_BYTES + 1)) > SMALL_BYTES:
        return _on(_large_turns, request, use_large)
    with _small_turn:
        batch = decode(small)
    return use(batch)


def _on(thread: ThreadPoolExecutor, request: Request, work: Callable[[], T]) -> T:
    def timed() -> T:
        cpu_s = time.thread_time()
        try:
            return work()
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # or the body stays until the next garbage collection
            raise
        finally:
            request.environ[OTHER_CPU_S] = request.environ.get(OTHER_CPU_S, 0) + time.thread_time() - cpu_s

    return thread.submit(timed).result()
