"""Small array helpers that several packages share."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gaitcli.core.errors import GaitError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_DIGITS = re.compile(r"([0-9]{1,999})")  # Python refuses to convert much longer numbers.


def natural_key(text: str) -> tuple[Any, ...]:
    """Sorts `s2` before `s10`; the text itself breaks ties such as `1` and `01`."""
    pieces = _DIGITS.split(text)
    return tuple(int(p) if i % 2 else p for i, p in enumerate(pieces)), text


def encode(values: Array) -> tuple[list[str], Array]:
    """The distinct texts in natural order, and each value's index among them."""
    listed = values.tolist()
    names = sorted(set(listed), key=natural_key)
    index = {name: i for i, name in enumerate(names)}
    return names, np.fromiter((index[v] for v in listed), np.int32, len(listed))


def among(values: Array, wanted: set[Any]) -> Array:
    """`np.isin` for texts, which numpy would compare pair by pair."""
    return np.fromiter((v in wanted for v in values.tolist()), bool, len(values))


def texts(values: Any) -> Array:
    """An array (n,) of Python strings, which unlike numpy's own need no common length."""
    return np.array(list(values), dtype=object)


def slices(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of `step` items that cover `length`; the last may be shorter."""
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def ranges(firsts: Array, counts: Array) -> Array:
    """`counts[i]` numbers from each `firsts[i]` upwards, end to end."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def run_starts(values: Array) -> Array:
    """Where each run of equal neighbours begins."""
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def flat(rows: Array) -> Array:
    """From (n, ...) to (n, values)."""
    return rows.reshape(len(rows), -1)


def unit_rows(rows: Array) -> Array:
    """Each vector along the last axis at length 1; one of zeros stays as it is."""
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows)).clip(1e-30)[..., None])


def group_sums(rows: Array, groups: Array) -> tuple[Array, Array]:
    """The groups present, and the sum of the rows in each."""
    present, codes = np.unique(groups, return_inverse=True)
    if len(present) <= 64:
        member = (codes == np.arange(len(present))[:, None]).astype(rows.dtype)
        return present, (member @ flat(rows)).reshape(-1, *rows.shape[1:])
    order = np.argsort(codes, kind="stable")
    members = np.split(order, run_starts(codes[order])[1:])
    return present, np.stack([rows[m].sum(0) for m in members])


def checked_rows(given: Any, name: str, count: int | None = None, first_row: int = 0) -> Array:
    """A user's array as float32 rows (n, ...), or an error that names the array and the row."""
    rows = given.toarray() if hasattr(given, "toarray") else given  # A sparse matrix.
    try:
        rows = np.asarray(rows)
    except ValueError as error:
        shapes = [np.shape(row) for row in rows]
        odd = next((place for place, shape in enumerate(shapes) if shape != shapes[0]), 0)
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
        rows = np.ascontiguousarray(rows, np.float32)
    finite = np.isfinite(flat(rows)).all(1)
    if not finite.all():
        raise GaitError(f"{name}: row {first_row + finite.argmin()} holds NaN or an infinite value")
    return rows


# The frames of a sequence, whether they lie in one array or are still to be decoded.


# Decodes one frame, as (height, width) or (height, width, channels), when it is called.
Decoder = Callable[[], Array]


class LazyFrames(Sequence[Array]):
    """Frames that are decoded whenever they are asked for, which may raise an error."""

    def __init__(self, decoders: list[Decoder]) -> None:
        self._decoders = decoders

    def __len__(self) -> int:
        return len(self._decoders)

    def __getitem__(self, which: Any) -> Any:
        chosen = self._decoders[which]
        return LazyFrames(chosen) if isinstance(which, slice) else chosen()


Frames = Array | Sequence[Array]
