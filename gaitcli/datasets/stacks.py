"""Files that hold a whole walk as one array, a *stack* of frames.

The readers give the arrays in a `.npy`, `.npz` or `.mat` file. `stack_among` then decides which
array is the walk, and which of its axes is time.
"""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import IO, Any, NamedTuple

import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UnusableFrameError, some
from gaitcli.core.settings import shown

NOT_A_STACK = "not an array of frames"
_SEVERAL_WALKS = "several walks in one array (save each walk as a file of its own)"
_MOST_CHANNELS = 4  # RGBA.
_SLICES_JUDGED = 12  # Along each axis that may be time.
# An axis is time if its slices look this much like people, and this much more than the other's.
_LEAST_LIKENESS, _LEAST_LEAD = 0.4, 0.25


class _Unopened(NamedTuple):
    """An array of Python objects. Loading it could run code, so only its size is known."""

    size_bytes: int


def npy_arrays(data: bytes) -> dict[str, Any]:
    """The array in numpy's `.npy` format. Several that were saved in turn are numbered from 1."""
    file = io.BytesIO(data)
    arrays: list[Array | _Unopened] = []
    with _errors_as_unreadable():
        while not arrays or data.startswith(np.lib.format.MAGIC_PREFIX, file.tell()):
            arrays.append(_read_npy(file, len(data)))
    if len(arrays) == 1:
        return {"": arrays[0]}
    return {str(number): array for number, array in enumerate(arrays, 1)}


def npz_arrays(data: bytes) -> dict[str, Any]:
    """The arrays in numpy's `.npz` format, by name."""
    with _errors_as_unreadable(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        _check_bytes(sum(entry.file_size for entry in members))
        return {m.filename[:-4]: _read_npy(archive.open(m), m.file_size) for m in members}


def _read_npy(file: IO[bytes], file_bytes: int) -> Array | _Unopened:
    """numpy would allocate whatever the header declares, so that is checked first."""
    start = file.tell()
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        return _Unopened(file_bytes - file.tell())
    _check_bytes(prod(shape) * dtype.itemsize)
    file.seek(start)
    return np.lib.format.read_array(file)


def mat_arrays(data: bytes) -> dict[str, Array]:
    """The arrays in a MATLAB file, by name, including the arrays in structs and cells."""
    import scipy.io

    if data.startswith(b"MATLAB 7.3"):
        raise UnusableFrameError("in MATLAB's format 7.3 (save it with '-v7')")
    with _errors_as_unreadable():
        _check_bytes(sum(prod(shape) for _, shape, _ in scipy.io.whosmat(io.BytesIO(data))))
        variables = scipy.io.loadmat(io.BytesIO(data))
        return dict(pair for name, value in variables.items() for pair in _flattened(name, value))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """`value` and the arrays in it: a struct's as `name.field`, and cells as `name.1` onwards.

    Cells that each hold a frame are one stack, and so is such a field of an array of structs.
    """
    if not isinstance(value, np.ndarray):
        return
    cells = list(value.ravel("F")) if value.dtype == object else []
    shapes = {np.shape(cell) for cell in cells}
    if len(shapes) == 1 and all(map(_may_be_one_frame, cells)):
        yield name, np.array(cells)
        return
    yield name, value
    for field in value.dtype.names or ():
        inner = value[field]
        yield from _flattened(f"{name}.{field}", inner.flat[0] if inner.size == 1 else inner)
    for number, cell in enumerate(cells, 1):
        yield from _flattened(f"{name}.{number}", cell)


def _may_be_one_frame(cell: Any) -> bool:
    if not isinstance(cell, np.ndarray) or cell.dtype.kind not in "uifb" or cell.ndim < 2:
        return False
    has_channels = cell.ndim == 3 and cell.shape[2] <= _MOST_CHANNELS
    return min(cell.shape[:2]) > 1 and (cell.ndim == 2 or has_channels)


@contextmanager
def _errors_as_unreadable() -> Iterator[None]:
    try:
        yield
    except (GaitError, MemoryError):
        raise
    except Exception as error:  # Each library has its own family of errors.
        raise UnusableFrameError("unreadable") from error


def _check_bytes(size: int) -> None:
    if size > limits.SEQUENCE_BYTES:
        raise GaitError(f"past the limit of {limits.SEQUENCE_BYTES >> 30} GiB a sequence")


def stack_among(
    arrays: dict[str, Any], name: str | None, frame_axis: str | None, is_opengait: bool
) -> Array:
    """The walk among a file's `arrays`, as (frames, height, width) with or without channels.

    `name` and `frame_axis` are the user's choices, if any. OpenGait's format has time first.
    """
    stack = _with_channels_last(_choose_array(arrays, name))
    if (frame_axis or _frame_axis(stack, is_opengait)) == "last":
        stack = np.moveaxis(stack, 2, 0)
    if 0 in stack.shape[1:]:
        raise UnusableFrameError(NOT_A_STACK)
    if len(stack) > limits.SEQUENCE_FRAMES:
        raise GaitError(f"an array is past the limit of {limits.SEQUENCE_FRAMES:,} frames")
    if prod(stack.shape[1:3]) > limits.FRAME_PIXELS:
        raise GaitError(f"a frame is past the limit of {limits.FRAME_PIXELS:,} pixels")
    return np.ascontiguousarray(stack, stack.dtype.newbyteorder("="))


def _choose_array(arrays: dict[str, Any], name: str | None) -> Array:
    stacks = {key: array for key, array in arrays.items() if _may_hold_frames(array)}
    if not stacks:
        raise UnusableFrameError(NOT_A_STACK)
    if list(stacks) == [""]:
        return stacks[""]
    # A struct's field may be named without the struct.
    fitting = [name] if name in stacks else [key for key in stacks if key.endswith(f".{name}")]
    if name and len(fitting) == 1:
        return stacks[fitting[0]]
    shapes = {key: shown(array.shape) for key, array in stacks.items()}
    # Python objects may be a second walk, unless they are smaller than a frame, as settings are.
    frame_bytes = min(prod(sorted(array.shape)[-2:]) for array in stacks.values())
    for key, array in arrays.items():
        if isinstance(array, _Unopened) and array.size_bytes >= frame_bytes:
            shapes[key] = "Python objects, which are not read"
    if len(shapes) == 1 and name is None:
        return next(iter(stacks.values()))
    listed = some([f"{key} ({shape})" for key, shape in shapes.items()])
    problem = f"has no single array of frames called '{name}'" if name else "has several arrays"
    raise GaitError(f"{problem}; name the silhouettes with `array`, which may be {listed}")


def _may_hold_frames(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in "uifb" and array.ndim >= 3


def _with_channels_last(stack: Array) -> Array:
    """The stack with 3 axes, or with channels as a fourth. An axis of walks makes it unusable."""
    if stack.ndim > 4:
        stack = stack.squeeze()
    if stack.ndim == 3:
        return stack
    short = [axis for axis, side in enumerate(stack.shape) if side <= _MOST_CHANNELS]
    if stack.ndim < 3 or not stack.size:
        raise UnusableFrameError(NOT_A_STACK)
    if stack.ndim > 4 or not short or _counts_walks(stack, short[-1]):
        raise UnusableFrameError(_SEVERAL_WALKS)
    stack = np.moveaxis(stack, short[-1], 3)
    return stack[..., 0] if stack.shape[3] == 1 else stack


def _counts_walks(stack: Array, axis: int) -> bool:
    """Whether the layers along a short `axis` are walks. The channels of a mask share one outline.

    The channels of a photograph or a lossy copy do not. So three or four layers with more than
    two values count as colours, on any axis but the first.
    """
    layers = np.moveaxis(stack, axis, 0)
    if len(layers) == 1:
        return False
    outlines = [layer != layer.flat[0] for layer in layers]
    drawn = [(layer, outline) for layer, outline in zip(layers, outlines) if outline.any()]
    if all(np.array_equal(outline, drawn[0][1]) for _, outline in drawn):
        return False
    bodies = (layer[outline] for layer, outline in drawn)
    return axis == 0 or len(layers) == 2 or all(body.min() == body.max() for body in bodies)


def _frame_axis(stack: Array, is_opengait: bool) -> str:
    """The axis of time. Cut along the wrong axis, a walk shows streaks instead of people."""
    if not stack.size or (is_opengait and stack.shape[1] == stack.shape[2]):
        return "first"
    first, last = (_likeness_to_people(np.moveaxis(stack, axis, 0)) for axis in (0, 2))
    if max(first, last) >= _LEAST_LIKENESS and abs(first - last) >= _LEAST_LEAD:
        return "first" if first > last else "last"
    if is_opengait or stack.min() == stack.max():
        return "first"
    raise GaitError(
        f"its array of {shown(stack.shape)} does not show which axis counts the frames; give "
        "`frame_axis='first'` for frames x height x width, or `frame_axis='last'`"
    )


def _likeness_to_people(frames: Array) -> float:
    """From 0 to 1: the share of sampled `frames` that show something upright, with a head."""
    from gaitcli.masks.fragments import is_human_shape
    from gaitcli.masks.threshold import foreground

    scores = []
    for index in np.linspace(0, len(frames) - 1, min(len(frames), _SLICES_JUDGED)):
        try:
            body = foreground(np.ascontiguousarray(frames[int(index)]), 0.5).pixels
        except UnusableFrameError:
            continue
        is_upright = body.shape[0] > body.shape[1] and body.shape[1] < frames.shape[2]
        scores.append((is_upright + is_human_shape(body)) / 2)
    return sum(scores) / max(1, len(scores))
