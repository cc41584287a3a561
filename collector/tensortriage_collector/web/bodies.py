"""Decodes request bodies, and tells the small ones, which share a turn, from those that need their own."""

from collections.abc import Callable

from werkzeug import Request

from tensortriage_collector.protocols.batch import Batch
from tensortriage_collector.protocols.payloads import MAX_BODY_BYTES, inflate, too_large

SMALL_BYTES = 256 * 1024
SMALL_EVENTS = 16
START_BYTES = 132 * 1024  # which can be read before the rest has arrived; zstd needs a whole block of 128 KiB
SHARES_TURN = "tensortriage.shares_turn"  # in the environment of a request that others wait behind


class NeedsOwnTurn(BaseException):
    """The request is to be run again, with the large ones. It has changed nothing, and no handler catches this."""


def encoding_of(request: Request) -> str:
    return str(request.environ.get("HTTP_CONTENT_ENCODING", ""))


def decoded(request: Request, decode: Callable[[bytes], Batch], start: bytes = b"") -> Batch:
    """`start` is what has been read of the body."""
    shares_turn = SHARES_TURN in request.environ
    limit = SMALL_BYTES if shares_turn else MAX_BODY_BYTES
    body = start + request.stream.read(limit + 1 - len(start))
    data = inflate(body, encoding_of(request), limit) if len(body) <= limit else None
    if data is None:
        raise NeedsOwnTurn if shares_turn else too_large()
    batch = decode(data)
    if shares_turn and len(batch.events) > SMALL_EVENTS:
        raise NeedsOwnTurn
    return batch
