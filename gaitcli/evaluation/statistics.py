"""Intervals for rates and their differences, and a test of whether a difference could be luck.

All of these treat a subject as one unit, since a subject's probes are not independent.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gaitcli.core.arrays import Array, slices

_RESAMPLES = 1000
_Z = 1.959964  # Standard deviations that hold 95 % of a normal distribution.
_VALUES_AT_ONCE = 1 << 18  # Bounds the tables of subjects, or of resamples, by cells.
_MOST_ENUMERATED = 18  # Subjects, whose 2 ** 18 patterns of signs take 2 MB.
_SIGN_DRAWS, _SIGN_DRAWS_AT_ONCE = 20_000, 200  # For more subjects than that.

Interval = tuple[float, float]


@dataclass(frozen=True)
class Rate:
    """A share, or a difference of shares, over `count` trials."""

    value: float | None = None  # None without trials.
    interval: Interval | None = None  # 95 %. None without two subjects, or if not asked for.
    count: int = 0


def rate_interval(
    values: Array, subjects: Array, probes: Array, seed: int | None, cells: Array | None = None
) -> Rate:
    """The mean of `values`, which are hits or shares from 0 to 1. No seed, no interval.

    Each array is (trials,). With `cells`, it is the mean of the means in each cell of a table.
    """
    value, resampled = _bootstrap(values, subjects, seed, cells)
    if value is None or resampled is None:
        return Rate(value, None, len(values))
    # Two hits and two misses join the real probes (Agresti and Coull).
    return Rate(value, _widened(resampled, value, values, probes, [0, 0, 1, 1]), len(values))


def difference_interval(
    gains: Array, subjects: Array, probes: Array, seed: int, cells: Array | None = None
) -> Rate:
    """As `rate_interval`, for `gains` (trials,): one run's hits minus another's, so -1, 0 or 1."""
    value, resampled = _bootstrap(gains, subjects, seed, cells)
    if value is None or resampled is None or not gains.any():
        return Rate(value, resampled, len(gains))
    # One loss and one gain join the real probes (Bonett and Price).
    return Rate(value, _widened(resampled, value, gains, probes, [-1, 1]), len(gains))


def _bootstrap(
    values: Array, subjects: Array, seed: int | None, cells: Array | None
) -> tuple[float | None, Interval | None]:
    """The mean of the cells' means, and the middle 95 % of it over resamples of the subjects."""
    if not len(values):
        return None, None
    subjects, cells = _dense(subjects), _dense(np.zeros_like(subjects) if cells is None else cells)
    subject_count, cell_count = int(subjects.max()) + 1, int(cells.max()) + 1
    draws = None if seed is None or subject_count < 2 else _draws(subject_count, seed)
    cell_means = []
    # For each resample: the sum of the means in the cells that it fills, and their number.
    totals, filled = np.zeros(_RESAMPLES), np.zeros(_RESAMPLES)
    for sums, counts in _subjects_by_cells(values, subjects, cells, subject_count, cell_count):
        cell_means.append(sums.sum(0) / counts.sum(0))
        if draws is None:
            continue
        sums, counts = sums.astype("f4"), counts.astype("f4")
        for span in slices(_RESAMPLES, max(1, _VALUES_AT_ONCE // subject_count)):
            weights = draws[span].astype("f4")
            drawn = weights @ counts
            totals[span] += ((weights @ sums).astype(float) / drawn.clip(1)).sum(1)
            filled[span] += (drawn > 0).sum(1)
    value = float(np.concatenate(cell_means).mean())
    if draws is None:
        return value, None
    low, high = np.percentile(totals / filled, [2.5, 97.5]).tolist()
    return value, (low, high)


@lru_cache(maxsize=1)
def _draws(subjects: int, seed: int) -> Array:
    """(resamples, subjects): how often each subject is drawn."""
    random = np.random.default_rng(seed)
    draws = np.empty((_RESAMPLES, subjects), np.uint8)
    for draw in draws:
        draw[:] = np.bincount(random.integers(0, subjects, subjects), minlength=subjects)
    return draws


def _subjects_by_cells(
    values: Array, subjects: Array, cells: Array, subject_count: int, cell_count: int
) -> Iterator[tuple[Array, Array]]:
    """The sums and the counts (subjects, cells) of the values, for some cells at a time."""
    step = max(1, _VALUES_AT_ONCE // max(subject_count, _RESAMPLES))
    # numpy sorts small integers in linear time.
    batches = (cells // step).astype(np.min_scalar_type(cell_count // step))
    ends = np.cumsum(np.bincount(batches))
    members = np.split(np.argsort(batches, kind="stable"), ends[:-1])
    for span, trials in zip(slices(cell_count, step), members):
        width = span.stop - span.start
        indices = subjects[trials] * width + (cells[trials] - span.start)
        sums, counts = (
            np.bincount(indices, weights, subject_count * width).reshape(-1, width)
            for weights in (values[trials], None)
        )
        yield sums, counts


def _widened(
    resampled: Interval, value: float, values: Array, probes: Array, imagined: list[int]
) -> Interval:
    """`resampled`, made at least as wide as the interval would be for independent probes.

    Resampling sees no doubt where all subjects fare alike, as with 4 hits of 4. The `imagined`
    outcomes, which span the possible range, put that doubt back.
    """
    probes = _dense(probes)
    by_probe = np.bincount(probes, values) / np.bincount(probes)
    outcomes = np.concatenate([by_probe, imagined])
    middle = (value * len(by_probe) + sum(imagined)) / len(outcomes)
    reach = _Z * outcomes.std() / np.sqrt(len(outcomes))
    low, high = np.clip([middle - reach, middle + reach], min(imagined), max(imagined)).tolist()
    return min(resampled[0], low), max(resampled[1], high)


def _dense(codes: Array) -> Array:
    """The codes renumbered from 0 without gaps, in linear time."""
    return np.asarray((np.cumsum(np.bincount(codes) > 0, dtype=np.int32) - 1)[codes])


def sign_flip_p(gains: Array, subjects: Array, cells: Array | None, seed: int) -> float | None:
    """The two-sided p-value for the mean of `gains`, or for the mean of their means in `cells`.

    Each array is (trials,). If two runs are equally good, swapping them on all of one subject's
    probes gives an outcome that is just as likely. The p-value is the share of such swaps whose
    difference is at least as large as the real one.
    """
    if not len(gains):
        return None
    weighted = gains if cells is None else gains / np.bincount(cells)[cells]
    by_subject = np.bincount(subjects, weighted)
    by_subject = by_subject[by_subject != 0]
    # Sums that are equal but for rounding must count as equal.
    observed = abs(by_subject.sum()) - 1e-9 * abs(by_subject).sum()
    if len(by_subject) <= _MOST_ENUMERATED:
        sums = np.zeros(1)
        for gain in by_subject:
            sums = np.concatenate([sums + gain, sums - gain])
        return float((abs(sums) >= observed).mean())
    random, as_large = np.random.default_rng(seed), 0
    for _ in range(_SIGN_DRAWS // _SIGN_DRAWS_AT_ONCE):
        signs = 2 * random.integers(0, 2, (_SIGN_DRAWS_AT_ONCE, len(by_subject)), np.int8) - 1
        as_large += int((abs(signs @ by_subject) >= observed).sum())
    # The real outcome counts as one of the draws, so that the p-value is never zero.
    return (as_large + 1) / (_SIGN_DRAWS + 1)


def holm(p_values: list[float]) -> list[float]:
    """The p-values in the same order, corrected for their number by Holm's step-down method."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return [float(value) for value in corrected]
