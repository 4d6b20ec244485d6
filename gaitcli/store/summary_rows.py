"""Finding the row of totals or means that a spreadsheet adds to a table, by its values."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gaitcli.core.arrays import Array, encode, run_starts, slices
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows

_LEAST_SUMMED = 3  # Rows. Among fewer, small whole numbers add up by chance.
_EDGE_ROWS = 8  # At either end of a table; room for totals, means, deviations and the like.
# Of a column's deviation. Coarser rounding would make any average person look like the mean.
_COARSEST_ROUNDING = 0.25
_BLOCK_VALUES = 1 << 18


def find_summary(rows: Rows, subjects: Array) -> tuple[int, str] | None:
    """The place of a row that is the `sum` or the `mean` of other rows, and that word.

    `rows` is (n, values) and `subjects` is (n,).
    """
    codes = encode(subjects)[1]
    for candidates, summed in _comparisons(codes):
        if len(candidates) and len(summed) >= _LEAST_SUMMED:
            summary = _summary_among(rows, candidates, summed)
            if summary:
                return summary
    # One person's last walk may be like the mean of the others, but not everybody's.
    order = np.argsort(codes, kind="stable")
    people = [p for p in np.split(order, run_starts(codes[order])[1:]) if len(p) > 2]
    if len(people) >= _LEAST_SUMMED and all(_summary_among(rows, p[-1:], p[:-1]) for p in people):
        return _summary_among(rows, people[0][-1:], people[0][:-1])
    return None


def _summary_among(rows: Rows, candidates: Array, summed: Array) -> tuple[int, str] | None:
    """The first of the places `candidates` whose row sums up the rows at `summed`."""
    count = len(summed)
    mean = sum(block.sum(0) for _, block in _blocks(rows, summed)) / count
    squares = sum(((block - mean) ** 2).sum(0) for _, block in _blocks(rows, summed))
    deviation = np.sqrt(squares / count)
    if not deviation.any():
        return None
    for statistic, terms in (("sum", count), ("mean", 1)):
        precision = 1e-6 * terms * (abs(mean) + deviation)  # What float32 loses of the rows.
        for places, block in _blocks(rows, candidates):
            gaps = abs(block - terms * mean) - precision
            for near in np.flatnonzero((gaps <= _COARSEST_ROUNDING * deviation).all(1)):
                # The terms were rounded too, and their errors add up as a random walk does.
                if (gaps[near] <= _last_digits(block[near]) * 1.5 * terms**0.5).all():
                    return int(places[near]), statistic
    return None


def _comparisons(subjects: Array) -> Iterator[tuple[Array, Array]]:
    """The places of rows that may be summaries, with those of the rows that they would sum up."""
    places = np.arange(len(subjects))
    is_alone = np.bincount(subjects)[subjects] == 1
    yield places[is_alone], places[~is_alone]
    for place in places[-_EDGE_ROWS:]:
        if subjects[place] not in subjects[:place]:
            yield places[place : place + 1], places[:place]
    for place in places[:_EDGE_ROWS]:
        if subjects[place] not in subjects[place + 1 :]:
            yield places[place : place + 1], places[place + 1 :]
    for start, end in pairwise(run_starts(subjects)):  # A subtotal follows one subject's rows.
        if is_alone[end]:
            yield places[end : end + 1], places[start:end]


def _blocks(rows: Rows, places: Array) -> Iterator[tuple[Array, Array]]:
    for span in slices(len(places), max(1, _BLOCK_VALUES // rows.width)):
        yield places[span], rows.take(places[span]).load(Machine()).astype(float)


def _last_digits(row: Array) -> Array:
    """(values,): what the last decimal of each value counts, such as 0.01 for 1.25."""
    written = map(np.format_float_positional, row.astype(np.float32))
    return np.array([10.0 ** -len(text.partition(".")[2]) for text in written])
