"""Files that hold a whole walk as one array: which array it is, and which axis is time."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import IO, Any

import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UnusableFrameError, some
from gaitcli.core.settings import shown
from gaitcli.datasets.formats import StackChoice

NOT_A_STACK = "not an array of frames"
_MOST_CHANNELS = 4
_SLICES_JUDGED = 12
_LEAST_LIKENESS, _LEAST_LEAD = 0.4, 0.25


def npy_arrays(data: bytes) -> dict[str, Array]:
    """The one array in numpy's `.npy` format."""
    with _readable():
        return {"": _read_npy(io.BytesIO(data))}


def npz_arrays(data: bytes) -> dict[str, Array]:
    """The arrays in numpy's `.npz` format, by name."""
    with _readable(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        _check_bytes(sum(entry.file_size for entry in members))
        return {entry.filename[:-4]: _read_npy(archive.open(entry)) for entry in members}


def _read_npy(file: IO[bytes]) -> Array:
    """numpy would allocate whatever the header declares, so that is checked first."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    header = np.lib.format
    read_header = header.read_array_header_1_0 if is_first_version else header.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:  # Loading it could run code.
        return np.zeros(0)
    _check_bytes(prod(shape) * dtype.itemsize)
    file.seek(0)
    return np.lib.format.read_array(file)


def mat_arrays(data: bytes) -> dict[str, Array]:
    """The arrays in a MATLAB file, by name. A cell array of frames counts as a stack."""
    import scipy.io

    if data.startswith(b"MATLAB 7.3"):
        raise UnusableFrameError("in MATLAB's format 7.3 (save it with '-v7')")
    with _readable():
        _check_bytes(sum(prod(shape) for _, shape, _ in scipy.io.whosmat(io.BytesIO(data))))
        variables = scipy.io.loadmat(io.BytesIO(data))
    arrays = {name: value for name, value in variables.items() if isinstance(value, np.ndarray)}
    for name, cells in arrays.items():
        if cells.dtype == object and len({np.shape(cell) for cell in cells.flat}) == 1:
            arrays[name] = np.array(list(cells.flat))
    return arrays


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (GaitError, MemoryError):
        raise
    except Exception as error:  # Each library has its own family of errors.
        raise UnusableFrameError("unreadable") from error


def _check_bytes(size: int) -> None:
    if size > limits.SEQUENCE_BYTES:
        raise GaitError(f"past the limit of {limits.SEQUENCE_BYTES >> 30} GiB a sequence")


def stack_among(arrays: dict[str, Any], choice: StackChoice, usual_axis: str | None) -> Array:
    """The walk among a file's `arrays`, as (frames, height, width) with or without channels.

    `usual_axis` is where the format keeps time, if it has a custom.
    """
    stack = _with_channels_last(_chosen(arrays, choice.array))
    if (choice.frame_axis or _frame_axis(stack, usual_axis)) == "last":
        stack = np.moveaxis(stack, 2, 0)
    if 0 in stack.shape[1:]:
        raise UnusableFrameError(NOT_A_STACK)
    if len(stack) > limits.SEQUENCE_FRAMES:
        raise GaitError(f"an array is past the limit of {limits.SEQUENCE_FRAMES:,} frames")
    if prod(stack.shape[1:3]) > limits.FRAME_PIXELS:
        raise GaitError(f"a frame is past the limit of {limits.FRAME_PIXELS:,} pixels")
    return np.ascontiguousarray(stack, stack.dtype.newbyteorder("="))


def _chosen(arrays: dict[str, Any], name: str | None) -> Array:
    stacks = {key: array for key, array in arrays.items() if _may_be_frames(array)}
    if not stacks:
        raise UnusableFrameError(NOT_A_STACK)
    if name in stacks:
        return stacks[name]
    if "" in stacks or (len(stacks) == 1 and name is None):
        return next(iter(stacks.values()))
    listed = some([f"{key} ({shown(array.shape)})" for key, array in stacks.items()])
    problem = f"has no array of frames called '{name}'" if name else "has several arrays"
    raise GaitError(f"{problem}; name the silhouettes with `array`, which may be {listed}")


def _may_be_frames(array: Any) -> bool:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "uifb":
        return False
    # Boxes and joints are arrays too, but with a side of two or three values.
    sides = sorted(array.shape)
    return array.ndim == 3 or (array.ndim == 4 and sides[0] <= _MOST_CHANNELS)


def _with_channels_last(stack: Array) -> Array:
    if stack.ndim == 3:
        return stack
    short = [axis for axis, side in enumerate(stack.shape) if side <= _MOST_CHANNELS]
    stack = np.moveaxis(stack, short[-1], 3)
    return stack[..., 0] if stack.shape[3] == 1 else stack


def _frame_axis(stack: Array, usual_axis: str | None) -> str:
    """Cut along the wrong axis, a walk gives bands and streaks instead of people."""
    if usual_axis == "first" and stack.shape[1] == stack.shape[2]:  # As OpenGait has it.
        return usual_axis
    first, last = (_likeness(np.moveaxis(stack, axis, 0)) for axis in (0, 2))
    if max(first, last) >= _LEAST_LIKENESS and abs(first - last) >= _LEAST_LEAD:
        return "first" if first > last else "last"
    if usual_axis or not stack.size or stack.min() == stack.max():
        return usual_axis or "first"
    raise GaitError(
        f"its array of {shown(stack.shape)} does not show which axis counts the frames; give "
        "`frame_axis='first'` for frames x height x width, or `frame_axis='last'`"
    )


def _likeness(frames: Array) -> float:
    """From 0 to 1: how many of some `frames` show something upright, and with a head."""
    from gaitcli.silhouettes.fragments import is_human_shape
    from gaitcli.silhouettes.masks import foreground

    scores = []
    for index in np.linspace(
        0, len(frames) - 1, min(len(frames), _SLICES_JUDGED) * (frames.size > 0)
    ):
        try:
            body = foreground(np.ascontiguousarray(frames[int(index)]), 0.5).pixels
        except UnusableFrameError:
            continue
        is_upright = body.shape[0] > body.shape[1] and body.shape[1] < frames.shape[2]
        scores.append((is_upright + is_human_shape(body)) / 2)
    return sum(scores) / max(1, len(scores))
