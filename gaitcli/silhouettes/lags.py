"""Lag curves: how much a sequence's frames differ, by the time between them."""

from dataclasses import dataclass

import numpy as np

from gaitcli.core.arrays import Array, flat

# Long lags rest on a few frames at the ends of a pass, and are left out.
_LEAST_PAIRS = 8
_LEAST_PAIRS_PER_FRAME = 0.4
_NEIGHBOURS = np.array([-1.0, 0.0, 1.0])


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
        before, middle, after = self.at(np.add.outer(_NEIGHBOURS, nearest)) ** 2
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
        before, low, after = self.change[lowest - 1 : lowest + 2].tolist()
        if min(before, after) < low or before + after == 2 * low:
            return None
        return float(self.lags[lowest] + (before - after) / (2 * (before + after - 2 * low)))


def squared_distances(parts: list[Array]) -> Array:
    """Between all frames, in each of the float32 `parts` (frames, values).

    The result is (parts, frames, frames).
    """
    count = len(parts[0])
    products = np.empty((len(parts), count, count), np.float32)
    for values, out in zip(parts, products):
        # BLAS has a special routine for a matrix times itself, which at this size is the slower.
        np.matmul(-2 * values, values.T, out=out)
    squares = -0.5 * products.diagonal(0, 1, 2)
    products += squares[:, None]
    products += squares[:, :, None]
    return np.abs(products, out=products)


class FramePairs:
    """Every pair of frames within a pass, by its lag. `times` has a (frames,) array a pass."""

    def __init__(self, times: list[Array], longest_lag: int) -> None:
        self._places = [own - own[0] for own in times]
        self._counts = np.zeros(longest_lag + 1)
        for places in self._places:
            present = np.bincount(places).astype(float)
            pairs = np.correlate(present, present, "full")[len(present) - 1 :][: longest_lag + 1]
            self._counts[: len(pairs)] += pairs
        # Lag 0 pairs each frame with itself, and every other pair can be taken both ways.
        least = max(_LEAST_PAIRS, _LEAST_PAIRS_PER_FRAME * self._counts[0])
        both_ways = 2 * self._counts
        both_ways[0] = self._counts[0]
        self.lags = np.flatnonzero(both_ways >= least)

    def curves(self, distances: list[Array]) -> list[LagCurve]:
        """Each part's mean distance by lag. `distances` has (parts, frames, frames) a pass."""
        totals = np.zeros((len(distances[0]), len(self._counts)))
        for places, own in zip(self._places, distances):
            sums = _diagonal_sums(own, places)[:, : len(self._counts)]
            totals[:, : sums.shape[1]] += sums
        means = totals[:, self.lags] / self._counts[self.lags]
        lags = self.lags.astype(float)
        return [LagCurve(lags, change) for change in means]


def _diagonal_sums(distances: Array, places: Array) -> Array:
    """(parts, lags), from `distances` (parts, frames, frames) between the frames at `places`."""
    parts, length = len(distances), int(places[-1]) + 1
    # With zeros to its right, a matrix read in rows that are one longer has its diagonals upright.
    padded = np.zeros((parts, length + 1, 2 * length), np.float32)
    if length == len(places):
        padded[:, :length, :length] = distances
    else:
        padded[:, places[:, None], places] = distances
    skewed = flat(padded)[:, : length * (2 * length + 1)].reshape(parts, length, -1)
    return np.asarray(np.ones(length, np.float32) @ skewed[:, :, :length])
