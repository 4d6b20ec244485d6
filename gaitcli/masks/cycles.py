"""The length of the gait cycle, from how alike the frames are at each lag.

A lag curve is the mean distance between frames, by the time between them. Its first clear dip is
the period at which the silhouette repeats, and `StepSigns` tell whether that is one step or two.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.masks.passes import Pass

# Long lags rest on a few frames at the ends of a pass, and are left out.
_LEAST_PAIRS = 8
_LEAST_PAIRS_PER_FRAME = 0.4
# A cycle lasts 0.7 to 1.7 s, so these cover 10 to 60 frames a second.
_SHORTEST_CYCLE, _LONGEST_CYCLE = 6.5, 104
_PERIODS = np.geomspace(_SHORTEST_CYCLE / 2, _LONGEST_CYCLE, 350)
_MOST_FRAMES = 400  # Of each pass; more add nothing to the estimate.
_LEAST_LAGS = 5  # A shorter curve shows no dip.
_LEAST_DIP, _LEAST_DIP_IN_NOISE = 0.04, 0.24  # Without so deep a dip, there is no rhythm.
_CLEAR_DIP, _CLEAR_SHARE = 0.3, 0.45  # A dip is clear at this depth, or this share of the deepest.
_ROWS = 32  # Frames are compared as thumbnails of this height.
_WAIST, _KNEES = _ROWS // 2, _ROWS * 3 // 4
_LEAST_MOTION = 0.1  # As a share of the legs'. Less than this says nothing more.
_PHASES = 24  # The points at which a mean period is drawn.
_HALFWAY = slice(_PHASES * 3 // 8, _PHASES * 5 // 8 + 1)  # The middle quarter of a period.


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
        before, middle, after = self.at(np.add.outer([-1.0, 0.0, 1.0], nearest)) ** 2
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


class StepSigns(NamedTuple):
    """What tells a period of one step from one of two. No sign depends on the frame rate."""

    stride: float  # Legs that open wide are seen from the side.
    shin_motion: float  # From the side, most of the legs' motion is below the knees...
    upper_motion: float  # ...and the upper body moves little by comparison.
    repeat: float  # The same leg repeats a pose more exactly than the other leg does.
    width_repeat: float  # So does the legs' width in each row.
    width_half_repeat: float  # Widths ignore left and right, so they recur halfway through a cycle.
    closer_second_repeat: float  # Two steps match better than one, unless the legs are identical.


# A logistic regression, fitted by benchmarks/step_weights.py. Above 0, the period is one step.
_WEIGHTS = StepSigns(
    stride=66.0,
    shin_motion=42.7,
    upper_motion=-9.2,
    repeat=-14.2,
    width_repeat=-8.7,
    width_half_repeat=-22.6,
    closer_second_repeat=11.4,
)
_BIAS = -0.3


class Rhythm(NamedTuple):
    """The first lag at which the silhouette repeats. It is either one step or a whole cycle."""

    period: float  # In frames.
    two_periods: float
    signs: StepSigns
    spreads: list[tuple[Array, Array]]  # Each pass's `step_signal` and times, both (frames,).


class _Curves(NamedTuple):
    """A lag curve for each part of the body."""

    upper: LagCurve
    legs: LagCurve
    shins: LagCurve
    widths: LagCurve  # Of the legs, row by row.


def cycle_length(passes: list[Pass]) -> float | None:
    """Frames in two steps, or None without a clear rhythm.

    From the front or at an angle the silhouette repeats every cycle. From the side the two legs
    look alike and it repeats every step. A step opens the legs once, so a period in which they
    open twice is a whole cycle, whatever the other signs say.
    """
    rhythm = find_rhythm(passes)
    if rhythm is None:
        return None
    is_step = np.dot(_WEIGHTS, rhythm.signs) + _BIAS > 0
    is_step = is_step and not _legs_open_twice(rhythm.spreads, rhythm.period)
    cycle = rhythm.two_periods if is_step else rhythm.period
    return cycle if _SHORTEST_CYCLE <= cycle <= _LONGEST_CYCLE else None


def find_rhythm(passes: list[Pass]) -> Rhythm | None:
    """The period at which the silhouette repeats, or None without a clear one."""
    passes = [(frames, times) for frames, times in passes if len(frames) > 3]
    if not passes:
        return None
    pass_times = [times[:_MOST_FRAMES] for _, times in passes]
    pairs = _FramePairs(pass_times, 2 * _LONGEST_CYCLE)
    if len(pairs.lags) < _LEAST_LAGS:
        return None
    thumbnails = [_thumbnails(frames[:_MOST_FRAMES]) for frames, _ in passes]
    curves = _Curves(*pairs.curves([_distances(frames) for frames in thumbnails]))
    # The shins count twice: coats, bags and arms disturb them least.
    curve = LagCurve(curves.legs.lags, curves.legs.change + curves.shins.change)
    period = _first_clear_dip(curve)
    if period is None:
        return None
    second_dip = curve.lowest_near(2 * period)
    spreads = [_shin_spread(frames) for frames in thumbnails]
    signs = _step_signs(np.concatenate(spreads), curves, curve, period, second_dip or period)
    return Rhythm(period, second_dip or 2 * period, signs, list(zip(spreads, pass_times)))


def _squared_distances(parts: list[Array]) -> Array:
    """(parts, frames, frames), between all frames in each float32 part (frames, values)."""
    count = len(parts[0])
    products = np.empty((len(parts), count, count), np.float32)
    for values, out in zip(parts, products):
        # BLAS has a special routine for a matrix times itself, which at this size is the slower.
        np.matmul(-2 * values, values.T, out=out)
    squares = -0.5 * products.diagonal(0, 1, 2)
    products += squares[:, None]
    products += squares[:, :, None]
    return np.abs(products, out=products)


class _FramePairs:
    """Every pair of frames within a pass, by its lag. `times` has a (frames,) array a pass."""

    def __init__(self, times: list[Array], longest_lag: int) -> None:
        self._elapsed = [pass_times - pass_times[0] for pass_times in times]
        self._counts = np.zeros(longest_lag + 1)
        for elapsed in self._elapsed:
            present = np.bincount(elapsed).astype(float)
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
        for elapsed, pass_distances in zip(self._elapsed, distances):
            sums = _diagonal_sums(pass_distances, elapsed)[:, : len(self._counts)]
            totals[:, : sums.shape[1]] += sums
        means = totals[:, self.lags] / self._counts[self.lags]
        lags = self.lags.astype(float)
        return [LagCurve(lags, change) for change in means]


def _diagonal_sums(distances: Array, elapsed: Array) -> Array:
    """(parts, lags), from `distances` (parts, frames, frames) between frames at times `elapsed`."""
    parts, length = len(distances), int(elapsed[-1]) + 1
    # With zeros to its right, a matrix read in rows that are one longer has its diagonals upright.
    padded = np.zeros((parts, length + 1, 2 * length), np.float32)
    if length == len(elapsed):
        padded[:, :length, :length] = distances
    else:
        padded[:, elapsed[:, None], elapsed] = distances
    skewed = flat(padded)[:, : length * (2 * length + 1)].reshape(parts, length, -1)
    return np.asarray(np.ones(length, np.float32) @ skewed[:, :, :length])


def _distances(frames: Array) -> Array:
    """From thumbnails (frames, rows, columns) to (parts, frames, frames), as in `_Curves`."""
    frames = frames - frames[0]  # So that equal frames are at no distance at all.
    widths = frames[:, _WAIST:] @ np.ones(frames.shape[2], np.float32)
    bands = (frames[:, :_WAIST], frames[:, _WAIST:_KNEES], frames[:, _KNEES:])
    squares = _squared_distances([*map(flat, bands), widths])
    squares[1] += squares[2]  # The legs are the thighs and the shins.
    return np.sqrt(squares, out=squares)


def _first_clear_dip(curve: LagCurve) -> float | None:
    periods = _PERIODS[: np.searchsorted(_PERIODS, curve.lags[-1])]
    # A slow drift is no dip: the curve must have come down to it.
    dips = np.where(curve.at(periods) < curve.at(0.7 * periods), curve.dip(periods), 0)
    # Noise makes dips too, but leaves neighbouring frames no more alike than any others.
    is_smooth = curve.change[1] < 0.9 * curve.change[1:].mean()
    if dips.max() < (_LEAST_DIP if is_smooth else _LEAST_DIP_IN_NOISE):
        return None
    # Multiples of the period dip as well, so take the first clear one.
    first = periods[np.argmax(dips >= min(_CLEAR_DIP, _CLEAR_SHARE * dips.max()))]
    deepest = periods[np.argmax(np.where(periods < 1.5 * first, dips, -np.inf))]
    return curve.lowest_near(deepest)


def _step_signs(
    spreads: Array, curves: _Curves, rhythm: LagCurve, period: float, second: float
) -> StepSigns:
    """`spreads` (frames,) are the shins'. `rhythm` dips at `period`, and again at `second`."""
    upper, legs, shins, widths = curves

    def motion(part: LagCurve) -> float:
        # Frames half a period apart differ most.
        share = float(part.at(period / 2)) / max(float(legs.at(period / 2)), 1e-7)
        return float(np.log(max(share, _LEAST_MOTION)))

    first_floor, second_floor = rhythm.floor_at(np.array([period, second]))
    width_repeat, width_half_repeat = widths.dip(np.array([period, period / 2])).tolist()
    gain = first_floor - second_floor
    return StepSigns(
        stride=float(np.sort(spreads)[len(spreads) * 9 // 10]),
        shin_motion=motion(shins),
        upper_motion=motion(upper),
        repeat=float(legs.dip(period)),
        width_repeat=width_repeat,
        width_half_repeat=width_half_repeat,
        closer_second_repeat=float(gain / max(float(rhythm.at(period / 2)), 1e-7)),
    )


def _legs_open_twice(spreads: list[tuple[Array, Array]], period: float) -> bool:
    """Whether the legs open again halfway between their widest openings, as seen at a slant.

    The second opening must be higher than the frames' scatter around their mean period.
    """
    phases = np.arange(_PHASES) / _PHASES
    blur = max(1 / _PHASES, 0.4 / period)  # In periods; enough to reach from frame to frame.
    excess = 0.0
    for spread, times in spreads:
        if len(times) < 1.5 * period:  # Too few phases occur twice to show the scatter.
            continue
        apart = (times / period - phases[:, None] + 0.5) % 1 - 0.5
        weights = np.exp(-0.5 * (apart / blur) ** 2) + 1e-12
        mean = weights @ spread / weights.sum(1)
        scatter = np.std(spread - np.interp(times / period, phases, mean, period=1))
        mean = np.roll(mean, -mean.argmax())
        peak = _HALFWAY.start + mean[_HALFWAY].argmax()
        height = mean[peak] - max(mean[: peak + 1].min(), mean[peak:].min())
        excess += len(times) * (height - scatter)
    return excess > 0


def step_signal(frames: Array) -> Array:
    """(frames,): how far apart the shins are in aligned uint8 `frames` (frames, height, width)."""
    return _shin_spread(_thumbnails(frames))


def _shin_spread(frames: Array) -> Array:
    """The horizontal deviation of the lowest quarter of each thumbnail, in frame heights."""
    mass = np.ones(_ROWS - _KNEES, np.float32) @ frames[:, _KNEES:] + 1e-6
    mass /= mass.sum(1, keepdims=True)
    columns = np.arange(mass.shape[1], dtype=np.float32) / _ROWS
    return np.sqrt(np.maximum(mass @ columns**2 - (mass @ columns) ** 2, 0))


def _thumbnails(frames: Array) -> Array:
    """uint8 frames (frames, height, width) as float32 (frames, _ROWS, columns) in 0..1.

    The aspect is kept, so a column is as wide as a row is high. Empty ones at the sides go.
    """
    count, height, width = frames.shape
    columns = max(1, round(width * _ROWS / height))
    # The frames are stacked into one tall picture, so that one call shrinks them all.
    stacked = frames.reshape(-1, width)
    small = cv2.resize(stacked, (columns, count * _ROWS), interpolation=cv2.INTER_AREA)
    # Half of an aligned frame's columns are never reached, and would only cost time.
    left, _, used, _ = cv2.boundingRect(small.reshape(count, -1).max(0).reshape(_ROWS, -1))
    reached = small[:, left : left + max(used, 1)].astype(np.float32)
    reached *= np.float32(1 / 255)
    return reached.reshape(count, _ROWS, -1)
