"""The distance between two rows of features.

A `Metric` defines a distance, and METRICS names the built-in ones. `distance_table` applies a
metric to a whole gallery, in bounded memory.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.matrix import Matrix, multiply
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, flat, slices, unit_rows

_CACHED_VALUES = 1 << 16  # Arrays of this size stay in a core's cache.
_EXACT_DECIMALS = 13  # Later digits of a cosine depend on where a row lies in a matrix product.


class Metric:
    """A distance between features. A new metric needs only `between`."""

    needs_matrices = False  # Whether a feature must be a matrix rather than a vector.

    def between(self, probes: Array, enrolled: Array) -> Array:
        """From float64 features (p, ...) and (g, ...) to distances (p, g), none negative."""
        raise NotImplementedError

    def exactly(self, probes: Array, enrolled: Array) -> Array:
        """As `between`, for near ties: it may be slow, but equal rows give equal distances."""
        return self.between(probes, enrolled)

    def sees_only_signs(self, shape: tuple[int, ...]) -> bool:
        """Whether it ignores all but the signs of features of this shape, so that many tie."""
        return False


class ProductMetric(Metric):
    """A metric that follows from inner products, which makes it fast on large galleries."""

    centred = True  # Whether moving all features alike leaves the distances as they are.

    def from_products(self, products: Array, probe_squares: Array, squares: Array) -> Array:
        """Overwrites inner products (p, g) with distances, given squared lengths (p,) and (g,)."""
        raise NotImplementedError

    def error(self, distances: Array, squares: Array, rounding: float) -> Array:
        """A bound (p,) on the error of each probe's `distances` (p, g).

        `squares` (p,) is the probe's squared length plus the largest enrolled one, and `rounding`
        is the relative error of an inner product.
        """
        raise NotImplementedError

    def between(self, probes: Array, enrolled: Array) -> Array:
        """Through one matrix product."""
        probes, enrolled = flat(probes), flat(enrolled)
        squares = np.vecdot(probes, probes), np.vecdot(enrolled, enrolled)
        return self.from_products(probes @ enrolled.T, *squares)


class Euclidean(ProductMetric):
    """The length of the difference."""

    def from_products(self, products: Array, probe_squares: Array, squares: Array) -> Array:
        """|p − g|² is |p|² − 2 p·g + |g|²."""
        products *= -2
        products += squares
        products += probe_squares[:, None]
        return np.sqrt(np.abs(products, out=products), out=products)

    def error(self, distances: Array, squares: Array, rounding: float) -> Array:
        """The error lies in the squared distance, so it matters most for near neighbours."""
        error = rounding * squares
        return error / np.maximum(distances.min(1), np.sqrt(error)).clip(1e-30)

    def exactly(self, probes: Array, enrolled: Array) -> Array:
        """With each probe at the origin, nothing cancels."""
        return np.vstack([self.between(0 * probe[None], enrolled - probe) for probe in probes])


class Cosine(ProductMetric):
    """1 minus the cosine of the angle."""

    centred = False

    def from_products(self, products: Array, probe_squares: Array, squares: Array) -> Array:
        """A feature of zeros is at distance 1 from every other."""
        products *= -1 / np.sqrt(probe_squares).clip(1e-30)[:, None]
        products *= 1 / np.sqrt(squares).clip(1e-30)
        products += 1
        return np.abs(products, out=products)

    def error(self, distances: Array, squares: Array, rounding: float) -> Array:
        """The same for every probe."""
        return np.full(len(distances), rounding)

    def exactly(self, probes: Array, enrolled: Array) -> Array:
        """Rounded, so that equal rows tie."""
        return self.between(probes, enrolled).round(_EXACT_DECIMALS)

    def sees_only_signs(self, shape: tuple[int, ...]) -> bool:
        """The cosine of two single values is 1 or −1."""
        return prod(shape) == 1


class Columns(Metric):
    """The sum of the Euclidean distances between the columns of two matrices, as 2DPCA has it."""

    needs_matrices = True

    def between(self, probes: Array, enrolled: Array) -> Array:
        """Features are (rows, columns)."""
        origin = probes[0]  # Sums of squares about a point nearby do not cancel.
        p, g = np.moveaxis(probes - origin, 2, 0), np.moveaxis(enrolled - origin, 2, 0)
        # For each column, |p − g|² is the inner product of (−2p, |p|², 1) and (g, 1, |g|²).
        p_squares, g_squares = np.vecdot(p, p)[..., None], np.vecdot(g, g)[..., None]
        p = np.concatenate([-2 * p, p_squares, np.ones_like(p_squares)], axis=2)
        g = np.concatenate([g, np.ones_like(g_squares), g_squares], axis=2)
        total = np.zeros((len(probes), len(enrolled)))
        for span in slices(len(enrolled), max(64, _CACHED_VALUES // len(probes))):
            piece = np.zeros_like(total[:, span])
            for probe_column, enrolled_column in zip(p, g):
                terms = probe_column @ enrolled_column[span].T
                piece += np.sqrt(np.abs(terms, out=terms), out=terms)
            total[:, span] = piece
        return total

    def exactly(self, probes: Array, enrolled: Array) -> Array:
        """One probe at a time, which puts each at the origin."""
        return np.vstack([self.between(probe[None], enrolled) for probe in probes])


class Parts(Columns):
    """The mean Euclidean distance between columns, which are parts of the body, as in OpenGait."""

    def between(self, probes: Array, enrolled: Array) -> Array:
        """Features are (channels, parts)."""
        return super().between(probes, enrolled) / probes.shape[2]


class PartsCosine(Metric):
    """The mean of the cosine distances between the columns of two matrices: OpenGait's `cos`."""

    needs_matrices = True

    def between(self, probes: Array, enrolled: Array) -> Array:
        """Features are (channels, parts). A part of zeros is at distance 1 from every other."""
        probes, enrolled = (unit_rows(rows.swapaxes(1, 2)) for rows in (probes, enrolled))
        # One product of the parts laid end to end is the sum of their cosines.
        return np.abs(1 - flat(probes) @ flat(enrolled).T / probes.shape[1])

    def exactly(self, probes: Array, enrolled: Array) -> Array:
        """Rounded, so that equal rows tie."""
        return self.between(probes, enrolled).round(_EXACT_DECIMALS)

    def sees_only_signs(self, shape: tuple[int, ...]) -> bool:
        """If each part has one channel."""
        return shape[0] == 1


METRICS: dict[str, type[Metric]] = {
    "euclidean": Euclidean,
    "cosine": Cosine,
    "columns": Columns,
    "parts": Parts,
    "parts-cosine": PartsCosine,
}


def metric_named(name: str) -> Metric:
    """The metric with this name in METRICS."""
    return METRICS[name]()


class MetricChoice(NamedTuple):
    """The metric that is used, and the facts about that choice which a report mentions."""

    name: str
    replaced: str | None = None  # The default, if it would have seen only signs.
    signs_only: bool = False  # Whether the user asked for one that sees only signs.


def choose_metric(asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
    """The metric that the user `asked` for, or else the `default`.

    `shape` is that of the values that one distance compares. If the default would see only their
    signs, as a cosine of single values does, the Euclidean distance replaces it.
    """
    if not metric_named(asked or default).sees_only_signs(shape):
        return MetricChoice(asked or default)
    if asked:
        return MetricChoice(asked, signs_only=True)
    return MetricChoice("euclidean", replaced=default)


def distance_table(
    rows: Rows, metric: Metric, machine: Machine, budget: float, double: bool
) -> "ProductTable | PlainTable":
    """The enrolled `rows`, ready for `metric`. They are `held` if they fit in `budget` bytes."""
    if isinstance(metric, ProductMetric):
        return ProductTable(rows, metric, machine, budget, double)
    return PlainTable(rows, metric, machine, budget)


class ProductTable:
    """For a `ProductMetric`: one matrix product a block, in float32 unless `double`."""

    def __init__(
        self, rows: Rows, metric: ProductMetric, machine: Machine, budget: float, double: bool
    ) -> None:
        self._metric, self._matrix = metric, Matrix(rows, machine, budget, double, metric.centred)
        self._squares = self._matrix.row_squares().astype(self._matrix.dtype)
        self.held = self._matrix.held

    def to(self, block: Array) -> tuple[Array, Array]:
        """From probe rows (p, ...) to distances (p, g), and a bound (p,) on their error."""
        matrix = self._matrix
        probes = flat(block) - matrix.mean.astype(matrix.dtype)
        squares = np.vecdot(probes, probes)
        probes = matrix.narrow(probes)
        # A held table is used by several blocks at once; a streamed one by one, on all cores.
        pieces = [
            probes @ panel.T if self.held else multiply(probes, panel.T, matrix.machine)
            for _, panel in matrix.panels()
        ]
        products = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        distances = self._metric.from_products(products, squares, self._squares)
        rounding = 1e-5 if matrix.dtype == np.float32 else 1e-13
        return distances, self._metric.error(distances, squares + self._squares.max(), rounding)


class PlainTable:
    """For any metric: the enrolled rows go through `Metric.between`, block by block."""

    def __init__(self, rows: Rows, metric: Metric, machine: Machine, budget: float) -> None:
        self._rows, self._metric = rows.cached(machine, budget), metric
        self._machine, self.held = machine.alone(), self._rows.in_memory

    def to(self, block: Array) -> tuple[Array, Array]:
        """From probe rows (p, ...) to distances (p, g), and a bound (p,) on their error."""
        probes = block.astype(float)
        pieces = [
            self._metric.between(probes, enrolled.astype(float))
            for _, enrolled in self._rows.blocks(self._machine)
        ]
        distances = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        return distances, 1e-6 * distances.max(1)
