"""Whether a difference between two runs could be luck: a sign-flip test, and Holm's correction."""

import numpy as np

from gaitcli.core.arrays import Array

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
