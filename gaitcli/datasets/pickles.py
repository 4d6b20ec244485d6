"""OpenGait's pickled arrays. Every name in a pickle resolves to an inert stand-in or is refused."""

import io
import pickle
import pickletools
import re
from functools import lru_cache
from typing import Any

import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.stacks import NOT_A_STACK

_DICTIONARY = re.compile(rb"(\x80.(\x95.{8})?)?\}", re.DOTALL)
_BYTES_LENGTH = re.compile(rb"(?=(B.{4}|\x96.{8}))", re.DOTALL)  # Of bytes, or of a bytearray.
_MOST_WRAPPING = 400  # Bytes on either side of a plain array's values.
_VALUES = b"the values"
_MOST_STEPS = 40 * limits.SEQUENCE_FRAMES  # A frame in a list takes about 25.
# Hashing a nested key can take for ever, so a dictionary is read as a list, and a set not at all.
_HASHING_STEPS = {"DICT", "SETITEM", "SETITEMS", "ADDITEMS", "FROZENSET"}
_AS_LIST = {"EMPTY_DICT": pickle.EMPTY_LIST, "SETITEMS": pickle.APPENDS}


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
        super().__init__(io.BytesIO(data), encoding="latin1")
        self._stand_in = type("_StandIn", (_Stored,), {})  # Fresh, so a pickle spoils no other.

    def find_class(self, module: str, name: str) -> Any:
        arrays = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
        if (module.partition(".")[0] == "numpy" and name in arrays) or (
            (module, name) == ("_codecs", "encode")
        ):
            return self._stand_in
        raise pickle.UnpicklingError(name)


def _unpickled(data: bytes, most_steps: int, is_dictionary: bool = False) -> Any:
    """With `is_dictionary`, the result is a list of its keys and values in turn."""
    patched = bytearray(data) if is_dictionary else None
    # The unpickler allocates what a pickle declares; parsing first shows that it is there.
    for step, (code, argument, position) in enumerate(pickletools.genops(data)):
        far_slot = code.name.endswith("PUT") and int(argument or 0) > most_steps
        if patched is not None and position is not None and code.name in _AS_LIST:
            patched[position : position + 1] = _AS_LIST[code.name]
        elif far_slot or step > most_steps or code.name in _HASHING_STEPS:
            raise pickle.UnpicklingError(code.name)
    return _Reader(bytes(patched or data)).load()


def read_dictionary(data: bytes) -> dict[str, Any]:
    """A pickled dictionary whose values are arrays, or lists of texts, numbers or arrays."""
    try:
        items = _unpickled(data, len(data), is_dictionary=True)
    except pickle.UnpicklingError as error:
        raise GaitError(
            f"holds more than a dictionary of numpy arrays and lists ({error}), and loading it "
            "could run code; turn each tensor into a numpy array before saving"
        ) from error
    return {key: _value(value, len(data)) for key, value in zip(items[::2], items[1::2])}


def _value(stored: Any, file_bytes: int) -> Any:
    """A list may name one array many times, and so be far larger than its file."""
    if isinstance(stored, list | tuple):
        items, room = [], file_bytes + limits.REPEATED_BYTES
        for item in stored:
            if isinstance(item, list | tuple):
                raise pickle.UnpicklingError("a list of lists")
            items.append(_array(item) if isinstance(item, _Stored) else item)
            room -= getattr(items[-1], "nbytes", 0)
            if room < 0:
                raise _repeats_too_much()
        return items
    return _array(stored) if isinstance(stored, _Stored) else stored


def _repeats_too_much() -> GaitError:
    most = limits.REPEATED_BYTES >> 20
    return GaitError(f"a pickle repeats its arrays past the limit of {most} MiB")


def is_dictionary(start: bytes) -> bool:
    """Whether the pickle that begins with `start` holds a dictionary."""
    return bool(_DICTIONARY.match(start))


def pickled_arrays(data: bytes) -> dict[str, Any]:
    """The arrays of a pickled dictionary by name, or else the one array or list of frames."""
    if not data:
        raise UnusableFrameError("unreadable")
    try:
        if (plain := _plain_array(data)) is not None:
            return {"": plain}
        if not is_dictionary(data):
            return {"": np.asarray(_value(_unpickled(data, _MOST_STEPS), len(data)))}
        items = _unpickled(data, _MOST_STEPS, is_dictionary=True)
        values = (_value(value, len(data)) for value in items[1::2])
        return {str(key): np.asarray(value) for key, value in zip(items[::2], values)}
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


def _array(stored: _Stored) -> Array:
    if stored.state is None and len(stored.arguments) == 2:  # One number or text of numpy's.
        kind, content = stored.arguments
        return np.frombuffer(content, _type_code(kind))[0]
    if stored.state is not None and isinstance(objects := stored.state[-1], list):
        # An array of Python objects, as pandas keeps texts.
        return np.array([item if isinstance(item, str | int) else None for item in objects], object)
    content, form = _taken_apart(stored)
    return _shaped(content, *form)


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
    if isinstance(content, _Stored):
        content = content.arguments[0]
    if isinstance(content, str):
        content = content.encode("latin1")
    return content, (_type_code(kind), shape, order, axes)


def _shaped(content: Any, type_code: str, shape: tuple[int, ...], order: Any, axes: Any) -> Array:
    values = np.frombuffer(content, type_code).reshape(shape, order=order)
    if axes is not None:
        values = values.transpose(axes)
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))


def _type_code(kind: _Stored) -> str:
    code: str = kind.state[1] + kind.arguments[0]
    if not re.fullmatch(r"[<>|=]([uifb][1248]|[SU][0-9]{1,4})", code):
        raise pickle.UnpicklingError(code)
    return code
