"""Reads the names and shapes in what `torch.save` wrote. It follows the pickle's opcodes and calls nothing."""

import io
import pickletools
import zipfile
from collections.abc import Callable, Iterator
from math import prod
from typing import Any, BinaryIO, NamedTuple

from tensortriage_core.knowledge import knowledge
from tensortriage_core.models.contents import MAX_HEADER_BYTES, MAX_TENSORS, Header, Layout, Stored, checked_shape

MAX_OPCODES = 2_000_000  # A tensor takes about 30.
MAX_DEPTH = 4  # of dicts within dicts
MAX_NAME = 300

_ZIP_END, _ZIP_END_WITHIN = b"PK\x05\x06", 2**16 + 22
_OLD_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # Before torch 1.6, a file was five pickles and then the data.
_OLD_BYTES = 2 * 2**20
_NOT_WEIGHTS = ("optimizer", "optimizer_states", "optimizer_state_dict")
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, TimeoutError)


class _Name(NamedTuple):
    """A class or a function that the pickle names."""

    name: str


class _Tensor(NamedTuple):
    place: tuple[str, str]  # its storage, and its offset there
    stored: Stored


def read_zip(file: BinaryIO, size: int, out_of_time: Callable[[], bool]) -> Header:
    file.seek(max(0, size - _ZIP_END_WITHIN))
    tail = file.read(_ZIP_END_WITHIN)
    if (end := tail.rfind(_ZIP_END)) < 0:
        return Header("truncated")
    if int.from_bytes(tail[end + 12 : end + 16], "little") > MAX_HEADER_BYTES:  # the size of the listing
        return Header("zip")
    try:
        with zipfile.ZipFile(file) as archive:
            member = next(it for it in archive.infolist() if it.filename.endswith("/data.pkl"))
            if member.compress_type != zipfile.ZIP_STORED:  # torch never compresses it.
                return Header("zip")
            with archive.open(member) as opened:
                pickle = io.BytesIO(opened.read(MAX_HEADER_BYTES))
        return Header("zip", layout=_layout(_Machine(out_of_time).run(pickle)))
    except (zipfile.BadZipFile, StopIteration, RuntimeError, EOFError, OSError, *_UNREADABLE):
        return Header("zip")


def read_pickles(file: BinaryIO, out_of_time: Callable[[], bool]) -> Header:
    file.seek(0)
    pickles = io.BytesIO(start := file.read(_OLD_BYTES))
    if _OLD_MAGIC not in start[:32]:
        return Header("pickle")
    try:
        layout = _layout([_Machine(out_of_time).run(pickles) for _ in range(4)][-1])
    except _UNREADABLE:
        return Header("pickle")
    return Header("pickle", layout=layout)


def _layout(saved: object) -> Layout:
    tensors, places = {}, set()
    for name, tensor in _named(saved, "", set()):
        tensors[name] = tensor.stored._replace(size_bytes=0) if tensor.place in places else tensor.stored
        places.add(tensor.place)
        if len(tensors) > MAX_TENSORS:
            raise ValueError("No model has so many tensors in one file.")
    return Layout(tensors)


def _named(value: object, name: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, _Tensor]]:
    if isinstance(value, _Tensor):
        yield name, value
    elif isinstance(value, dict) and id(value) not in seen and depth < MAX_DEPTH:
        seen.add(id(value))
        for key, item in value.items():
            if key not in _NOT_WEIGHTS:
                yield from _named(item, f"{name}.{key[:MAX_NAME]}".lstrip("."), seen, depth + 1)


class _Machine:
    """Builds dicts, tuples, plain values and descriptions of tensors. Anything else becomes None."""

    def __init__(self, out_of_time: Callable[[], bool]) -> None:
        self._out_of_time = out_of_time
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def run(self, pickle: BinaryIO) -> object:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(pickle)):
            if count > MAX_OPCODES or (count % 4096 == 0 and self._out_of_time()):
                raise TimeoutError
            if opcode.name == "MARK":
                self._marks.append(len(self._stack))
            elif opcode.name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
                self._memo[len(self._memo) if argument is None else argument] = self._stack[-1]
            elif opcode.name in ("BINGET", "LONG_BINGET"):
                self._stack.append(self._memo[argument or 0])
            elif opcode.name != "STOP":
                taken = self._take(opcode.stack_before)
                self._stack += [_result(opcode.name, argument, taken)] * len(opcode.stack_after)
        return self._stack[-1]

    def _take(self, wanted: list[pickletools.StackObject]) -> list[Any]:
        if pickletools.markobject in wanted:
            start = self._marks.pop() - wanted.index(pickletools.markobject)
        else:
            start = len(self._stack) - len(wanted)
        taken = self._stack[start:]
        del self._stack[start:]
        return taken


def _result(opcode: str, argument: Any, taken: list[Any]) -> object:
    if opcode == "EMPTY_DICT":
        return {}
    if "TUPLE" in opcode:
        return tuple(taken)
    if opcode in ("GLOBAL", "STACK_GLOBAL"):
        return _Name((argument or taken[1])[-MAX_NAME:].rpartition(" ")[2])
    if opcode in ("SETITEM", "SETITEMS") and isinstance(taken[0], dict):
        taken[0].update(pair for pair in zip(taken[1::2], taken[2::2], strict=True) if type(pair[0]) is str)
    if opcode in ("SETITEM", "SETITEMS", "BUILD", "BINPERSID"):
        return taken[0]
    if opcode == "REDUCE" and isinstance(taken[0], _Name):
        return _called(taken[0].name, taken[1])
    return argument


def _called(function: str, arguments: tuple[Any, ...]) -> object:
    if function == "OrderedDict":
        return {}
    if function.startswith("_rebuild_parameter"):
        return arguments[0]
    if not function.startswith("_rebuild_tensor"):
        return None
    (_, storage_class, storage, *_), offset, sizes = arguments[:3]
    kind = arguments[6] if function == "_rebuild_tensor_v3" else storage_class
    dtype, value_bytes = knowledge("model_formats")["torch_types"].get(kind.name, ("", 1))
    if type(storage) is not str or type(offset) is not int:
        raise ValueError("This is no place in a storage.")
    shape = checked_shape(sizes)
    return _Tensor((storage, hex(offset)), Stored(dtype, shape, prod(shape) * value_bytes))
