"""The length of the gait cycle, from how alike the frames are at each lag."""

import cv2
import numpy as np

from gaitcli.arrays import Array, flat

# A cycle lasts 0.7 to 1.7 s, so these cover 10 to 60 frames a second.
_SHORTEST_CYCLE, _LONGEST_CYCLE = 6.5, 104
_PERIODS = np.geomspace(_SHORTEST_CYCLE / 2, _LONGEST_CYCLE, 350)
_THUMBNAIL_ROWS = 32
_MOST_FRAMES = 400  # Of each pass; more add nothing to the estimate.
_LEAST_DIP = 0.06
_CLEAR_DIP = 0.2
_PLAIN_PEAK = 0.19
_WIDE_STRIDE = 0.11  # The legs' horizontal deviation, in body heights.


def cycle_length(passes: list[tuple[Array, Array]]) -> float | None:
    """Frames in two steps, or None without a clear rhythm. A pass is (frames, their times).

    From the front or at an angle the silhouette repeats every cycle. From the side the two legs
    look alike and it repeats every step; there the legs open wide, once in each repeat.
    """
    passes = [(_thumbnails(f[:_MOST_FRAMES]), t[:_MOST_FRAMES]) for f, t in passes if len(f) > 3]
    if not passes:
        return None
    shapes = _LagCurve(
        [(flat(frames[:, _THUMBNAIL_ROWS // 2 :]), times) for frames, times in passes]
    )
    period = shapes.first_clear_dip()
    if period is None:
        return None
    spreads = [(_leg_spread(frames)[:, None], times) for frames, times in passes]
    stride = np.percentile(np.concatenate([spread for spread, _ in spreads]), 90)
    if stride > _WIDE_STRIDE and not _LagCurve(spreads).has_dip_at(period / 2):
        period = shapes.lowest_near(2 * period) or 2 * period
    return period if _SHORTEST_CYCLE <= period <= _LONGEST_CYCLE else None


class _LagCurve:
    """The mean distance between frames, by the time between them."""

    def __init__(self, passes: list[tuple[Array, Array]]) -> None:
        size = 2 * _LONGEST_CYCLE
        change, pairs = np.zeros(size), np.zeros(size)
        for values, times in passes:
            values = values - values.mean(0)
            products = values @ values.T
            squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
            lags = np.abs(times[:, None] - times).ravel()
            change += np.bincount(lags, np.sqrt(squares.clip(0)).ravel(), size)[:size]
            pairs += np.bincount(lags, minlength=size)[:size]
        # Long lags rest on a few frames at the ends of a pass. Pairs are counted both ways.
        self.lags = np.flatnonzero(pairs >= max(8, 0.4 * pairs[0]))
        self.change = change[self.lags] / pairs[self.lags]

    def _at(self, lag: Array | float) -> Array:
        return np.asarray(np.interp(lag, self.lags, self.change))

    def _dip(self, period: Array | float) -> Array:
        """How much more alike frames are a period apart than half a period more or less."""
        before = self._at(period / 2)
        around = (
            before + np.where(1.5 * period <= self.lags[-1], self._at(1.5 * period), before)
        ) / 2
        return (around - self._at(period)) / np.maximum(around, 1e-7)

    def has_dip_at(self, period: float) -> bool:
        # Without a dip of its own the curve peaks here, well above its sides.
        return bool(self._dip(period) > -_PLAIN_PEAK)

    def first_clear_dip(self) -> float | None:
        if len(self.lags) < 5:
            return None
        periods = _PERIODS[: np.searchsorted(_PERIODS, self.lags[-1])]
        # A slow drift is no dip: the curve must have come down to it.
        dips = np.where(self._at(periods) < self._at(0.7 * periods), self._dip(periods), 0)
        # Noise makes dips too, but leaves neighbouring frames no more alike than any others.
        smooth = self.change[1] < 0.9 * self.change[1:].mean()
        if dips.max() < (_LEAST_DIP if smooth else 4 * _LEAST_DIP):
            return None
        # Multiples of the period dip as well, so take the first clear one.
        first = periods[np.argmax(dips >= min(_CLEAR_DIP, 0.3 * dips.max()))]
        return self.lowest_near(periods[np.argmax(np.where(periods < 1.5 * first, dips, -np.inf))])

    def lowest_near(self, lag: float) -> float | None:
        """The minimum within a sixth of `lag`, placed between whole frames by a parabola."""
        near = np.flatnonzero(np.abs(self.lags - lag) <= max(lag / 6, 1))
        if not len(near) or (i := near[self.change[near].argmin()]) in (0, len(self.lags) - 1):
            return None
        before, low, after = self.change[i - 1 : i + 2]
        if min(before, after) < low or before + after == 2 * low:
            return None
        return float(self.lags[i] + (before - after) / (2 * (before + after - 2 * low)))


def _thumbnails(frames: Array) -> Array:
    count, height, width = frames.shape
    size = (max(1, round(width * _THUMBNAIL_ROWS / height)), count * _THUMBNAIL_ROWS)
    small = cv2.resize(frames.reshape(-1, width), size, interpolation=cv2.INTER_AREA)
    return small.reshape(count, _THUMBNAIL_ROWS, -1) / np.float32(255)


def _leg_spread(frames: Array) -> Array:
    """The horizontal deviation of the lowest quarter of each frame, in frame heights."""
    mass = frames[:, -_THUMBNAIL_ROWS // 4 :].sum(1) + 1e-6
    mass /= mass.sum(1, keepdims=True)
    columns = np.arange(mass.shape[1], dtype=np.float32) / _THUMBNAIL_ROWS
    return np.sqrt(np.maximum(mass @ columns**2 - (mass @ columns) ** 2, 0))
