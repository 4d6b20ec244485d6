"""Verification: the error rates of accepting or rejecting a claimed identity.

A claim is accepted if its distance is at most a threshold. Genuine distances go from a probe to
its own subject, and impostor distances to the others. FMR is the share of impostors accepted, and
FNMR the share of genuine claims rejected. Distances may be negative, as negated similarities are.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gaitcli.core.arrays import Array, slices

FALSE_MATCH_RATES = (0.01, 0.001)  # The FNMR is reported at each of these.
MOST_EXACT_SCORES = 4_000_000  # More impostor distances are counted in bins, to save memory.
_DROPPED_BITS = 12  # Of a float32's 23, which leaves bins at most 0.05 % wide.
_BINS = 1 << (32 - _DROPPED_BITS)  # Those of negative distances are the second half.
_CURVE_POINTS = 400  # Enough for a smooth figure.
_MOST_BARS = 50
_BINNED_AT_ONCE = 1 << 16  # Bounds the float64 copies.


class Histogram(NamedTuple):
    """The `edges` (bars + 1) and `counts` (bars) of some distances."""

    edges: list[float]
    counts: list[int]


class ErrorCurve(NamedTuple):
    """Both error rates at ascending thresholds."""

    threshold: list[float]
    fmr: list[float]
    fnmr: list[float]


@dataclass(frozen=True)
class Verification:
    """The verification results of one probe set."""

    genuine: int  # The numbers of distances.
    impostor: int
    eer: float
    eer_threshold: float
    fnmr_at_fmr: dict[float, float | None]  # None where there are too few impostors for that FMR.
    threshold_at_fmr: dict[float, float | None]
    genuine_histogram: Histogram | None
    impostor_histogram: Histogram | None
    curve: ErrorCurve

    def record(self) -> dict[str, Any]:
        """As it stands in JSON and in a results file."""
        record = {
            key: getattr(self, key) for key in ("genuine", "impostor", "eer", "eer_threshold")
        }
        for fmr, fnmr in self.fnmr_at_fmr.items():
            record[f"fnmr_at_fmr_{fmr}"] = fnmr
            if fmr in self.threshold_at_fmr:
                record[f"threshold_at_fmr_{fmr}"] = self.threshold_at_fmr[fmr]
        for key in ("genuine_histogram", "impostor_histogram", "curve"):
            if part := getattr(self, key):
                record[key] = part._asdict()
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Verification":
        """The inverse of `record`."""
        values = {key: record[key] for key in ("genuine", "impostor", "eer", "eer_threshold")}
        for name in ("fnmr_at_fmr", "threshold_at_fmr"):
            keys = {fmr: f"{name}_{fmr}" for fmr in FALSE_MATCH_RATES}
            values[name] = {fmr: record[key] for fmr, key in keys.items() if key in record}
        for name in ("genuine_histogram", "impostor_histogram"):
            values[name] = Histogram(**record[name]) if record[name] else None
        return cls(**values, curve=ErrorCurve(**record["curve"]))


def verification(genuine: Array, impostors: Array, counts: Array | None) -> Verification | None:
    """From the distances `genuine` (n,), and `impostors` (m,) as `Impostors.counted` gives them.

    The rates are computed only at the thresholds that are reported, since there may be millions.
    """
    if not len(genuine) or not len(impostors):
        return None
    errors = _Errors(genuine, impostors, counts)
    equal = errors.equal_error_threshold()
    fnmr_at_fmr: dict[float, float | None] = dict.fromkeys(FALSE_MATCH_RATES)
    threshold_at_fmr = dict(fnmr_at_fmr)
    for fmr in FALSE_MATCH_RATES:
        if errors.impostor_count * fmr >= 1:  # Otherwise the FMR cannot be told from zero.
            threshold = errors.threshold_at(fmr)
            fnmr_at_fmr[fmr], threshold_at_fmr[fmr] = (
                float(errors.fnmr(threshold)),
                float(threshold),
            )
    corners = errors.corners()
    if len(corners) > _CURVE_POINTS:
        # Spaced by ratio from both ends, where the logarithmic axes of a DET plot look closest.
        ends = np.geomspace(1, len(corners), _CURVE_POINTS // 2).astype(int)
        corners = corners[np.unique(np.r_[ends - 1, len(corners) - ends, 0, len(corners) - 1])]
    return Verification(
        len(genuine),
        errors.impostor_count,
        float(errors.fmr(equal) + errors.fnmr(equal)) / 2,
        float(equal),
        fnmr_at_fmr,
        threshold_at_fmr,
        histogram(genuine),
        histogram(impostors, counts),
        ErrorCurve(corners.tolist(), errors.fmr(corners).tolist(), errors.fnmr(corners).tolist()),
    )


def tally(distances: Array, exact: bool) -> tuple[Array, Array | None]:
    """A block of impostor distances: flattened if `exact`, or else as bins and their counts."""
    if exact:
        return distances.ravel(), None
    # A bin holds the floats that share their sign, their exponent and their first digits.
    bits = distances.ravel().view(np.uint32)
    counts = np.bincount(np.right_shift(bits, _DROPPED_BITS, dtype=np.intp))
    bins = np.flatnonzero(counts)
    return bins, counts[bins]


class Impostors:
    """Gathers impostor distances, block by block. Infinite ones do not count."""

    def __init__(self) -> None:
        self._values = bytearray()  # It grows in place, and is sorted in place.
        self._bins: Array | None = None

    def add(self, values: Array, counts: Array | None) -> None:
        """Takes in what `tally` gave for one block."""
        if counts is None:
            self._values += values.astype(np.float32, copy=False).tobytes()
            return
        if self._bins is None:
            self._bins = np.zeros(_BINS, np.int64)
        np.add.at(self._bins, np.where(values == _BINS // 2, 0, values), counts)  # -0 is 0.

    def counted(self) -> tuple[Array, Array | None]:
        """The distances, ascending. For bins, the middle of each and how many fell into it."""
        if self._bins is None:
            values = np.frombuffer(self._values, np.float32)
            values.sort()
            return values[: values.searchsorted(np.float32(np.inf))], None
        bins = np.flatnonzero(self._bins)
        bits = (bins << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)
        values = bits.astype(np.uint32).view(np.float32)
        finite = np.flatnonzero(np.isfinite(values))
        ascending = finite[np.argsort(values[finite])]
        return values[ascending], self._bins[bins[ascending]]


def histogram(distances: Array, counts: Array | None = None) -> Histogram:
    """Of `distances` (n,), each of which came once or `counts` (n,) times."""
    total = len(distances) if counts is None else counts.sum()
    bars = int(np.clip(np.sqrt(total), 4, _MOST_BARS))
    low, high = float(distances.min()), float(distances.max())
    if low == high:  # A single distance still needs a bar of some width.
        low, high = sorted([0.99 * low, 1.01 * high if high else 0.01])
    edges, heights = np.linspace(low, high, bars + 1), np.zeros(bars, int)
    for span in slices(len(distances), _BINNED_AT_ONCE):
        weights = None if counts is None else counts[span]
        heights += np.histogram(distances[span].astype(float), edges, weights=weights)[0]
    return Histogram(edges.tolist(), heights.tolist())


class _Errors:
    """The two error rates at any threshold."""

    def __init__(self, genuine: Array, impostors: Array, counts: Array | None) -> None:
        self.genuine, self.impostors = np.sort(genuine), impostors
        self._accepted = None if counts is None else np.r_[0, np.cumsum(counts)]
        self.impostor_count = len(impostors) if counts is None else int(counts.sum())
        self.lowest = np.nextafter(min(self.genuine[0], impostors[0]), np.float32(-np.inf))
        self.highest = max(self.genuine[-1], impostors[-1])

    def fmr(self, thresholds: Array) -> Array:
        indices = np.asarray(self.impostors.searchsorted(thresholds, "right"))
        return (
            indices if self._accepted is None else self._accepted[indices]
        ) / self.impostor_count

    def fnmr(self, thresholds: Array) -> Array:
        return 1 - np.asarray(self.genuine.searchsorted(thresholds, "right")) / len(self.genuine)

    def before(self, thresholds: Array) -> Array:
        """The largest distance below each threshold, or `lowest`."""
        largest = self.lowest
        for distances in (self.genuine, self.impostors):
            indices = distances.searchsorted(thresholds) - 1
            largest = np.maximum(largest, np.where(indices >= 0, distances[indices], self.lowest))
        return np.asarray(largest)

    def equal_error_threshold(self) -> Array:
        """As in FVC2000: of the two distances around the crossing, the one with less error."""
        above = self.highest
        for distances in (self.genuine, self.impostors):
            index = bisect_left(distances, True, key=lambda t: bool(self.fmr(t) >= self.fnmr(t)))
            above = distances[index : index + 1].min(initial=above)
        below = above if self.fmr(above) == self.fnmr(above) else self.before(above)
        return min(below, above, key=lambda t: float(self.fmr(t) + self.fnmr(t)))

    def threshold_at(self, fmr: float) -> Array:
        """The largest distance at which the FMR is at most `fmr`, which is below 1."""
        too_far = bisect_right(self.impostors, fmr, key=lambda t: float(self.fmr(t)))
        return self.before(self.impostors[too_far])

    def corners(self) -> Array:
        """The thresholds, ascending, at which the curve of the two rates turns."""
        return np.unique(np.r_[self.lowest, self.before(self.genuine), self.genuine, self.highest])
