"""Scatter matrices from which a few rows can be taken out again, as leave-one-out needs.

`Moments` sums the scatters within and between subjects in one pass. Its rows are matrices I
(height, width), or stacks of them (..., height, width), so its scatters are sums of I Iᵀ, of shape
(..., height, height). `PrincipalRows` serves flattened rows, whose scatter is too large to form.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.matrix import DOUBLE_UP_TO, Matrix
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, flat, group_sums, run_starts, slices

_SAMPLE_ROWS = 15  # Enough to tell the usual value of a column that hardly varies.


@dataclass(frozen=True)
class Moments:
    """Sums over the rows, each less `origin`. Subject j has n_j rows with the mean m_j."""

    origin: Array  # Shaped like a row. Sums of squares about it do not cancel in float32.
    count: int
    sum: Array
    squares: Array  # Σ I Iᵀ
    subject_squares: Array  # Σ n_j m_j m_jᵀ
    noise: float  # Eigenvalues below this share of the largest are rounding error.
    subject_sums: Array | None = None  # (subjects, ...), if they were asked for.

    @staticmethod
    def of(
        rows: Rows,
        subjects: Array,
        machine: Machine,
        keep_sums: bool = False,
        double: bool | None = None,
    ) -> "Moments":
        """`subjects` (n,) counts from 0 without gaps. Small jobs are `double` by default."""
        order = np.argsort(subjects, kind="stable")
        rows, subjects, counts = rows.take(order), subjects[order], np.bincount(subjects)
        origin = rows.rough_mean(machine)
        if double is None:
            double = len(rows) * rows.width <= DOUBLE_UP_TO
        dtype = np.float64 if double else np.float32
        total = np.zeros(rows.shape)
        squares, subject_squares = np.zeros((2, *rows.shape[:-1], rows.shape[-2]))
        kept = np.zeros((len(counts), *rows.shape), dtype) if keep_sums else None

        # Blocks are small enough for the cache, unless their scatters are larger still.
        step = rows.rows_per_block(machine)
        step = min(step, max(ceil(step / 4), 4 * squares.size // rows.width))
        pieces = ((span, subjects[span]) for span in slices(len(rows), step))
        unfinished: dict[int, Array] = {}  # The sums of subjects whose rows span several blocks.
        block_sums = partial(_block_sums, origin, dtype, counts)
        for outer, whole_outer, present, sums, is_whole in rows.map(block_sums, machine, pieces):
            squares += outer
            subject_squares += whole_outer
            total += sums.sum(0)
            if kept is not None:
                kept[present] += sums
            for subject, subject_sum in zip(present[~is_whole].tolist(), sums[~is_whole]):
                unfinished[subject] = unfinished.get(subject, 0) + subject_sum.astype(float)
            for subject in [subject for subject in unfinished if subject < present[-1]]:
                subject_squares += _outer(unfinished.pop(subject)[None]) / counts[subject]
        for subject, subject_sum in unfinished.items():
            subject_squares += _outer(subject_sum[None]) / counts[subject]
        noise = 1e-11 if double else 1e-7
        return Moments(origin, len(rows), total, squares, subject_squares, noise, kept)

    @property
    def mean(self) -> Array:
        """The mean row."""
        return np.asarray(self.origin + self.sum / self.count)

    def total_scatter(self) -> Array:
        """Σ (I − μ)(I − μ)ᵀ."""
        return np.asarray(self.squares - _outer(self.sum[None]) / self.count)

    def between_scatter(self) -> Array:
        """Σ n_j (m_j − μ)(m_j − μ)ᵀ."""
        return np.asarray(self.subject_squares - _outer(self.sum[None]) / self.count)

    def within_scatter(self) -> Array:
        """Σ (I − m_j)(I − m_j)ᵀ."""
        return np.asarray(self.squares - self.subject_squares)

    def without(self, gone: Array, stays: Array) -> "Moments":
        """Takes out the rows `gone` of one subject; `stays` are that subject's other rows."""
        gone = gone - self.origin
        lost = gone.sum(0, dtype=float)
        kept = stays.sum(0, dtype=float) - len(stays) * self.origin.astype(float)
        change = _outer((kept + lost)[None]) / (len(gone) + len(stays))
        change -= _outer(kept[None]) / max(1, len(stays))
        return replace(
            self,
            count=self.count - len(gone),
            sum=self.sum - lost,
            squares=self.squares - _outer(gone),
            subject_squares=self.subject_squares - change,
            subject_sums=None,
        )


def _block_sums(
    origin: Array, dtype: type, counts: Array, block: Array, subjects: Array
) -> tuple[Array, ...]:
    """Σ I Iᵀ; Σ n_j m_j m_jᵀ of the subjects wholly in the block; the subjects present; their sums;
    and a mask of the ones that are wholly in it."""
    block = block.astype(dtype, copy=False) - origin
    present, sums = group_sums(block, subjects)
    is_whole = np.diff(np.r_[run_starts(subjects), len(subjects)]) == counts[present]
    roots = np.sqrt(counts[present[is_whole]], dtype=dtype).reshape(-1, *[1] * origin.ndim)
    return _outer(block, dtype), _outer(sums[is_whole] / roots, dtype), present, sums, is_whole


def _outer(rows: Array, dtype: type = np.float64) -> Array:
    """Σ I Iᵀ over `rows` (n, ..., height, width)."""
    if rows.ndim > 3:
        return np.array([_outer(rows[:, index], dtype) for index in range(rows.shape[1])])
    columns: Array = rows.swapaxes(1, 2).astype(dtype, order="C").reshape(-1, rows.shape[1])
    return columns.T @ columns


@dataclass(frozen=True)
class PrincipalRows:
    """Rows on their principal axes, where their scatter matrix is diagonal.

    Taking k rows out changes it by a matrix of rank k + 1, so Woodbury's identity solves with it in
    time that is linear in the number of axes.
    """

    coordinates: Array  # (n, axes), centred.
    squares: Array  # (axes,): the diagonal of the scatter.

    @staticmethod
    def of(matrix: Matrix) -> "PrincipalRows":
        """On as many axes as the float64 `matrix` has rows or columns, whichever is less."""
        squares, directions = np.linalg.eigh(matrix.gram() if matrix.is_wide else matrix.scatter())
        # Every axis keeps a trace of variance, so that `lda` counts as many as before.
        squares = squares.clip(1e-15 * squares[-1])
        coordinates = directions * np.sqrt(squares) if matrix.is_wide else matrix.times(directions)
        return PrincipalRows(coordinates.astype(np.float32), squares)

    def without(self, gone: Array) -> "Downdated":
        """What is left when the rows with the indices `gone` (k,) are taken out."""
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
        """The trace of S."""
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
        sample = flat(rows.take(slice(None, None, ceil(len(rows) / _SAMPLE_ROWS))).load(machine))
        self._usual = np.sort(sample, axis=0)[len(sample) // 2]
        self._unusual = sum(self._count(block) for _, block in rows.blocks(machine))

    def _count(self, block: Array) -> Array:
        return np.asarray((flat(block) != self._usual).sum(0))

    def without(self, gone: Array) -> int:
        """The count without the rows with the indices `gone` (k,)."""
        return int((self._unusual > self._count(self._rows.take(gone).load(self._machine))).sum())
