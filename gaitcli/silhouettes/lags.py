"""Lag curves: how much a sequence's frames differ, by the time between them."""

from dataclasses import dataclass

import numpy as np

from gaitcli.core.arrays import Array, flat

# Long lags rest on a few frames at the ends of a pass, and are left out.
_LEAST_PAIRS = 8
_LEAST_PAIRS_PER_FRAME = 0.4


@dataclass(frozen=True)
class LagCurve:
    """The mean distance `change` (lags,) between frames that lie `lags` (lags,) frames apart."""

    lags: Array
    change: Array

    def at(self, lag: Array | float) -> Array:
        """The curve at any lags, by linear interpolation, in the shape of `lag`."""
        return np.asarray(np.interp(lag, self.lags, self.change))

    def floor_at(self, lag: Array | float) -> Array:
        """The curve at the bottom of a dip, which may lie between two whole frames.

        A line between them would pass above it, by much at a low frame rate. Near a repeat the
        squared distance is a parabola, so one is laid through the three nearest lags. The result
        has the shape of `lag`.
        """
        nearest = np.rint(lag)
        before, middle, after = self.at(np.add.outer([-1, 0, 1], nearest)) ** 2
        slope, bend = (after - before) / 2, (after + before) / 2 - middle
        offset = lag - nearest
        return np.asarray(np.sqrt(np.maximum(middle + slope * offset + bend * offset**2, 0)))

    def dip(self, period: Array | float) -> Array:
        """How much more alike frames are a period apart than half a period more or less.

        It is 1 for an exact repeat, and negative where the curve has a peak. The result has the
        shape of `period`.
        """
        before = self.at(period / 2)
        after = np.where(1.5 * period <= self.lags[-1], self.at(1.5 * period), before)
        around = (before + after) / 2
        return (around - self.floor_at(period)) / np.maximum(around, 1e-7)

    def lowest_near(self, lag: float) -> float | None:
        """The minimum within a sixth of `lag`, placed between whole frames by a parabola."""
        near = np.flatnonzero(np.abs(self.lags - lag) <= max(lag / 6, 1))
        if not len(near):
            return None
        lowest = near[self.change[near].argmin()]
        if lowest in (0, len(self.lags) - 1):
            return None
        before, low, after = self.change[lowest - 1 : lowest + 2]
        if min(before, after) < low or before + after == 2 * low:
            return None
        return float(self.lags[lowest] + (before - after) / (2 * (before + after - 2 * low)))


def squared_distances(values: Array) -> Array:
    """Between all the frames of `values` (frames, ...), as (frames, frames)."""
    centred = flat(values) - flat(values).mean(0)
    products = centred @ centred.T
    squares = products.diagonal()
    return np.asarray(np.maximum(squares[:, None] + squares - 2 * products, 0))


class FramePairs:
    """Every pair of frames within a pass, by its lag. `times` has a (frames,) array a pass."""

    def __init__(self, times: list[Array], longest_lag: int) -> None:
        self._pair_lags = np.concatenate([np.abs(own[:, None] - own).ravel() for own in times])
        # Pairs are counted both ways, and lag 0 pairs each frame with itself.
        self._counts = np.bincount(self._pair_lags)[: longest_lag + 1]
        least = max(_LEAST_PAIRS, _LEAST_PAIRS_PER_FRAME * self._counts[0])
        self.lags = np.flatnonzero(self._counts >= least)

    def curve(self, distances: list[Array]) -> LagCurve:
        """The mean distance at each lag. `distances` has a (frames, frames) array a pass."""
        totals = np.bincount(self._pair_lags, np.concatenate(distances, axis=None))
        return LagCurve(self.lags, totals[self.lags] / self._counts[self.lags])
