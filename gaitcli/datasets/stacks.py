"""Files that hold a whole walk as one array: which array it is, and which axis is time."""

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
from gaitcli.datasets.files import StackChoice

NOT_A_STACK = "not an array of frames"
SEVERAL_WALKS = "several walks in one array (save each walk as a file of its own)"
_MOST_CHANNELS = 4
_SLICES_JUDGED = 12
_LEAST_LIKENESS, _LEAST_LEAD = 0.4, 0.25


class _Unopened(NamedTuple):
    """An array of Python objects. Loading it could run code, so only its size is known."""

    size_bytes: int


def npy_arrays(data: bytes) -> dict[str, Any]:
    """The array in numpy's `.npy` format. Several that were saved in turn are numbered from 1."""
    file, arrays = io.BytesIO(data), list[Array | _Unopened]()
    with _readable():
        while not arrays or data.startswith(np.lib.format.MAGIC_PREFIX, file.tell()):
            arrays.append(_read_npy(file, len(data)))
    return {"": arrays[0]} if len(arrays) == 1 else {str(n): a for n, a in enumerate(arrays, 1)}


def npz_arrays(data: bytes) -> dict[str, Any]:
    """The arrays in numpy's `.npz` format, by name."""
    with _readable(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        _check_bytes(sum(entry.file_size for entry in members))
        return {m.filename[:-4]: _read_npy(archive.open(m), m.file_size) for m in members}


def _read_npy(file: IO[bytes], file_bytes: int) -> Array | _Unopened:
    """numpy would allocate whatever the header declares, so that is checked first."""
    start = file.tell()
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    header = np.lib.format
    read_header = header.read_array_header_1_0 if is_first_version else header.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return _Unopened(file_bytes - file.tell())
    _check_bytes(prod(shape) * dtype.itemsize)
    file.seek(start)
    return np.lib.format.read_array(file)


def mat_arrays(data: bytes) -> dict[str, Array]:
    """The arrays in a MATLAB file, by name, those within structs and cell arrays too."""
    import scipy.io

    if data.startswith(b"MATLAB 7.3"):
        raise UnusableFrameError("in MATLAB's format 7.3 (save it with '-v7')")
    with _readable():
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
    stacks = {key: array for key, array in arrays.items() if _may_hold_frames(array)}
    if not stacks:
        raise UnusableFrameError(NOT_A_STACK)
    if list(stacks) == [""]:
        return stacks[""]
    # A struct's field may go by its own name alone.
    fitting = [name] if name in stacks else [key for key in stacks if key.endswith(f".{name}")]
    if name and len(fitting) == 1:
        return stacks[fitting[0]]
    shapes = {key: shown(array.shape) for key, array in stacks.items()}
    # Objects that take less room than two sides of a walk, such as a few settings, hold none.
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
    """Raises `UnusableFrameError` if an axis counts walks."""
    if stack.ndim > 4:
        stack = stack.squeeze()
    if stack.ndim == 3:
        return stack
    short = [axis for axis, side in enumerate(stack.shape) if side <= _MOST_CHANNELS]
    if stack.ndim < 3 or not stack.size:
        raise UnusableFrameError(NOT_A_STACK)
    if stack.ndim > 4 or not short or _counts_walks(stack, short[-1]):
        raise UnusableFrameError(SEVERAL_WALKS)
    stack = np.moveaxis(stack, short[-1], 3)
    return stack[..., 0] if stack.shape[3] == 1 else stack


def _counts_walks(stack: Array, axis: int) -> bool:
    """Whether the layers along a short `axis` are walks. The channels of a mask share one outline.

    Those of a photograph or of a lossy copy do not, so layers with more than two values count
    as colours if there are three or four of them on any axis but the first.
    """
    layers = np.moveaxis(stack, axis, 0)
    if len(layers) == 1:
        return False
    outlines = [layer != layer.flat[0] for layer in layers]
    drawn = [(layer, outline) for layer, outline in zip(layers, outlines) if outline.any()]
    if all(np.array_equal(outline, drawn[0][1]) for _, outline in drawn):
        return False
    figures = (layer[outline] for layer, outline in drawn)
    return axis == 0 or len(layers) == 2 or all(f.min() == f.max() for f in figures)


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
    from gaitcli.silhouettes.threshold import foreground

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
