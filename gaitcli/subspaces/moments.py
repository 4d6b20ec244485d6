"""Scatter matrices between the rows of matrix-shaped templates, for the 2D methods."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gaitcli.arrays import Array, group_sums, run_starts, slices
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces.base import Method, Part, Refit, Request, Training

_DOUBLE_UP_TO = 6_000_000


def _outer(matrices: Array, dtype: type = np.float64) -> Array:
    """Σ M Mᵀ over a stack of matrices."""
    joined: Array = (
        matrices.transpose(1, 0, 2).astype(dtype, order="C").reshape(matrices.shape[1], -1)
    )
    return joined @ joined.T


@dataclass(frozen=True)
class Moments:
    """Sums over templates less `origin`. They add up, so blocks and subjects come and go."""

    origin: Array
    count: int
    sum: Array
    squares: Array  # Σ I Iᵀ
    subject_squares: Array  # Σ n_j m_j m_jᵀ

    @staticmethod
    def of(rows: Rows, subjects: Array, machine: Machine) -> "Moments":
        order = np.argsort(subjects, kind="stable")
        rows, subjects = rows.take(order), subjects[order]
        origin = rows.rough_mean(machine)
        dtype = np.float64 if len(rows) * rows.width <= _DOUBLE_UP_TO else np.float32
        pieces = (
            (s, subjects[s]) for s in slices(len(rows), -(-rows.rows_per_block(machine) // 4))
        )
        counts = np.bincount(subjects)
        total = np.zeros(rows.shape)
        squares, subject_squares = np.zeros((2, rows.shape[0], rows.shape[0]))
        unfinished: dict[int, Array] = {}
        block_sums = partial(_block_sums, origin, dtype, counts)
        for outer, whole, block_total, cut in rows.map(block_sums, machine, pieces):
            squares += outer
            subject_squares += whole
            total += block_total
            for subject, part in cut.items():
                unfinished[subject] = unfinished.get(subject, 0) + part
            for subject in [s for s in unfinished if s < max(cut, default=0)]:
                subject_squares += _outer(unfinished.pop(subject)[None]) / counts[subject]
        for subject, part in unfinished.items():
            subject_squares += _outer(part[None]) / counts[subject]
        return Moments(origin, len(rows), total, squares, subject_squares)

    @property
    def mean(self) -> Array:
        return np.asarray(self.origin + self.sum / self.count)

    def total_scatter(self) -> Array:
        return np.asarray(self.squares - self.sum @ self.sum.T / self.count)

    def between_scatter(self) -> Array:
        return np.asarray(self.subject_squares - self.sum @ self.sum.T / self.count)

    def within_scatter(self) -> Array:
        return np.asarray(self.squares - self.subject_squares)

    @property
    def noise(self) -> float:
        return 1e-11 if self.count * self.sum.size <= _DOUBLE_UP_TO else 1e-7

    def without(self, gone: Array, stays: Array) -> "Moments":
        """Takes out rows of one subject; `stays` are that subject's other rows."""
        gone = gone - self.origin
        lost = gone.sum(0, dtype=float)
        kept = stays.sum(0, dtype=float) - len(stays) * self.origin.astype(float)
        change = _outer((kept + lost)[None]) / (len(gone) + len(stays))
        change -= _outer(kept[None]) / max(1, len(stays))
        squares, subject_squares = self.squares - _outer(gone), self.subject_squares - change
        return Moments(
            self.origin, self.count - len(gone), self.sum - lost, squares, subject_squares
        )


def _block_sums(
    origin: Array, dtype: type, counts: Array, block: Array, subjects: Array
) -> tuple[Array, Array, Array, dict[int, Array]]:
    """Subjects that the block's ends cut come back as sums, for the caller to finish."""
    block = block.astype(dtype, copy=False) - origin
    present, sums = group_sums(block, subjects)
    whole = np.diff(np.r_[run_starts(subjects), len(subjects)]) == counts[present]
    weighted = sums[whole] / np.sqrt(counts[present[whole]], dtype=dtype)[:, None, None]
    cut = {int(s): part.astype(float) for s, part in zip(present[~whole], sums[~whole])}
    return _outer(block, dtype), _outer(weighted, dtype), sums.sum(0), cut


def transposed(rows: Rows) -> Rows:
    return rows.then(partial(np.transpose, axes=(0, 2, 1)), rows.shape[::-1])


class MomentMethod(Method):
    """A method that needs only the moments, so a refit corrects them instead of starting over."""

    def oriented(self, inputs: Rows) -> Rows:
        return inputs

    def solve(self, moments: Moments, training: Training, request: Request) -> Part:
        raise NotImplementedError

    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        moments = Moments.of(self.oriented(training.inputs), training.subjects, machine)
        return [self.solve(moments, training, request)]

    def refitter(self, pool: Training, request: Request, machine: Machine) -> tuple[Rows, Refit]:
        rows = self.oriented(pool.inputs)
        complete = Moments.of(rows, pool.subjects, machine)

        def refit(kept: Array, on: Machine) -> list[Part]:
            stays = np.isin(np.arange(len(rows)), kept)
            moments = complete
            for subject in np.unique(pool.subjects[~stays]):
                own = pool.subjects == subject
                block = rows.take(own).load(on)
                moments = moments.without(block[~stays[own]], block[stays[own]])
            return [self.solve(moments, pool.take(kept), request)]

        return pool.inputs, refit
