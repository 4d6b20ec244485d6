"""OpenGait's pickled arrays. Every name in a pickle resolves to an inert stand-in or is refused."""

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from gaitcli import limits
from gaitcli.arrays import Array
from gaitcli.errors import GaitError, UnusableFrameError

_REFUSED = "not a pickled array of frames"
_MOST_STEPS = 40 * limits.SEQUENCE_FRAMES  # A frame in a list takes about 25.
# Arrays need no dictionary or set, and hashing a nested key can take for ever.
_HASHING_STEPS = {"DICT", "SETITEM", "SETITEMS", "ADDITEMS", "FROZENSET"}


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
        arrays = ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if (module.partition(".")[0] == "numpy" and name in arrays) or (
            (module, name) == ("_codecs", "encode")
        ):
            return self._stand_in
        raise pickle.UnpicklingError(name)


def read_frames(data: bytes) -> Array:
    """The (frames, height, width) array in `data`."""
    if not data:
        raise UnusableFrameError("unreadable")
    try:
        # The unpickler allocates what a pickle declares; parsing first shows that it is there.
        for step, (code, argument, _) in enumerate(pickletools.genops(data)):
            far_slot = code.name.endswith("PUT") and int(argument or 0) > _MOST_STEPS
            if far_slot or step > _MOST_STEPS or code.name in _HASHING_STEPS:
                raise pickle.UnpicklingError(code.name)
        stored = _Reader(data).load()
        frames = _stacked(stored, len(data)) if type(stored) is list else _array(stored)
    except GaitError:
        raise
    except Exception as error:  # Any shape of object can come out of a pickle.
        raise UnusableFrameError(_REFUSED) from error
    if frames.ndim != 3 or 0 in frames.shape[1:]:
        raise UnusableFrameError(_REFUSED)
    if len(frames) > limits.SEQUENCE_FRAMES:
        raise GaitError(f"a pickle is past the limit of {limits.SEQUENCE_FRAMES:,} frames")
    return frames


def _stacked(stored: list[_Stored], file_bytes: int) -> Array:
    """A list may name one array many times, and so be far larger than its file."""
    frames, room = [], file_bytes + limits.REPEATED_BYTES
    for item in stored:
        frames.append(_array(item))
        room -= frames[-1].nbytes
        if room < 0:
            most = limits.REPEATED_BYTES >> 20
            raise GaitError(f"a pickle repeats its frames past the limit of {most} MiB")
    return np.stack(frames)


def _array(stored: _Stored) -> Array:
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
    code = kind.state[1] + kind.arguments[0]
    if not re.fullmatch(r"[<>|=][uifb][1248]", code):
        raise pickle.UnpicklingError(code)
    values = np.frombuffer(content, code).reshape(shape, order=order)
    if axes is not None:
        values = values.transpose(axes)
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))
