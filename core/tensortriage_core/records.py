"""Moves typed records to and from JSON values, and holds them to their size limits.

A record is a frozen dataclass. Its fields are the allow-list: `load` drops every key that is not a field and
every value of the wrong type, so whatever it returns can be trusted.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from datetime import datetime, timezone
from functools import cache
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

MAX_TEXT = 300
MAX_ITEMS = 64
MAX_INTEGER = 2**63 - 1

R = TypeVar("R")
TextEdit = Callable[[str], str]
_Loader = Callable[[Any], Any]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ELLIPSIS = " … "


@dataclass(frozen=True)
class Limit:
    """The most characters or items that a field holds, in place of `MAX_TEXT` or `MAX_ITEMS`."""

    size: int
    each: int = MAX_TEXT  # the most characters in each item


_TEXT_LIMIT = Limit(MAX_TEXT)
_ITEMS_LIMIT = Limit(MAX_ITEMS)


def clip_text(text: str, limit: int = MAX_TEXT) -> str:
    """Make text storable and no longer than `limit`, keeping both ends: a message's reason is often its last line."""
    if len(text) > limit:
        tail = (limit - len(_ELLIPSIS)) // 3
        text = text[: limit - len(_ELLIPSIS) - tail] + _ELLIPSIS + text[-tail:]
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def clip_items(items: Sequence[R], limit: int = MAX_ITEMS) -> tuple[R, ...]:
    """Keep at most `limit` items, from both ends and mostly from the last: innermost frames, latest samples."""
    if len(items) <= limit:
        return tuple(items)
    head = limit // 4
    return (*items[:head], *items[head - limit :])


def limit_of(kind: type, field: str) -> int:
    """The size limit that a record declares for one of its fields."""
    limit = _field_limits(kind)[field]
    if limit is None:
        raise LookupError(f"{kind.__name__}.{field} declares no limit.")
    return limit.size


def field_type(kind: Any, field: str) -> Any:
    """A field's type, without `| None`. None if the record has no such field."""
    return _hints(kind).get(field, (None, None))[0]


def dump(value: Any) -> Any:
    """A record as strict JSON. Unknown fields are left out; NaN and the infinities become "nan", "inf" and "-inf"."""
    kind: type = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, tuple | list):
        return [dump(item) for item in value]
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if not is_dataclass(value):
        return value
    known = ((name, getattr(value, name)) for name in _field_limits(kind))
    return {name: dump(item) for name, item in known if item is not None and item != () and item != {}}


def load(kind: type[R], data: object) -> R | None:
    """Build a record from untrusted JSON, or None if that is no object or lacks a required field."""
    record: R | None = _loader(kind)(data)
    return record


def rewrite(value: R, edit: TextEdit, limit: Limit | None = None) -> R:
    """Apply `edit` to every text in a record, then the size limits. What does not change is not copied."""
    result: Any = value
    if isinstance(value, str):
        result = clip_text(edit(value), (limit or _TEXT_LIMIT).size)
    elif isinstance(value, tuple):
        limit = limit or _ITEMS_LIMIT
        result = clip_items(value, limit.size)
        if not all(map(_is_figures, set(map(type, result)))):
            each = None if limit.each == MAX_TEXT else Limit(limit.each)
            result = tuple([rewrite(item, edit, each) for item in result])
    elif isinstance(value, dict):
        result = {
            clip_text(edit(key)): clip_text(edit(item)) if type(item) is str else rewrite(item, edit)
            for key, item in islice(value.items(), MAX_ITEMS)
        }
    else:
        changes = {}
        for name, size in _wordy_fields(cast(type, type(value))):
            if (old := getattr(value, name)) and (new := rewrite(old, edit, size)) is not old:
                changes[name] = new
        return replace(value, **changes) if changes else value  # type: ignore[type-var]
    return value if result == value else result


@cache
def _wordy_fields(kind: type) -> tuple[tuple[str, Limit | None], ...]:
    """A record's fields that are not plain numbers, with their limits."""
    hints = _hints(kind) if is_dataclass(kind) else {}
    return tuple((name, limit) for name, (hint, limit) in hints.items() if hint not in (int, float, bool))


@cache
def _is_figures(kind: Any) -> bool:
    """Whether a record holds numbers alone, as the many samples of a timeline do."""
    if get_origin(kind) is tuple:
        return _is_figures(get_args(kind)[0])
    if not is_dataclass(kind):
        return kind in (int, float)
    return all(_is_figures(hint) for hint, _ in _hints(cast(type, kind)).values())


@cache
def _hints(kind: type) -> dict[str, tuple[Any, Limit | None]]:
    """Each field's type, without `| None` and `Annotated`, and its own limit if it has one."""
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: _unwrap(hints[field.name]) for field in fields(kind)}


@cache
def _field_limits(kind: type) -> dict[str, Limit | None]:
    return {name: limit for name, (_, limit) in _hints(kind).items()}


def _unwrap(hint: Any) -> tuple[Any, Limit | None]:
    if get_origin(hint) is Annotated:
        inner, limit = get_args(hint)
        return _unwrap(inner)[0], limit
    if get_origin(hint) in (Union, UnionType):
        options = [option for option in get_args(hint) if option is not NoneType]
        if len(options) == 1:
            return _unwrap(options[0])
    return hint, None


@cache
def _record_loader(kind: type) -> _Loader:
    loaders = {name: _loader(hint, limit) for name, (hint, limit) in _hints(kind).items()}
    required = {field.name for field in fields(kind) if field.default is MISSING and field.default_factory is MISSING}
    integers = {name for name, loader in loaders.items() if loader is _load_integer}

    def load_record(data: Any) -> Any:
        if not isinstance(data, dict):
            return data if type(data) is kind else None  # a decoder may have built it already
        values = {}
        for name, raw in data.items():
            if type(raw) is int and name in integers and 0 <= raw <= MAX_INTEGER:  # most values, without a call
                values[name] = raw
            elif name in loaders and (value := loaders[name](raw)) is not None:
                values[name] = value
        return kind(**values) if required <= values.keys() else None

    return load_record


def _loader(hint: Any, limit: Limit | None = None) -> _Loader:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is str:
        size = (limit or _TEXT_LIMIT).size
        return lambda raw: clip_text(raw, size) if isinstance(raw, str) else None
    if origin is Literal:
        return lambda raw: raw if isinstance(raw, str) and raw in arguments else None
    if origin is tuple:
        limit = limit or _ITEMS_LIMIT
        return _tuple_loader(_loader(arguments[0], Limit(limit.each)), limit.size)
    if origin is dict:
        return _dict_loader(_loader(arguments[1]))
    if origin in (Union, UnionType):
        options = [_loader(option, limit) for option in arguments]
        return lambda raw: next((value for option in options if (value := option(raw)) is not None), None)
    return _SCALARS.get(hint) or _record_loader(hint)


def _tuple_loader(load_item: _Loader, limit: int) -> _Loader:
    def load_tuple(raw: Any) -> Any:
        if not isinstance(raw, (list, tuple)):
            return None
        return tuple([item for item in map(load_item, clip_items(raw, limit)) if item is not None])

    return load_tuple


def _dict_loader(load_item: _Loader) -> _Loader:
    def load_dict(raw: Any) -> Any:
        if not isinstance(raw, dict):
            return None
        pairs = ((clip_text(str(key)), load_item(item)) for key, item in islice(raw.items(), MAX_ITEMS))
        return {key: item for key, item in pairs if item is not None}

    return load_dict


def _load_integer(raw: Any) -> int | None:
    return raw if type(raw) is int and abs(raw) <= MAX_INTEGER else None


def _load_float(raw: Any) -> float | None:
    if type(raw) is float or _load_integer(raw) is not None or raw in ("nan", "inf", "-inf"):
        return float(raw)
    return None


def _load_time(raw: Any) -> datetime | None:
    try:
        time = datetime.fromisoformat(raw.replace("Z", "+00:00"))
        return time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (AttributeError, OverflowError, ValueError):
        return None


_SCALARS: dict[Any, _Loader] = {
    bool: lambda raw: raw if type(raw) is bool else None,
    int: _load_integer,
    float: _load_float,
    datetime: _load_time,
}
