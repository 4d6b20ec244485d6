"""Rows as a centred matrix that need not fit in memory, and large products on all cores.

Products are cut into tiles by their shape alone, so results do not depend on the number of cores.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, flat, group_sums, slices
from gaitcli.core.errors import GaitError

DOUBLE_UP_TO = 6_000_000  # Values. Below this, float64 costs no time worth saving.
_CHUNK_VALUES = 500_000  # One thread's share of a panel.
_WORTH_SPLITTING = 2e8  # Multiplications. A smaller product runs on one thread.
_TILE = 768  # The side of one thread's share of a product.


class Matrix:
    """X (rows, columns): the flattened rows less their mean, read in panels of consecutive rows.

    Columns that never vary, such as a GEI's borders, are left out of X unless `all_columns`.
    """

    def __init__(
        self,
        rows: Rows,
        machine: Machine,
        budget: float | None = None,
        double: bool | None = None,
        centre: bool = True,
        all_columns: bool = False,
    ) -> None:
        """The rows are held if they fit in `budget` bytes, and read again otherwise.

        The default budget is the solver's. Small matrices are `double` by default.
        """
        self.rows, self.machine = rows, machine
        budget = machine.memory.solver if budget is None else budget
        if double is None:
            double = len(rows) * rows.width <= DOUBLE_UP_TO
        self.dtype = np.dtype(np.float64 if double else np.float32)
        # While they are converted, the float32 rows lie beside a copy of twice their size.
        self.held = rows.nbytes * (3 if double else 1) <= budget
        self._panel_bytes = min(budget / 5, 128 << 20)
        whole = self._read(slice(None)) if self.held else None

        self.mean, varies = self._column_means(whole, centre)
        self.varying = int(varies.sum())
        drops_columns = 0 < self.varying < 0.95 * rows.width and not all_columns
        self.columns = np.flatnonzero(varies) if drops_columns else None
        self.shape = (len(rows), self.varying if drops_columns else rows.width)
        self._whole = None if whole is None else self._prepare(whole)

    def _column_means(self, whole: Array | None, centre: bool) -> tuple[Array, Array]:
        """The row to subtract, and a mask of the columns that are not all zero after that."""
        width = self.rows.width
        total, varies, constant = (
            np.zeros(width),
            np.zeros(width, bool),
            np.zeros(width, self.dtype),
        )
        if centre:
            constant = (self._read(slice(1)) if whole is None else whole)[0].copy()
        panels = map(self._read, self._spans()) if whole is None else [whole]
        for panel in panels:
            for sums, differs in self.machine.threads(
                lambda chunk: (chunk.sum(0), (chunk != constant).any(0)), _chunks(panel)
            ):
                total += sums
                varies |= differs
        if not np.isfinite(total).all():
            raise GaitError("the rows hold values that are not finite numbers")
        mean = np.where(varies, total / len(self.rows), constant) if centre else np.zeros(width)
        return mean, varies

    def _read(self, span: slice) -> Array:
        return flat(self.rows.take(span).load(self.machine)).astype(self.dtype, copy=False)

    def _spans(self, start: int = 0, scale: int = 1) -> list[slice]:
        step = max(1, int(scale * self._panel_bytes / (self.dtype.itemsize * self.rows.width)))
        return [
            slice(s.start + start, s.stop + start) for s in slices(len(self.rows) - start, step)
        ]

    def _prepare(self, panel: Array) -> Array:
        """Centres the panel and drops its constant columns, in place."""
        mean, width = self.narrow(self.mean).astype(self.dtype), self.shape[1]

        def prepare(chunk: Array) -> None:
            np.subtract(self.narrow(chunk), mean, out=chunk[:, :width])

        self.machine.each(prepare, _chunks(panel))
        return panel[:, :width]

    def narrow(self, vectors: Array) -> Array:
        """From (..., row width) to (..., columns of X)."""
        return vectors if self.columns is None else vectors.take(self.columns, -1, mode="clip")

    def widen(self, axes: Array) -> Array:
        """From (columns of X, k) to (row width, k), with zeros for the dropped columns."""
        if self.columns is None:
            return axes
        wide = np.zeros((self.rows.width, axes.shape[1]), axes.dtype)
        wide[self.columns] = axes
        return wide

    def panels(self, start: int = 0, scale: int = 1) -> Iterator[tuple[slice, Array]]:
        """X from row `start` on, as pairs of a span and its rows, `scale` times the usual size."""
        if self._whole is not None:
            if start < len(self._whole):
                yield slice(start, len(self._whole)), self._whole[start:]
            return
        spans = self._spans(start, scale)
        for span in self.machine.console.progress(spans, len(spans), "panels"):
            yield span, self._prepare(self._read(span))

    @property
    def resident_bytes(self) -> float:
        """The memory that the rows take: all of them, or the panels under way."""
        return self.rows.nbytes if self.held else 3 * self._panel_bytes

    @property
    def gram_passes(self) -> float:
        """How often `gram` reads the rows."""
        return 1 if self.held else (len(self._spans(scale=3)) + 1) / 2

    def gram(self) -> Array:
        """X Xᵀ: (rows, rows)."""
        out = np.zeros((len(self.rows),) * 2)
        for span, panel in self.panels(scale=3):
            add_inner_products(out[span, span], panel, self.machine)
            for later, other in self.panels(span.stop):
                add_product(out[span, later], panel, other.T, self.machine)
                out[later, span] = out[span, later].T
            del panel
        return out

    def scatter(self) -> Array:
        """Xᵀ X: (columns, columns)."""
        out = np.zeros((self.shape[1],) * 2)
        for _, panel in self.panels():
            add_inner_products(out, panel.T, self.machine)
        return out

    def times(self, right: Array) -> Array:
        """X `right`: from (columns, k) to (rows, k)."""
        right = right.astype(self.dtype, copy=False)
        return np.concatenate([multiply(panel, right, self.machine) for _, panel in self.panels()])

    def transposed_times(self, right: Array) -> Array:
        """Xᵀ `right`: from (rows, k) to (columns, k)."""
        out = np.zeros((self.shape[1], right.shape[1]), self.dtype)
        for span, panel in self.panels():
            add_product(out, panel.T, right[span].astype(self.dtype), self.machine)
        return out

    def squared_times(self, right: Array) -> Array:
        """The smaller of X Xᵀ and Xᵀ X, times `right`, without forming it."""
        if self.is_wide:
            return self.times(self.transposed_times(right))
        out = np.zeros(right.shape, self.dtype)
        for _, panel in self.panels():
            add_product(out, panel.T, multiply(panel, right, self.machine), self.machine)
        return out

    @property
    def is_wide(self) -> bool:
        """Whether X has at least as many columns as rows."""
        return self.shape[0] <= self.shape[1]

    def row_squares(self) -> Array:
        """(rows,): the squared length of each row of X."""

        def squares(chunk: Array) -> Array:
            return np.asarray(np.vecdot(chunk, chunk), np.float64)

        chunks = (chunk for _, panel in self.panels() for chunk in _chunks(panel))
        return np.concatenate(list(self.machine.threads(squares, chunks)))

    def group_means(self, groups: Array) -> Array:
        """The means (groups, columns), for `groups` (rows,) that count from 0 without gaps."""
        counts = np.bincount(groups)
        means = np.zeros((len(counts), self.shape[1]), self.dtype)
        for span, panel in self.panels():
            present, sums = group_sums(panel, groups[span])
            means[present] += sums
        means /= counts[:, None]
        return means

    @property
    def noise(self) -> float:
        """Eigenvalues below this share of the largest are rounding error."""
        return 1e-11 if self.dtype.itemsize == 8 else 1e-6


def _chunks(panel: Array) -> list[Array]:
    return [panel[s] for s in slices(len(panel), max(16, _CHUNK_VALUES // panel.shape[1]))]


def multiply(left: Array, right: Array, machine: Machine) -> Array:
    """`left` (m, k) times `right` (k, n), on all cores."""
    out = np.zeros((len(left), right.shape[1]), np.result_type(left, right))
    add_product(out, left, right, machine)
    return out


def add_product(out: Array, left: Array, right: Array, machine: Machine) -> None:
    """out += left @ right, without a second array of that size."""
    rows, columns = out.shape
    if out.size * len(right) < _WORTH_SPLITTING:
        out += left @ right
    elif max(rows, columns) <= _TILE < len(right):  # A small result of a long sum: split the sum.
        pieces = _even_slices(len(right), 16 * _TILE, 4)
        for product in machine.threads(lambda s: left[:, s] @ right[s], pieces):
            out += product
    else:
        longest = max(_TILE, _TILE**2 // min(rows, columns))
        if rows >= columns:
            down, across = _even_slices(rows, longest, 4), _even_slices(columns, 4 * _TILE)
        else:
            down, across = _even_slices(rows, 4 * _TILE), _even_slices(columns, longest, 4)
        _add_tiles(out, left, right, [(d, a) for d in down for a in across], machine)


def add_inner_products(out: Array, rows: Array, machine: Machine) -> None:
    """out += rows @ rows.T, at half the cost of a general product."""
    if len(rows) <= _TILE or out.size * rows.shape[1] < _WORTH_SPLITTING:
        add_product(out, rows, rows.T, machine)  # numpy sees the symmetry by itself.
        return
    bands = _even_slices(len(rows), _TILE)
    upper = [(down, across) for i, down in enumerate(bands) for across in bands[i:]]
    _add_tiles(out, rows, rows.T, upper, machine)
    for down, across in upper:
        if down != across:
            out[across, down] = out[down, across].T


def _add_tiles(
    out: Array, left: Array, right: Array, tiles: list[tuple[slice, slice]], machine: Machine
) -> None:
    def add(tile: tuple[slice, slice]) -> None:
        out[tile] += left[tile[0]] @ right[:, tile[1]]

    machine.each(add, tiles)


def _even_slices(length: int, longest: int, multiple: int = 1) -> list[slice]:
    """Slices of about equal length, at most `longest`, whose number is a `multiple`."""
    count = ceil(length / (longest * multiple)) * multiple
    return list(slices(length, ceil(length / count)))
