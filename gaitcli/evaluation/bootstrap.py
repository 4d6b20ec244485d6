"""Rates with 95 % intervals. Subjects are resampled whole: their probes are not independent."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaitcli.arrays import Array

RESAMPLES = 1000


class Rate(NamedTuple):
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


def rate(values: Array, subjects: Array, seed: int | None, cells: Array | None = None) -> Rate:
    """The mean of `values`, or of their means in each of `cells`. No seed, no interval."""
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
    return Rate(value, np.percentile(np.nanmean(resampled, axis=1), [2.5, 97.5]).tolist())


def _dense(codes: Array) -> Array:
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])
