"""Rates with 95 % intervals. Subjects are resampled whole: their probes are not independent."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array, slices

RESAMPLES = 1000
_Z = 1.959964  # Standard deviations that hold 95 % of a normal distribution.
_VALUES_AT_ONCE = 1 << 18  # In a table of subjects or resamples by cells.


class Rate(NamedTuple):
    """A share and its 95 % interval. Either is None where there is too little to go by."""

    value: float | None
    interval: list[float] | None


@lru_cache(maxsize=1)
def _draws(subjects: int, seed: int) -> Array:
    """How often each subject is drawn, in each resample."""
    random = np.random.default_rng(seed)
    draws = np.empty((RESAMPLES, subjects), np.uint8)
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
    subject_count, cell_count = int(subjects.max()) + 1, int(cells.max()) + 1
    draws = None if seed is None or subject_count < 2 else _draws(subject_count, seed)
    cell_means = []
    # For each resample: the sum of the means in the cells that it fills, and their number.
    totals, filled = np.zeros(RESAMPLES), np.zeros(RESAMPLES)
    for sums, counts in _subjects_by_cells(values, subjects, cells, subject_count, cell_count):
        cell_means.append(sums.sum(0) / counts.sum(0))
        if draws is None:
            continue
        sums, counts = sums.astype("f4"), counts.astype("f4")
        for span in slices(RESAMPLES, max(1, _VALUES_AT_ONCE // subject_count)):
            weights = draws[span].astype("f4")
            drawn = weights @ counts
            totals[span] += ((weights @ sums).astype(float) / drawn.clip(1)).sum(1)
            filled[span] += (drawn > 0).sum(1)
    value = float(np.concatenate(cell_means).mean())
    if draws is None:
        return Rate(value, None)
    low, high = np.percentile(totals / filled, [2.5, 97.5]).tolist()
    least = _independent_interval(value, values, probes)
    return Rate(value, [min(low, least[0]), max(high, least[1])])


def _subjects_by_cells(
    values: Array, subjects: Array, cells: Array, subject_count: int, cell_count: int
) -> Iterator[tuple[Array, Array]]:
    """The sums and the counts (subjects, cells) of the values, for some cells at a time."""
    step = max(1, _VALUES_AT_ONCE // max(subject_count, RESAMPLES))
    # numpy sorts small integers in linear time.
    batches = (cells // step).astype(np.min_scalar_type(cell_count // step))
    ends = np.cumsum(np.bincount(batches))
    members = np.split(np.argsort(batches, kind="stable"), ends[:-1])
    for span, trials in zip(slices(cell_count, step), members):
        width = span.stop - span.start
        places = subjects[trials] * width + (cells[trials] - span.start)
        sums, counts = (
            np.bincount(places, weights, subject_count * width).reshape(-1, width)
            for weights in (values[trials], None)
        )
        yield sums, counts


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
    return np.asarray((np.cumsum(np.bincount(codes) > 0, dtype=np.int32) - 1)[codes])


# Whether a difference between two runs could be luck: a sign-flip test, and Holm's correction.

_MOST_ENUMERATED = 18  # Subjects, whose 2 ** 18 patterns of signs take 2 MB.
_DRAWS, _DRAWS_AT_ONCE = 20_000, 200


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
    for _ in range(_DRAWS // _DRAWS_AT_ONCE):
        signs = 2 * random.integers(0, 2, (_DRAWS_AT_ONCE, len(by_subject)), np.int8) - 1
        as_large += int((abs(signs @ by_subject) >= observed).sum())
    # The real outcome counts as one of the draws, so that the p-value is never zero.
    return (as_large + 1) / (_DRAWS + 1)


def holm(p_values: list[float]) -> list[float]:
    """The p-values in the same order, corrected for their number by Holm's step-down method."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return [float(value) for value in corrected]
