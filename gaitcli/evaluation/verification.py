"""Error rates for accepting or rejecting a claimed identity, from counts of distances."""

from typing import Any

import numpy as np

from gaitcli.core.arrays import Array

MOST_EXACT_SCORES = 4_000_000
_DROPPED_BITS = 12  # Of a float32's 23, which leaves bins at most 0.05 % wide.
_CURVE_POINTS = 400
_MOST_BARS = 50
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
        self._values: list[Array] = [np.zeros(0, np.float32)]
        self._bins: Array | None = None

    def add(self, values: Array, counts: Array | None) -> None:
        """Takes in what `tally` gave for one block."""
        if counts is None:
            self._values.append(values)
            return
        if self._bins is None:
            self._bins = np.zeros(1 << (31 - _DROPPED_BITS), np.int64)
        self._bins[values] += counts

    def counted(self) -> tuple[Array, Array]:
        """Distinct distances, ascending, and how often each came. A bin stands at its middle."""
        if self._bins is None:
            values, counts = np.unique(np.concatenate(self._values), return_counts=True)
        else:
            bins = np.flatnonzero(self._bins)
            bits = (bins << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)
            values, counts = bits.astype(np.uint32).view(np.float32), self._bins[bins]
        finite = np.isfinite(values)
        return values[finite], counts[finite]


def histogram(distances: Array, counts: Array | None = None) -> dict[str, list[Any]]:
    """The `edges` (bars + 1) and `counts` (bars) of distances (n,) that came `counts` times."""
    total = len(distances) if counts is None else counts.sum()
    bars = int(np.clip(np.sqrt(total), 4, _MOST_BARS))
    low, high = float(distances.min()), float(distances.max())
    if low == high:  # A single distance still needs a bar of some width.
        low, high = 0.99 * low, 1.01 * high or 0.01
    heights, edges = np.histogram(distances.astype(float), bars, (low, high), weights=counts)
    return {"edges": edges.tolist(), "counts": heights.tolist()}


def verification(genuine: Array, impostors: Array, counts: Array) -> dict[str, Any] | None:
    """A claim is accepted when its distance is at most the threshold."""
    if not len(genuine) or not len(impostors):
        return None
    genuine = np.sort(genuine)
    lowest = np.nextafter(min(genuine[0], impostors[0]), np.float32(-np.inf))
    thresholds = np.r_[lowest, np.union1d(genuine, impostors)]
    accepted = np.r_[0, np.cumsum(counts)]
    fmr = accepted[impostors.searchsorted(thresholds, "right")] / accepted[-1]
    fnmr = 1 - np.asarray(genuine.searchsorted(thresholds, "right")) / len(genuine)

    # As in FVC2000: of the two points around the crossing, the one with less error in all.
    above = int(np.argmax(fmr >= fnmr))
    below = above if fmr[above] == fnmr[above] else above - 1
    equal = above if fmr[above] + fnmr[above] < fmr[below] + fnmr[below] else below
    record: dict[str, Any] = {
        "genuine": len(genuine),
        "impostor": int(accepted[-1]),
        "eer": float(fmr[equal] + fnmr[equal]) / 2,
        "eer_threshold": float(thresholds[equal]),
    }
    for rate in FALSE_MATCH_RATES:
        # With fewer impostors than 1 / rate, the rate cannot be told from zero.
        measurable = accepted[-1] * rate >= 1
        point = fmr.searchsorted(rate, "right") - 1
        record[f"fnmr_at_fmr_{rate}"] = float(fnmr[point]) if measurable else None
        record[f"threshold_at_fmr_{rate}"] = float(thresholds[point]) if measurable else None
    record["genuine_histogram"] = histogram(genuine)
    record["impostor_histogram"] = histogram(impostors, counts)
    steps = np.flatnonzero(np.diff(fnmr))
    corners = np.unique(np.r_[0, steps, steps + 1, len(fmr) - 1])
    if len(corners) > _CURVE_POINTS:
        # Spaced by ratio from both ends, where the logarithmic axes of a DET plot look closest.
        ends = np.geomspace(1, len(corners), _CURVE_POINTS // 2).astype(int)
        corners = corners[np.unique(np.r_[ends - 1, len(corners) - ends, 0, len(corners) - 1])]
    curve = {"threshold": thresholds, "fmr": fmr, "fnmr": fnmr}
    return record | {"curve": {name: values[corners].tolist() for name, values in curve.items()}}
