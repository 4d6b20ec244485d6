"""Small array helpers that several packages share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gaitcli.core.errors import GaitError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# The frames of one sequence: an array (frames, height, width), or `LazyFrames`.
Frames = Array | Sequence[Array]
# Decodes one frame, as (height, width) or (height, width, channels), when it is called.
Decoder = Callable[[], Array]

_DIGITS = re.compile(r"([0-9]{1,999})")  # Python refuses to convert much longer numbers.
_FEW_GROUPS = 64  # Up to this many, one matrix product sums the groups faster than a loop.


def natural_key(text: str) -> tuple[Any, ...]:
    """Sorts `s2` before `s10`; the text itself breaks ties such as `1` and `01`."""
    pieces = _DIGITS.split(text)
    return tuple(int(p) if i % 2 else p for i, p in enumerate(pieces)), text


def encode(values: Array) -> tuple[list[str], Array]:
    """The distinct texts of `values` (n,) in natural order, and each value's index (n,) in them."""
    listed = values.tolist()
    names = sorted(set(listed), key=natural_key)
    index = {name: i for i, name in enumerate(names)}
    return names, np.fromiter((index[v] for v in listed), np.int32, len(listed))


def among(values: Array, wanted: set[Any]) -> Array:
    """A mask (n,) of the `values` (n,) in `wanted`. `np.isin` would compare texts pair by pair."""
    return np.fromiter((v in wanted for v in values.tolist()), bool, len(values))


def texts(values: Iterable[Any]) -> Array:
    """An array (n,) of Python strings, which unlike numpy's strings need no common length."""
    return np.array(list(values), dtype=object)


def slices(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of `step` items that cover `length`; the last may be shorter."""
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def ranges(firsts: Array, counts: Array) -> Array:
    """Several ranges end to end: firsts [10, 20] and counts [2, 3] give [10, 11, 20, 21, 22]."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def run_starts(values: Array) -> Array:
    """The index at which each run of equal `values` (n,) begins: [7, 7, 3, 7] gives [0, 2, 3]."""
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def flat(rows: Array) -> Array:
    """From (n, ...) to (n, values)."""
    return rows.reshape(len(rows), -1)


def unit_rows(rows: Array) -> Array:
    """`rows` (..., values) scaled to length 1 along the last axis. Zero vectors stay zero."""
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows)).clip(1e-30)[..., None])


def group_sums(rows: Array, groups: Array) -> tuple[Array, Array]:
    """The distinct numbers (k,) in `groups` (n,), and the sum (k, ...) of each group's `rows`."""
    present, codes = np.unique(groups, return_inverse=True)
    if len(present) <= _FEW_GROUPS:
        member = (codes == np.arange(len(present))[:, None]).astype(rows.dtype)
        return present, (member @ flat(rows)).reshape(-1, *rows.shape[1:])
    order = np.argsort(codes, kind="stable")
    members = np.split(order, run_starts(codes[order])[1:])
    return present, np.stack([rows[m].sum(0) for m in members])


def checked_rows(given: Any, name: str, count: int | None = None, first_row: int = 0) -> Array:
    """A user's array as float32 rows (n, ...), or an error that names the array and the row."""
    rows = float_rows(given, name, count)
    finite = np.isfinite(flat(rows)).all(1)
    if not finite.all():
        raise GaitError(f"{name}: row {first_row + finite.argmin()} holds NaN or an infinite value")
    return rows


def float_rows(given: Any, name: str, count: int | None = None) -> Array:
    """As `checked_rows`, but the values may be NaN or infinite."""
    rows = given.toarray() if hasattr(given, "toarray") else given  # A sparse matrix.
    try:
        rows = np.asarray(rows)
    except ValueError as error:
        shapes = [np.shape(row) for row in rows]
        odd = next((index for index, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise GaitError(f"{name}: row {odd} has shape {shapes[odd]}, unlike row 0") from error
    if rows.dtype == object and rows.size:
        odd = next((i for i, row in enumerate(rows) if np.shape(row) != np.shape(rows[0])), 0)
        raise GaitError(f"{name} is an array of Python objects; make row {odd} plain numbers")
    if rows.dtype.kind not in "biuf":
        raise GaitError(f"{name} must hold real numbers, but its type is {rows.dtype}")
    if rows.ndim < 2 or not rows.size:
        raise GaitError(f"{name} must have shape (rows, ...), but its shape is {rows.shape}")
    if count is not None and len(rows) != count:
        raise GaitError(f"{name} has {len(rows):,} rows, where {count:,} are expected")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(rows, np.float32)


class LazyFrames(Sequence[Array]):
    """Frames that are decoded whenever they are asked for, which may raise an error."""

    def __init__(self, decoders: list[Decoder]) -> None:
        self._decoders = decoders

    def __len__(self) -> int:
        return len(self._decoders)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return LazyFrames(self._decoders[index])
        return self._decoders[index]()
