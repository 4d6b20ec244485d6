"""OpenGait's pickled arrays. Every name in a pickle resolves to an inert stand-in or is refused."""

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
_MOST_WRAPPING = 400  # Bytes on either side of a plain array's values.
_VALUES = b"the values"
_MOST_STEPS = 40 * limits.SEQUENCE_FRAMES  # A frame in a list takes about 25.
_MOST_REPEATED_ITEMS = 1 << 20
_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
# Hashing a nested key can take for ever, so a dictionary is read as `_Pairs`, and a set not at all.
_NEW_PAIRS = pickle.GLOBAL + b"collections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE
# Frames only help reading ahead, and their lengths would be wrong after the other changes.
_REWRITTEN = {"EMPTY_DICT": _NEW_PAIRS, "DICT": pickle.POP_MARK + _NEW_PAIRS, "FRAME": b""}
_MAKERS_OF_BYTES = {("_codecs", "encode"), ("__builtin__", "bytes"), ("builtins", "bytes")}


class _NotReadError(Exception):
    """A sound pickle holds something that is not read. The message says what."""


class _Pairs:
    """Takes the place of a dictionary, and keeps its items in a list."""

    def __init__(self, items: Any = ()) -> None:
        self.first_items = items  # Python 2 gives an OrderedDict all of them at once.
        self.later_items: list[tuple[Any, Any]] = []

    def __setitem__(self, key: Any, value: Any) -> None:
        self.later_items.append((key, value))

    def __setstate__(self, state: Any) -> None:
        """Attributes beside the items are of no use."""


class _Stored:
    """Takes the place of numpy's constructors and only remembers what they were given."""

    def __init__(self, *arguments: Any) -> None:
        if len(arguments) > 5:  # Each call would keep its own copy.
            raise pickle.UnpicklingError("too many arguments")
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), encoding="bytes")
        # Fresh classes, so that a pickle spoils no other.
        self._stand_in = type("_StandIn", (_Stored,), {})
        self._pairs = type("_FreshPairs", (_Pairs,), {})

    def find_class(self, module: str, name: str) -> Any:
        arrays = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
        is_numpys = module.partition(".")[0] == "numpy" and name in arrays
        if is_numpys or (module, name) in _MAKERS_OF_BYTES:
            return self._stand_in
        if (module, name) == ("collections", "OrderedDict"):
            return self._pairs
        raise _NotReadError(f"{module:.60}.{name:.60}, and loading that could run code")


def _steps(data: bytes) -> Iterator[tuple[str, Any, int, int]]:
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


def _unpickled(data: bytes, most_steps: int) -> Any:
    """The content, with `_Stored` for each array and `_Pairs` for each dictionary."""
    pieces: list[bytes | memoryview] = []
    copied = 0
    # The unpickler allocates what a pickle declares; parsing first shows that it is there.
    for step, (name, argument, start, end) in enumerate(_steps(data)):
        if step > most_steps or (name.endswith("PUT") and argument > most_steps):
            raise _NotReadError("too many objects")
        if name in ("EMPTY_SET", "ADDITEMS", "FROZENSET"):
            raise _NotReadError("a set")
        if name in _REWRITTEN:
            pieces += [memoryview(data)[copied:start], _REWRITTEN[name]]
            copied = end
    return _Reader(b"".join([*pieces, memoryview(data)[copied:]]) if pieces else data).load()


class _Unpacker:
    """Turns stand-ins into arrays, and counts: a pickle may name one object again and again."""

    def __init__(self, file_bytes: int) -> None:
        self._bytes_left = file_bytes + limits.REPEATED_BYTES
        self._items_left = file_bytes + _MOST_REPEATED_ITEMS

    def named_values(self, pairs: _Pairs, prefix: str = "") -> dict[str, Any]:
        """A dictionary's values by name. Those of an inner dictionary are called OUTER.INNER."""
        values: dict[str, Any] = {}
        for key, stored in chain(pairs.first_items, pairs.later_items):
            name = self.value(f"{prefix}{_text(self.value(key))}")
            if isinstance(stored, _Pairs):
                values |= self.named_values(stored, f"{name}.")
            else:
                values[name] = self.value(stored)
        return values

    def value(self, stored: Any) -> Any:
        """An array, a number, a text, or a list of these."""
        if isinstance(stored, list | tuple):
            stored = list(map(self.value, stored))
        elif isinstance(stored, _Stored):
            objects = stored.state and stored.state[-1]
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


def read_dictionary(data: bytes) -> dict[str, Any]:
    """A pickled dictionary whose values are arrays, or lists of texts, numbers or arrays."""
    try:
        pairs = _unpickled(data, len(data))
        if not isinstance(pairs, _Pairs):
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


def pickled_arrays(data: bytes) -> dict[str, Any]:
    """The arrays of a pickled dictionary by name, or else the one array or list of frames."""
    if not data:
        raise UnusableFrameError("unreadable")
    try:
        if (plain := _plain_array(data)) is not None:
            return {"": plain}
        content, unpacker = _unpickled(data, _MOST_STEPS), _Unpacker(len(data))
        if not isinstance(content, _Pairs):
            return {"": np.asarray(unpacker.value(content))}
        return {name: np.asarray(value) for name, value in unpacker.named_values(content).items()}
    except GaitError:
        raise
    except Exception as error:  # Any shape of object can come out of a pickle.
        raise UnusableFrameError(NOT_A_STACK) from error


def _plain_array(data: bytes) -> Array | None:
    """A view of the values in a pickle that is one array and little else; None for any other.

    What stands around the values is the same in thousands of files, so it is unpickled once.
    """
    for length in _BYTES_LENGTH.finditer(data, 0, _MOST_WRAPPING):
        start, size = length.end(1), int.from_bytes(length[1][1:], "little")
        if size > _MOST_WRAPPING and 0 < len(data) - start - size < _MOST_WRAPPING:
            form = _form_of(data[: length.start()], data[start + size :])
            return None if form is None else _shaped(memoryview(data)[start : start + size], *form)
    return None


@lru_cache(maxsize=1024)
def _form_of(before: bytes, after: bytes) -> "_Form | None":
    """How to shape the bytes that stand between `before` and `after` in a pickle."""
    stand_in = pickle.SHORT_BINBYTES + bytes([len(_VALUES)]) + _VALUES
    try:
        stored = _unpickled(before + stand_in + after, _MOST_WRAPPING)
        content, form = _taken_apart(stored)
    except Exception:  # The pickle as a whole is read next, and says what is wrong with it.
        return None
    return form if content == _VALUES else None


_Form = tuple[str, tuple[int, ...], Any, Any]  # The type, shape, order and axes of an array.


def _array(stored: _Stored) -> Any:
    """An array, one number or text of numpy's, or bytes."""
    if stored.state is None and len(stored.arguments) <= 2:
        if not stored.arguments or isinstance(stored.arguments[0], str):
            return _bytes(stored)
        kind, content = stored.arguments[0], _bytes(stored.arguments[1])
        return np.frombuffer(content, _type_code(kind))[0] if content else ""
    content, form = _taken_apart(stored)
    return _shaped(content, *form)


def _bytes(content: Any) -> Any:
    """Protocols 0 to 2 write bytes as a call that encodes a text."""
    if isinstance(content, _Stored):
        content = content.arguments[0] if content.arguments else b""
    return content.encode("latin1") if isinstance(content, str) else content


def _text(value: Any) -> str:
    """Python 2's texts arrive as bytes."""
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def _taken_apart(stored: _Stored) -> tuple[Any, _Form]:
    """The bytes of a stored array's values, and their form."""
    axes = None
    if stored.state is None:
        content, kind, shape, order = stored.arguments[:4]
        if order == "K":  # Protocol 5 keeps a transposed array as it lies in memory.
            order, axes = "C", stored.arguments[4]
    else:
        _, shape, kind, by_column, content = stored.state
        order = "F" if by_column else "C"
    return _bytes(content), (_type_code(kind), shape, order, axes)


def _shaped(content: Any, type_code: str, shape: tuple[int, ...], order: Any, axes: Any) -> Array:
    values = np.frombuffer(content, type_code).reshape(shape, order=order)
    if axes is not None:
        values = values.transpose(axes)
    return np.asarray(values, values.dtype.newbyteorder("="), order="C")


def _type_code(kind: _Stored) -> str:
    code = _text(kind.state[1] + kind.arguments[0])
    if not re.fullmatch(r"[<>|=]([uifb][1248]|[SU][0-9]{1,4})", code):
        raise _NotReadError(f"an array of the type {code:.20}")
    return code


# Files into which several pickles were dumped in turn. `pickle.load` would read only the first.

_WRAPPING_BYTES = 400  # What a pickle of one array takes beside its values, at most.


def arrays_in_pickles(data: bytes) -> dict[str, Any]:
    """The arrays by name. If the file has several pickles, each name starts with its number."""
    arrays = pickled_arrays(data)
    if len(data) <= getattr(arrays.get(""), "nbytes", 0) + _WRAPPING_BYTES:
        return arrays
    pickles = list(_pickles_in(data))
    if len(pickles) == 1:
        return arrays
    return {
        f"{number}.{name}" if name else str(number): array
        for number, pickle in enumerate(pickles, 1)
        for name, array in pickled_arrays(pickle).items()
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
