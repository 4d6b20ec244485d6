"""Rows on their own principal axes, from which a few can be taken out without starting over.

On those axes the scatter matrix is diagonal. Taking k rows out changes it by a matrix of rank
k + 1, so Woodbury's identity solves with it in time that is linear in its side.
"""

from dataclasses import dataclass

import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.linalg.matrix import Matrix
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows

_SAMPLE_ROWS = 15


@dataclass(frozen=True)
class PrincipalRows:
    """`coordinates` (n, axes) are centred, and their scatter has the diagonal `squares` (axes,)."""

    coordinates: Array
    squares: Array

    @staticmethod
    def of(matrix: Matrix) -> "PrincipalRows":
        """On as many axes as the float64 `matrix` has rows or columns, whichever is less."""
        squares, directions = np.linalg.eigh(matrix.gram() if matrix.is_wide else matrix.scatter())
        # Every axis keeps a trace of variance, so that `lda` counts as many as before.
        squares = squares.clip(1e-15 * squares[-1])
        coordinates = directions * np.sqrt(squares) if matrix.is_wide else matrix.times(directions)
        return PrincipalRows(coordinates.astype(np.float32), squares)

    def without(self, gone: Array) -> "Downdated":
        """What is left when the rows at the places `gone` (k,) are taken out."""
        rows, staying = self.coordinates[gone].astype(float), len(self.coordinates) - len(gone)
        mean = -rows.sum(0) / staying
        return Downdated(mean, self.squares, np.vstack([rows, np.sqrt(staying) * mean]))


@dataclass(frozen=True)
class Downdated:
    """Rows with a `mean` (axes,) and the scatter S = diag(`squares`) − `lost`ᵀ `lost`."""

    mean: Array
    squares: Array
    lost: Array  # (k + 1, axes)

    @property
    def trace(self) -> float:
        """Of S."""
        return float(self.squares.sum() - (self.lost**2).sum())

    def solve(self, right: Array, ridge: float) -> Array:
        """(S + ridge·I)⁻¹ `right`, which is (axes, count)."""
        inverse = 1 / (self.squares + ridge)[:, None]
        scaled = inverse * self.lost.T
        core = np.eye(len(self.lost)) - self.lost @ scaled
        return np.asarray(inverse * right + scaled @ np.linalg.solve(core, scaled.T @ right))


class VaryingColumns:
    """Counts the columns that still vary when a few rows are taken out."""

    def __init__(self, rows: Rows, machine: Machine) -> None:
        self._rows, self._machine = rows, machine.alone()
        # If a column varies only through a few rows, most rows hold its usual value.
        sample = flat(rows.take(slice(None, None, -(-len(rows) // _SAMPLE_ROWS))).load(machine))
        self._usual = np.sort(sample, axis=0)[len(sample) // 2]
        self._unusual = sum(self._count(block) for _, block in rows.blocks(machine))

    def _count(self, block: Array) -> Array:
        return np.asarray((flat(block) != self._usual).sum(0))

    def without(self, gone: Array) -> int:
        """Their number without the rows at the places `gone` (k,)."""
        return int((self._unusual > self._count(self._rows.take(gone).load(self._machine))).sum())
