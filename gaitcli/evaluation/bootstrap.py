"""Rates with 95 % intervals. Subjects are resampled whole: their probes are not independent."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array

RESAMPLES = 1000
_Z = 1.959964  # Standard deviations that hold 95 % of a normal distribution.


class Rate(NamedTuple):
    """A share and its 95 % interval. Either is None where there is too little to go by."""

    value: float | None
    interval: list[float] | None


@lru_cache(maxsize=2)
def _draws(subjects: int, seed: int) -> Array:
    """How often each subject is drawn, in each resample."""
    random = np.random.default_rng(seed)
    draws = np.empty((RESAMPLES, subjects), np.float32)
    for draw in draws:
        draw[:] = np.bincount(random.integers(0, subjects, subjects), minlength=subjects)
    return draws


def rate(
    values: Array, subjects: Array, probes: Array, seed: int | None, cells: Array | None = None
) -> Rate:
    """The mean of `values`, or of their means in each of `cells`. No seed, no interval.

    Each array has one entry a trial. `values` are hits or shares from 0 to 1, or else signed
    integers for the difference between two runs' hits.
    """
    if not len(values):
        return Rate(None, None)
    subjects, cells = _dense(subjects), _dense(np.zeros_like(subjects) if cells is None else cells)
    shape = (int(subjects.max()) + 1, int(cells.max()) + 1)
    sums, counts = (
        np.bincount(subjects * shape[1] + cells, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (values, None)
    )
    value = float((sums.sum(0) / counts.sum(0)).mean())
    if seed is None or shape[0] < 2:
        return Rate(value, None)
    draws = _draws(shape[0], seed)
    with np.errstate(invalid="ignore"):
        resampled = (draws @ sums.astype("f4")).astype(float) / (draws @ counts.astype("f4"))
    low, high = np.percentile(np.nanmean(resampled, axis=1), [2.5, 97.5]).tolist()
    least = _independent_interval(value, values, probes)
    return Rate(value, [min(low, least[0]), max(high, least[1])])


def _independent_interval(value: float, values: Array, probes: Array) -> tuple[float, float]:
    """The interval if every probe were independent, which is the narrowest that can be right.

    Resampling sees no doubt where all subjects fare alike, as with 4 hits of 4. Here, imagined
    probes join the real ones: two hits and two misses for a rate (Agresti and Coull), and one
    gain and one loss for a difference (Bonett and Price).
    """
    is_difference = values.dtype.kind == "i"
    if is_difference and not values.any():
        return 0.0, 0.0
    imagined = np.array([-1, 1] if is_difference else [0, 0, 1, 1])
    probes = _dense(probes)
    outcomes = np.concatenate([np.bincount(probes, values) / np.bincount(probes), imagined])
    middle = (value * (len(outcomes) - len(imagined)) + imagined.sum()) / len(outcomes)
    reach = _Z * outcomes.std() / np.sqrt(len(outcomes))
    return float(max(imagined[0], middle - reach)), float(min(1, middle + reach))


def _dense(codes: Array) -> Array:
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])
