"""Inflates and parses what strangers send, within fixed bounds of memory."""

import io
import json
import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

from tensortriage_collector.errors import Invalid

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MIB = 1024 * 1024
MAX_BODY_BYTES = 20 * MIB  # as sent, and again once inflated
MAX_JSON_BYTES = 5 * MIB
MAX_JSON_VALUES = 200_000  # two bytes of JSON can become 200 bytes of Python objects

_MAX_STREAMS = 100
_LENIENT = json.JSONDecoder(strict=False)
_NOT_MARKS = bytes(set(range(256)) - set(b'",[{'))


class TooLarge(Invalid):
    """A size limit was passed."""


class Unsupported(Invalid):
    """The body's type or encoding is not one that is read."""


def too_large() -> TooLarge:
    return TooLarge(f"The body is over {MAX_BODY_BYTES // MIB} MiB, as sent or once inflated. Send less at once.")


def inflate(body: bytes, encoding: str, limit: int) -> bytes | None:
    """Undo a `Content-Encoding`. None if that makes more than `limit` bytes, which is found without making them."""
    data = inflate_start(body, encoding, limit + 1)
    return data if len(data) <= limit else None


def inflate_start(body: bytes, encoding: str, size: int) -> bytes:
    """Stops once it has `size` bytes, so the body may be cut short after those."""
    inflater = _INFLATERS.get(encoding.strip().lower())
    if inflater is None:
        raise Unsupported("Content-Encoding must be gzip, deflate, br, zstd or identity.")
    try:
        return inflater(body, size)
    except (zlib.error, brotli.error, zstd.ZstdError, EOFError) as error:
        raise Invalid(f"The body is cut short or is not what its Content-Encoding says: {error}.") from None


def check_json_size(data: bytes, what: str) -> None:
    if len(data) > MAX_JSON_BYTES:
        raise TooLarge(f"{what} is over {MAX_JSON_BYTES // MIB} MiB of JSON. Send less at once.")
    if len(data) > MAX_JSON_VALUES and _count_values(data) > MAX_JSON_VALUES:
        raise TooLarge(f"{what} holds over {MAX_JSON_VALUES:,} JSON values. Send less at once.")


def parse_object(data: bytes, what: str) -> dict[str, Any]:
    """One JSON object. NaN and lone surrogates are let through, since real SDKs send them."""
    check_json_size(data, what)
    try:
        value = _LENIENT.decode(data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise Invalid(f"{what} is nested too deeply.") from None
    except ValueError as error:
        raise Invalid(f"{what} is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise Invalid(f"{what} must be a JSON object.")
    return value


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    """A string as it is and a number as text. Anything else is empty."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) in (int, float) else ""


def _count_values(data: bytes) -> int:
    """At most how many values a parser would make. Commas and brackets inside strings do not count."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(None, _NOT_MARKS).replace(b'""', b"")
    if marks.count(b'"') > 2 * MAX_JSON_VALUES:
        return len(marks)
    return sum(map(len, marks.split(b'"')[::2]))


def _streams(start: Callable[[], Any]) -> Callable[[bytes, int], bytes]:
    """An inflater for a format whose streams may follow one another."""

    def inflate_streams(body: bytes, stop: int) -> bytes:
        data = b""
        for _ in range(_MAX_STREAMS):
            if not body or len(data) >= stop:
                return data
            stream = start()
            data += stream.decompress(body, stop - len(data))
            if not stream.eof and len(data) < stop:
                raise EOFError("it ends early")
            body = stream.unused_data
        raise TooLarge(f"The body holds over {_MAX_STREAMS} compressed streams. Compress it as one.")

    return inflate_streams


def _inflate_brotli(body: bytes, stop: int) -> bytes:
    stream = brotli.Decompressor()
    data = io.BytesIO()
    while not stream.is_finished() and data.tell() < stop:
        # The library may overshoot its limit by as much again, so ask for little at a time.
        piece = stream.process(body, output_buffer_limit=min(stop, MIB))
        if not piece and not stream.is_finished():
            raise EOFError("it ends early")
        data.write(piece)
        body = b""
    return data.getvalue()


_inflate_zlib = _streams(lambda: zlib.decompressobj(wbits=32 + zlib.MAX_WBITS))  # gzip or zlib, by its header
_INFLATERS: dict[str, Callable[[bytes, int], bytes]] = {
    "": lambda body, stop: body,
    "identity": lambda body, stop: body,
    "gzip": _inflate_zlib,
    "x-gzip": _inflate_zlib,
    "deflate": _inflate_zlib,
    "br": _inflate_brotli,
    "zstd": _streams(zstd.ZstdDecompressor),
}
