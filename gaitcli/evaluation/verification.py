"""Error rates for accepting or rejecting a claimed identity, from counts of distances."""

from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array, slices

MOST_EXACT_SCORES = 4_000_000
_DROPPED_BITS = 12  # Of a float32's 23, which leaves bins at most 0.05 % wide.
_CURVE_POINTS = 400
_MOST_BARS = 50
_BINNED_AT_ONCE = 1 << 16
FALSE_MATCH_RATES = (0.01, 0.001)


def tally(distances: Array, exact: bool) -> tuple[Array, Array | None]:
    """The distances themselves, or their bins and a count for each."""
    if exact:
        return distances.ravel(), None
    # Positive floats are ordered like their bits.
    counts = np.bincount(
        np.right_shift(distances.ravel().view(np.uint32), _DROPPED_BITS, dtype=np.intp)
    )
    return (bins := np.flatnonzero(counts)), counts[bins]


class Impostors:
    """The distances from probes to subjects other than their own."""

    def __init__(self) -> None:
        self._values = bytearray()  # It grows in place, and is sorted in place.
        self._bins: Array | None = None

    def add(self, values: Array, counts: Array | None) -> None:
        """Takes in what `tally` gave for one block."""
        if counts is None:
            self._values += values.astype(np.float32, copy=False).tobytes()
            return
        if self._bins is None:
            self._bins = np.zeros(1 << (31 - _DROPPED_BITS), np.int64)
        self._bins[values] += counts

    def counted(self) -> tuple[Array, Array | None]:
        """The distances, ascending. For bins, the middle of each and how many fell into it."""
        if self._bins is None:
            values = np.frombuffer(self._values, np.float32)
            values.sort()
            return values[: values.searchsorted(np.float32(np.inf))], None
        bins = np.flatnonzero(self._bins)
        bits = (bins << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)
        values = bits.astype(np.uint32).view(np.float32)
        finite = np.isfinite(values)
        return values[finite], self._bins[bins[finite]]


def histogram(distances: Array, counts: Array | None = None) -> dict[str, list[Any]]:
    """The `edges` (bars + 1) and `counts` (bars) of distances (n,) that came `counts` times."""
    total = len(distances) if counts is None else counts.sum()
    bars = int(np.clip(np.sqrt(total), 4, _MOST_BARS))
    low, high = float(distances.min()), float(distances.max())
    if low == high:  # A single distance still needs a bar of some width.
        low, high = 0.99 * low, 1.01 * high or 0.01
    edges, heights = np.linspace(low, high, bars + 1), np.zeros(bars, int)
    for span in slices(len(distances), _BINNED_AT_ONCE):
        weights = None if counts is None else counts[span]
        heights += np.histogram(distances[span].astype(float), edges, weights=weights)[0]
    return {"edges": edges.tolist(), "counts": heights.tolist()}


class _Errors:
    """The two error rates at any threshold. A claim is accepted up to the threshold."""

    def __init__(self, genuine: Array, impostors: Array, counts: Array | None) -> None:
        self.genuine, self.impostors = np.sort(genuine), impostors
        self._accepted = None if counts is None else np.r_[0, np.cumsum(counts)]
        self.impostor_count = len(impostors) if counts is None else int(counts.sum())
        self.lowest = np.nextafter(min(self.genuine[0], impostors[0]), np.float32(-np.inf))
        self.highest = max(self.genuine[-1], impostors[-1])

    def fmr(self, thresholds: Array) -> Array:
        places = np.asarray(self.impostors.searchsorted(thresholds, "right"))
        return (places if self._accepted is None else self._accepted[places]) / self.impostor_count

    def fnmr(self, thresholds: Array) -> Array:
        return 1 - np.asarray(self.genuine.searchsorted(thresholds, "right")) / len(self.genuine)

    def before(self, thresholds: Array) -> Array:
        """The largest distance below each threshold, or `lowest`."""
        largest = self.lowest
        for distances in (self.genuine, self.impostors):
            places = distances.searchsorted(thresholds) - 1
            largest = np.maximum(largest, np.where(places >= 0, distances[places], self.lowest))
        return np.asarray(largest)

    def equal_error_threshold(self) -> Array:
        """As in FVC2000: of the two distances around the crossing, the one with less error."""
        above = self.highest
        for distances in (self.genuine, self.impostors):
            place = bisect_left(distances, True, key=lambda t: bool(self.fmr(t) >= self.fnmr(t)))
            above = distances[place : place + 1].min(initial=above)
        below = above if self.fmr(above) == self.fnmr(above) else self.before(above)
        return min(below, above, key=lambda t: float(self.fmr(t) + self.fnmr(t)))

    def threshold_at(self, fmr: float) -> Array:
        """The largest distance at which the FMR is at most `fmr`, which is below 1."""
        too_far = bisect_right(self.impostors, fmr, key=lambda t: float(self.fmr(t)))
        return self.before(self.impostors[too_far])

    def corners(self) -> Array:
        """The thresholds, ascending, at which the curve of the two rates turns."""
        return np.unique(np.r_[self.lowest, self.before(self.genuine), self.genuine, self.highest])


def verification(genuine: Array, impostors: Array, counts: Array | None) -> dict[str, Any] | None:
    """The figures of distances `genuine` (n,), and `impostors` (m,) as `Impostors.counted` gives.

    The rates are computed only at the thresholds that are reported, since there may be millions.
    """
    if not len(genuine) or not len(impostors):
        return None
    errors = _Errors(genuine, impostors, counts)
    equal = errors.equal_error_threshold()
    record: dict[str, Any] = {
        "genuine": len(genuine),
        "impostor": errors.impostor_count,
        "eer": float(errors.fmr(equal) + errors.fnmr(equal)) / 2,
        "eer_threshold": float(equal),
    }
    for rate in FALSE_MATCH_RATES:
        # With fewer impostors than 1 / rate, the rate cannot be told from zero.
        measurable = errors.impostor_count * rate >= 1
        threshold = errors.threshold_at(rate)
        record[f"fnmr_at_fmr_{rate}"] = float(errors.fnmr(threshold)) if measurable else None
        record[f"threshold_at_fmr_{rate}"] = float(threshold) if measurable else None
    record["genuine_histogram"] = histogram(genuine)
    record["impostor_histogram"] = histogram(impostors, counts)
    corners = errors.corners()
    if len(corners) > _CURVE_POINTS:
        # Spaced by ratio from both ends, where the logarithmic axes of a DET plot look closest.
        ends = np.geomspace(1, len(corners), _CURVE_POINTS // 2).astype(int)
        corners = corners[np.unique(np.r_[ends - 1, len(corners) - ends, 0, len(corners) - 1])]
    curve = {"threshold": corners, "fmr": errors.fmr(corners), "fnmr": errors.fnmr(corners)}
    return record | {"curve": {name: values.tolist() for name, values in curve.items()}}
