"""Medians of the few values that one sequence has."""

import numpy as np

from gaitcli.core.arrays import Array


def median(values: Array) -> Array:
    """The median of `values` (count, ...) along the first axis, as (...).

    It equals `np.median`, whose checks take ten times as long as sorting so few values.
    """
    ordered = np.sort(values, axis=0)
    return np.asarray((ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2)


def despiked(values: Array) -> Array:
    """A running median of five over `values` (frames,), mirrored at both ends."""
    if len(values) < 5:
        return values
    padded = np.concatenate([values[2:0:-1], values, values[-2:-4:-1]])
    return median(np.array([padded[shift : shift + len(values)] for shift in range(5)]))
