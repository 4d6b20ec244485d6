"""Distances from blocks of probe rows to a table of rows."""

import numpy as np

from gaitcli.arrays import Array, flat, unit_rows
from gaitcli.linalg.matrix import Matrix
from gaitcli.linalg.products import multiply
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine


class DistanceTable:
    """Fast distances through matrix products, with a bound on their rounding error."""

    def __init__(
        self, rows: Rows, metric: str, machine: Machine, share: float, double: bool
    ) -> None:
        self._metric = metric
        by_column = metric == "columns"
        self._matrix = Matrix(
            rows, machine, share, double or by_column, metric != "cosine", by_column
        )
        self._squares = self._matrix.row_squares().astype(self._matrix.dtype)
        self._error = 1e-5 if self._matrix.dtype == np.float32 else 1e-13
        self.held = self._matrix.held

    def to(self, block: Array) -> tuple[Array, Array]:
        """(probe rows, table rows), and for each probe row how far off its distances may be."""
        matrix = self._matrix
        probes = flat(block).astype(matrix.dtype, copy=False)
        probes = (
            unit_rows(probes)
            if self._metric == "cosine"
            else probes - matrix.mean.astype(matrix.dtype)
        )
        squares = np.vecdot(probes, probes)
        probes = matrix.narrow(probes)
        if self._metric == "columns":
            pieces = [_summed(probes, panel, block.shape[-1]) for _, panel in matrix.panels()]
            return np.hstack(pieces), 1e-6 * block.shape[-1] * np.sqrt(
                squares + self._squares.max()
            )

        probes *= -1 if self._metric == "cosine" else -2
        # A held table is used by several blocks at once; a streamed one by one, on all cores.
        pieces = [
            probes @ panel.T if self.held else multiply(probes, panel.T, matrix.machine)
            for _, panel in matrix.panels()
        ]
        distances = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        if self._metric == "cosine":
            distances *= 1 / np.sqrt(self._squares).clip(1e-30)
            distances += 1
            return np.abs(distances, out=distances), np.full(len(probes), self._error)
        distances += self._squares
        distances += squares[:, None]
        np.sqrt(np.abs(distances, out=distances), out=distances)
        error = self._error * (squares + self._squares.max())
        return distances, error / np.maximum(distances.min(1), np.sqrt(error)).clip(1e-30)


def literal_distances(probes: Array, others: Array, metric: str) -> Array:
    """By differences in float64: slow, but equal rows give equal distances."""
    probes, others = probes.astype(float), others.astype(float)
    if metric == "columns":
        return np.array([np.linalg.norm(others - p, axis=-2).sum(-1) for p in probes])
    probes, others = flat(probes), flat(others)
    if metric == "cosine":
        others = unit_rows(others)
        return np.array([1 - (others * p).sum(1) for p in unit_rows(probes)]).round(13).clip(0)
    return np.array([np.linalg.norm(others - p, axis=1) for p in probes])


def _summed(probes: Array, panel: Array, columns: int) -> Array:
    """The sum over feature columns of the Euclidean distance between them."""
    total = np.zeros((len(probes), len(panel)))
    for column in range(columns):
        mine, theirs = probes[:, column::columns].copy(), panel[:, column::columns].copy()
        squares = np.vecdot(mine, mine)[:, None] + np.vecdot(theirs, theirs) - 2 * mine @ theirs.T
        total += np.sqrt(np.abs(squares))
    return total
