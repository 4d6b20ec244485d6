"""Distances from blocks of probe rows to a table of enrolled rows, in bounded memory."""

import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.linalg.matrix import Matrix
from gaitcli.linalg.products import multiply
from gaitcli.matching.metrics import Metric, ProductMetric
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows


class _PlainTable:
    """For any metric: the enrolled rows go through `Metric.between`, block by block."""

    def __init__(self, rows: Rows, metric: Metric, machine: Machine, budget: float) -> None:
        self._rows, self._metric = rows.cached(machine, budget), metric
        self._machine, self.held = machine.alone(), self._rows.in_memory

    def to(self, block: Array) -> tuple[Array, Array]:
        probes = block.astype(float)
        pieces = [
            self._metric.between(probes, enrolled.astype(float))
            for _, enrolled in self._rows.blocks(self._machine)
        ]
        distances = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        return distances, 1e-6 * distances.max(1)


class _ProductTable:
    """Matrix products with rows that are centred and measured once, in float32 unless `double`."""

    def __init__(
        self, rows: Rows, metric: ProductMetric, machine: Machine, budget: float, double: bool
    ) -> None:
        self._metric, self._matrix = metric, Matrix(rows, machine, budget, double, metric.centred)
        self._squares = self._matrix.row_squares().astype(self._matrix.dtype)
        self.held = self._matrix.held

    def to(self, block: Array) -> tuple[Array, Array]:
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


def distance_table(
    rows: Rows, metric: Metric, machine: Machine, budget: float, double: bool
) -> _PlainTable | _ProductTable:
    """A table of `rows` that takes at most `budget` bytes, and says if it is `held` in memory.

    Its `to(block)` gives the distances (block rows, table rows), and for each row of the block how
    far off they may be.
    """
    if isinstance(metric, ProductMetric):
        return _ProductTable(rows, metric, machine, budget, double)
    return _PlainTable(rows, metric, machine, budget)
