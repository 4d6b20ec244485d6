"""Reading pickled arrays, such as OpenGait's, without running any code that a pickle names.

numpy's constructors and dictionaries are unpickled as inert stand-ins, and every other class is
refused. `_Unpacker` then builds the arrays from what the stand-ins recorded.
"""

import io
import pickle
import pickletools
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.stacks import NOT_A_STACK

# How a dictionary begins, or an object of any class that is not numpy's, in every protocol.
_NO_ARRAY = re.compile(rb"(\x80.(\x95.{8})?)?+(\}|\(d|(c|\x8c.)(?!numpy))", re.DOTALL)
_BYTES_LENGTH = re.compile(rb"(?=(B.{4}|\x96.{8}))", re.DOTALL)  # Of bytes, or of a bytearray.
_WRAPPING_BYTES = 400  # What a pickle of one array takes beside its values, at most.
_PLACEHOLDER = b"the values"  # Replaces an array's values while the rest is unpickled.
_MOST_OPCODES = 40 * limits.SEQUENCE_FRAMES  # A frame in a list takes about 25.
_MOST_REPEATED_ITEMS = 1 << 20  # A pickle may store an object once and list it again and again.
_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
# Hashing a nested key can take for ever, so dictionaries get a stand-in and sets are refused.
_NEW_DICT = pickle.GLOBAL + b"collections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE
# FRAME opcodes only help reading ahead, and their lengths would be wrong after the other changes.
_REWRITTEN = {"EMPTY_DICT": _NEW_DICT, "DICT": pickle.POP_MARK + _NEW_DICT, "FRAME": b""}
_MAKERS_OF_BYTES = {("_codecs", "encode"), ("__builtin__", "bytes"), ("builtins", "bytes")}

_Form = tuple[str, tuple[int, ...], Any, Any]  # The type, shape, order and axes of an array.


class _NotReadError(Exception):
    """An undamaged pickle holds something that is not read. The message says what."""


def arrays_in_pickles(data: bytes) -> dict[str, Any]:
    """A file's arrays by name.

    If several pickles were dumped into it in turn, each name starts with its pickle's number.
    """
    arrays = pickled_arrays(data)
    if len(data) <= getattr(arrays.get(""), "nbytes", 0) + _WRAPPING_BYTES:
        return arrays
    pickles = list(_pickles_in(data))
    if len(pickles) == 1:
        return arrays
    return {
        f"{number}.{name}" if name else str(number): array
        for number, content in enumerate(pickles, 1)
        for name, array in pickled_arrays(content).items()
    }


def _pickles_in(data: bytes) -> Iterator[bytes]:
    """Each pickle's bytes. What follows the last whole one comes last, unless it is padding."""
    file, start, end = io.BytesIO(data), 0, len(data.rstrip(b"\0\r\n"))
    for _ in range(limits.SEQUENCE_FRAMES):
        if start >= end:
            return
        stop = len(data)
        with suppress(ValueError):
            deque(pickletools.genops(file), maxlen=0)
            stop = file.tell()
        yield data[start:stop]
        start = stop
    raise GaitError(f"a file is past the limit of {limits.SEQUENCE_FRAMES:,} pickles")


def pickled_arrays(data: bytes) -> dict[str, Any]:
    """The arrays of a pickled dictionary by name, or the one array or list, without a name."""
    if not data:
        raise UnusableFrameError("unreadable")
    try:
        if (plain := _plain_array(data)) is not None:
            return {"": plain}
        content, unpacker = _unpickled(data, _MOST_OPCODES), _Unpacker(len(data))
        if not isinstance(content, _DictStandIn):
            return {"": np.asarray(unpacker.value(content))}
        return {name: np.asarray(value) for name, value in unpacker.named_values(content).items()}
    except GaitError:
        raise
    except Exception as error:  # Any shape of object can come out of a pickle.
        raise UnusableFrameError(NOT_A_STACK) from error


def read_dictionary(data: bytes) -> dict[str, Any]:
    """A pickled dictionary whose values are arrays, or lists of texts, numbers or arrays."""
    try:
        pairs = _unpickled(data, len(data))
        if not isinstance(pairs, _DictStandIn):
            raise _NotReadError("no dictionary")
        return _Unpacker(len(data)).named_values(pairs)
    except _NotReadError as error:
        raise GaitError(
            f"this kind of pickle is not read: it holds {error}; "
            "save a plain dictionary of numpy arrays and lists"
        ) from error


def is_dictionary(start: bytes) -> bool:
    """Whether the pickle that begins with `start` holds named things, and no array or list."""
    return bool(_NO_ARRAY.match(start))


class _DictStandIn:
    """Stands in for a dictionary, and keeps its items in a list."""

    def __init__(self, items: Any = ()) -> None:
        self.first_items = items  # Python 2 gives an OrderedDict all of them at once.
        self.later_items: list[tuple[Any, Any]] = []

    def __setitem__(self, key: Any, value: Any) -> None:
        self.later_items.append((key, value))

    def __setstate__(self, state: Any) -> None:
        """Attributes beside the items are of no use."""


class _StandIn:
    """Stands in for numpy's constructors and only remembers what they were given."""

    def __init__(self, *arguments: Any) -> None:
        if len(arguments) > 5:  # Each call would keep its own copy.
            raise pickle.UnpicklingError("too many arguments")
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _SafeUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), encoding="bytes")
        # Fresh classes, so that a pickle spoils no other.
        self._stand_in = type("_FreshStandIn", (_StandIn,), {})
        self._dict_stand_in = type("_FreshDictStandIn", (_DictStandIn,), {})

    def find_class(self, module: str, name: str) -> Any:
        arrays = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
        is_numpys = module.partition(".")[0] == "numpy" and name in arrays
        if is_numpys or (module, name) in _MAKERS_OF_BYTES:
            return self._stand_in
        if (module, name) == ("collections", "OrderedDict"):
            return self._dict_stand_in
        raise _NotReadError(f"{module:.60}.{name:.60}, and loading that could run code")


def _opcodes_in(data: bytes) -> Iterator[tuple[str, Any, int, int]]:
    """Each opcode's name, argument, start and end. `pickletools.genops` fails on Python 2's."""
    stream, name = io.BytesIO(data), ""
    while name != "STOP":
        start, opcode = stream.tell(), _OPCODES.get(stream.read(1))
        if opcode is None:
            raise pickle.UnpicklingError(f"no instruction at byte {start:,}")
        name = opcode.name
        if name == "STRING":
            argument: Any = stream.readline()
        else:
            argument = opcode.arg.reader(stream) if opcode.arg else None
        yield name, argument, start, stream.tell()


def _unpickled(data: bytes, most_opcodes: int) -> Any:
    """The content, with a stand-in for each array and each dictionary."""
    pieces: list[bytes | memoryview] = []
    copied = 0
    # The unpickler allocates what a pickle declares; parsing first shows that it is there.
    for count, (name, argument, start, end) in enumerate(_opcodes_in(data)):
        if count > most_opcodes or (name.endswith("PUT") and argument > most_opcodes):
            raise _NotReadError("too many objects")
        if name in ("EMPTY_SET", "ADDITEMS", "FROZENSET"):
            raise _NotReadError("a set")
        if name in _REWRITTEN:
            pieces += [memoryview(data)[copied:start], _REWRITTEN[name]]
            copied = end
    if pieces:
        data = b"".join([*pieces, memoryview(data)[copied:]])
    return _SafeUnpickler(data).load()


class _Unpacker:
    """Turns stand-ins into arrays, within limits: a pickle may list one object many times."""

    def __init__(self, file_bytes: int) -> None:
        self._bytes_left = file_bytes + limits.REPEATED_BYTES
        self._items_left = file_bytes + _MOST_REPEATED_ITEMS

    def named_values(self, pairs: _DictStandIn, prefix: str = "") -> dict[str, Any]:
        """A dictionary's values by name. An inner dictionary's are called OUTER.INNER."""
        values: dict[str, Any] = {}
        for key, stored in chain(pairs.first_items, pairs.later_items):
            name = self.value(f"{prefix}{_text(self.value(key))}")
            if isinstance(stored, _DictStandIn):
                values |= self.named_values(stored, f"{name}.")
            else:
                values[name] = self.value(stored)
        return values

    def value(self, stored: Any) -> Any:
        """An array, a number, a text, or a list of these."""
        if isinstance(stored, list | tuple):
            stored = list(map(self.value, stored))
        elif isinstance(stored, _StandIn):
            objects = stored.state[-1] if stored.state else None
            if isinstance(objects, list):  # An array of Python objects, as pandas keeps texts.
                stored = np.fromiter(map(self.value, objects), object).reshape(stored.state[1])
            else:
                stored = _array(stored)
        self._items_left -= 1
        is_text = isinstance(stored, str | bytes)
        self._bytes_left -= len(stored) if is_text else getattr(stored, "nbytes", 0)
        if min(self._bytes_left, self._items_left) < 0:
            most = limits.REPEATED_BYTES >> 20
            raise GaitError(f"a pickle repeats its arrays past the limit of {most} MiB")
        return stored


def _plain_array(data: bytes) -> Array | None:
    """A view of the values in a pickle that is one array and little else; None for any other.

    What stands around the values is the same in thousands of files, so it is unpickled once.
    """
    for length in _BYTES_LENGTH.finditer(data, 0, _WRAPPING_BYTES):
        start, size = length.end(1), int.from_bytes(length[1][1:], "little")
        if size > _WRAPPING_BYTES and 0 < len(data) - start - size < _WRAPPING_BYTES:
            form = _form_of(data[: length.start()], data[start + size :])
            return None if form is None else _shaped(memoryview(data)[start : start + size], *form)
    return None


@lru_cache(maxsize=1024)
def _form_of(before: bytes, after: bytes) -> _Form | None:
    """How to shape the bytes that stand between `before` and `after` in a pickle."""
    placeholder = pickle.SHORT_BINBYTES + bytes([len(_PLACEHOLDER)]) + _PLACEHOLDER
    try:
        stored = _unpickled(before + placeholder + after, _WRAPPING_BYTES)
        content, form = _values_and_form(stored)
    except Exception:  # The pickle as a whole is read next, and says what is wrong with it.
        return None
    return form if content == _PLACEHOLDER else None


def _array(stored: _StandIn) -> Any:
    """An array, one number or text of numpy's, or bytes."""
    if stored.state is None and len(stored.arguments) <= 2:
        if not stored.arguments or isinstance(stored.arguments[0], str):
            return _bytes(stored)
        dtype, content = stored.arguments[0], _bytes(stored.arguments[1])
        return np.frombuffer(content, _type_code(dtype))[0] if content else ""
    content, form = _values_and_form(stored)
    return _shaped(content, *form)


def _bytes(content: Any) -> Any:
    """Protocols 0 to 2 write bytes as a call that encodes a text."""
    if isinstance(content, _StandIn):
        content = content.arguments[0] if content.arguments else b""
    return content.encode("latin1") if isinstance(content, str) else content


def _text(value: Any) -> str:
    """Python 2's texts arrive as bytes."""
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def _values_and_form(stored: _StandIn) -> tuple[Any, _Form]:
    """The bytes of a stored array's values, and their form."""
    axes = None
    if stored.state is None:
        content, dtype, shape, order = stored.arguments[:4]
        if order == "K":  # Protocol 5 keeps a transposed array as it lies in memory.
            order, axes = "C", stored.arguments[4]
    else:
        _, shape, dtype, by_column, content = stored.state
        order = "F" if by_column else "C"
    return _bytes(content), (_type_code(dtype), shape, order, axes)


def _shaped(content: Any, type_code: str, shape: tuple[int, ...], order: Any, axes: Any) -> Array:
    values = np.frombuffer(content, type_code).reshape(shape, order=order)
    if axes is not None:
        values = values.transpose(axes)
    return np.asarray(values, values.dtype.newbyteorder("="), order="C")


def _type_code(dtype: _StandIn) -> str:
    code = _text(dtype.state[1] + dtype.arguments[0])
    if not re.fullmatch(r"[<>|=]([uifb][1248]|[SU][0-9]{1,4})", code):
        raise _NotReadError(f"an array of the type {code:.20}")
    return code
