"""Decodes request bodies so that the memory they need does not grow with the number of requests."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from werkzeug import Request

from tensortriage_collector.protocols.batch import Batch
from tensortriage_collector.protocols.payloads import MAX_BODY_BYTES, inflate, too_large

SMALL_BYTES = 256 * 1024

_small_turn = threading.Lock()
_large_turn = threading.Lock()


@contextmanager
def decoded(request: Request, decode: Callable[[bytes], Batch]) -> Iterator[Batch]:
    """Small bodies take turns to be decoded. Large ones have their own queue, and keep their turn until stored."""
    encoding = request.environ.get("HTTP_CONTENT_ENCODING", "")

    def decode_within(body: bytes, limit: int) -> Batch | None:
        data = inflate(body, encoding, limit) if len(body) <= limit else None
        return None if data is None else decode(data)

    start = request.stream.read(SMALL_BYTES + 1)
    with _small_turn:
        batch = decode_within(start, SMALL_BYTES)
    if batch:
        yield batch
        return
    with _large_turn:
        batch = decode_within(start + request.stream.read(MAX_BODY_BYTES + 1), MAX_BODY_BYTES)
        if batch is None:
            raise too_large()
        yield batch
