"""OpenGait's pickled arrays. Every name in a pickle resolves to an inert stand-in or is refused."""

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from gaitcli.arrays import Array
from gaitcli.errors import UnusableFrameError

_REFUSED = "not a pickled array of frames"


class _Stored:
    """Takes the place of numpy's constructors and only remembers what they were given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        arrays = ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if (module.partition(".")[0] == "numpy" and name in arrays) or (
            (module, name) == ("_codecs", "encode")
        ):
            return type(name, (_Stored,), {})  # A fresh class, which a pickle cannot spoil.
        raise pickle.UnpicklingError(name)


def read_frames(data: bytes) -> Array:
    """The (frames, height, width) array in `data`."""
    try:
        # The unpickler allocates what a pickle declares; parsing first shows that it is there.
        for code, argument, _ in pickletools.genops(data):
            if code.name.endswith("PUT") and int(argument or 0) > len(data):
                raise pickle.UnpicklingError(code.name)
        stored = _Reader(io.BytesIO(data), encoding="latin1").load()
        frames = np.stack([_array(s) for s in stored]) if type(stored) is list else _array(stored)
    except Exception as error:  # Any shape of object can come out of a pickle.
        raise UnusableFrameError(_REFUSED) from error
    if frames.ndim != 3 or 0 in frames.shape[1:]:
        raise UnusableFrameError(_REFUSED)
    return frames


def _array(stored: _Stored) -> Array:
    if stored.state is None:
        content, kind, shape, order = stored.arguments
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
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))
