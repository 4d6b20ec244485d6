"""Small array helpers that several packages share."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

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
    return np.array(list(values), dtype=object)


def slices(length: int, step: int) -> Iterator[slice]:
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def ranges(firsts: Array, counts: Array) -> Array:
    """`counts[i]` numbers from each `firsts[i]` upwards, end to end."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def run_starts(values: Array) -> Array:
    """Where each run of equal neighbours begins."""
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def flat(rows: Array) -> Array:
    return rows.reshape(len(rows), -1)


def unit_rows(rows: Array) -> Array:
    """Each row at length 1; a row of zeros stays as it is."""
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows)).clip(1e-30)[:, None])


def group_sums(rows: Array, groups: Array) -> tuple[Array, Array]:
    """The groups present, and the sum of the rows in each."""
    present, codes = np.unique(groups, return_inverse=True)
    if len(present) <= 64:
        member = (codes == np.arange(len(present))[:, None]).astype(rows.dtype)
        return present, (member @ flat(rows)).reshape(-1, *rows.shape[1:])
    order = np.argsort(codes, kind="stable")
    members = np.split(order, run_starts(codes[order])[1:])
    return present, np.stack([rows[m].sum(0) for m in members])
