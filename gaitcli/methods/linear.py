"""What the linear subspace methods share: projections, the number of axes, and shrinkage.

A `Subspace` method writes `solve`, which gives one or more `Projection`s. `Flattened` and
`TwoDimensional` add quick refits for methods on vectors and on matrices.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import gcd
from typing import Any, ClassVar

import numpy as np

from gaitcli.compute.eigen import Eigen, SingularError
from gaitcli.compute.matrix import Matrix
from gaitcli.compute.moments import Moments, PrincipalRows
from gaitcli.compute.rows import Rows
from gaitcli.core import parsers
from gaitcli.core.arrays import Array, flat
from gaitcli.core.errors import GaitError
from gaitcli.methods.base import (
    BeyondRankError,
    BlockMethod,
    Components,
    Method,
    Training,
    parameter,
)


@dataclass(frozen=True)
class Projection:
    """One linear map. `side` says how the basis W multiplies a centred template I (x if flat)."""

    mean: Array  # Shaped like a template.
    basis: Array  # One axis a column, best first.
    spectrum: Array  # All the eigenvalues that were computed; the basis has the first ones.
    eigenvalue_sum: float
    side: str = "flat"  # flat: Wᵀx. right: I W. left: Wᵀ I.
    inner_basis: Array | None = None  # V, for the parts of `rsm`, which compute Wᵀ I V.

    @staticmethod
    def along(mean: Array, eigen: Eigen, side: str = "flat") -> "Projection":
        """The projection on `eigen.vectors`, each turned so that its largest entry is positive."""
        basis = np.ascontiguousarray(eigen.vectors, np.float32)
        if basis.size:
            # Taking the extremes of up to 64 rows at once is five times as fast as row by row.
            lines = basis.reshape(-1, gcd(len(basis), 64), basis.shape[1])
            highest, lowest = lines.max(0).max(0), lines.min(0).min(0)
            basis *= np.where(highest >= -lowest, np.float32(1), np.float32(-1))
        mean = mean.astype(np.float32, copy=False)
        return Projection(mean, basis, eigen.values, eigen.total, side)

    @property
    def axes(self) -> int:
        """The number of axes."""
        return int(self.basis.shape[1])

    def project(self, block: Array) -> Array:
        """From (n, height, width) to (n, axes), (n, height, axes) or (n, axes, width), by side."""
        if self.side == "flat":
            return (flat(block) - self.mean.ravel()) @ self.basis
        if self.side == "right":
            lines = block.reshape(-1, block.shape[2]) @ self.basis
            return lines.reshape(*block.shape[:2], -1) - self.mean @ self.basis
        return self.basis.T @ block - self.basis.T @ self.mean

    def cut_from(self, features: Rows) -> Rows:
        """This projection's features, cut from the `features` of a version with more axes."""
        along = 1 if self.side == "right" else 0
        shape = (*features.shape[:along], self.axes, *features.shape[along + 1 :])
        return features.then(partial(np.take, indices=range(self.axes), axis=along + 1), shape)


@dataclass(frozen=True)
class AxisCount:
    """How many axes one fit must find, to serve each of several choices of components."""

    choices: Sequence[Components]
    default: int | None = None  # None: all there are.

    def __call__(self, eigenvalues: Array, total: float) -> int:
        """The count, given the leading eigenvalues and the sum of all."""
        return max(self._count_for(choice, eigenvalues, total) for choice in self.choices)

    def _count_for(self, choice: Components, eigenvalues: Array, total: float) -> int:
        rank = len(eigenvalues)
        if choice is None:
            return min(self.default or rank, rank)
        if isinstance(choice, int):
            return choice
        reached = np.searchsorted(np.cumsum(eigenvalues), choice * total * (1 - 1e-9))
        return min(int(reached) + 1, rank) if total and choice < 1 else rank


class Subspace(BlockMethod):
    """A method whose model is one or more projections, in `projections_`. It writes `solve`."""

    components: Components = parameter(
        None, "Axes to keep: a count, or a share of the eigenvalue sum.", parsers.axes
    )
    default_axes: ClassVar[int | None] = None  # None: all there are.

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """The projections, each with as many axes as `count` asks for, or all that it has."""
        raise NotImplementedError

    @property
    def mean_(self) -> Array:
        """What the first projection subtracts."""
        return self.projections_[0].mean

    @property
    def basis_(self) -> Array:
        """The first projection's axes, one a column."""
        return self.projections_[0].basis

    @property
    def eigenvalues_(self) -> Array:
        """The first projection's eigenvalues, one for each axis."""
        return self.projections_[0].spectrum[: self.projections_[0].axes]

    def learn(self, training: Training) -> None:
        """Solves for the axes, and keeps `components` of them."""
        solved = self._solved(training, [self.components])
        self.projections_ = self._truncated(solved, self.components, training)

    def project(self, block: Array) -> Array:
        """From prepared rows (n, ...) to features, as `Projection.project` shapes them."""
        return self.projections_[0].project(block)

    def sweep(
        self, training: Training, choices: Sequence[Components], inputs: Rows
    ) -> Iterator[Rows | BeyondRankError]:
        """One fit serves all choices, since fewer axes are the first of more."""
        machine, widest = training.machine, None
        solved = self._solved(training, choices)
        for choice in choices:
            try:
                kept = self._truncated(solved, choice, training)
            except BeyondRankError as error:
                yield error
                continue
            if len(choices) == 1 or len(solved) > 1:
                yield self._with_projections(kept).features(inputs, machine)
                continue
            if widest is None:  # Project once, on all axes, and cut each choice from that.
                widest = self._with_projections(solved).features(inputs, machine)
                widest = widest.cached(machine, machine.memory.features)
            yield kept[0].cut_from(widest)

    def _with_projections(self, projections: list[Projection]) -> "Subspace":
        fitted = copy.copy(self)
        fitted.projections_ = projections
        return fitted

    def _solved(self, training: Training, choices: Sequence[Components]) -> list[Projection]:
        with solving(self, training):
            return self.solve(training, AxisCount(choices, self.default_axes))

    def _truncated(
        self, projections: list[Projection], choice: Components, training: Training
    ) -> list[Projection]:
        axis_count, kept = AxisCount([choice], self.default_axes), []
        for projection in projections:
            if projection.axes == 0:
                raise GaitError(f"{self.name}: the training templates are all alike")
            count = axis_count(projection.spectrum, projection.eigenvalue_sum)
            if count > projection.axes:
                raise beyond_rank(self, count, projection.axes, training)
            kept.append(replace(projection, basis=projection.basis[:, :count]))
        return kept

    def learned(self) -> list[dict[str, Any]]:
        """A part for each projection."""
        return [
            {name: value for name, value in vars(projection).items() if value is not None}
            | {"eigenvalues": projection.spectrum[: projection.axes]}
            for projection in self.projections_
        ]

    def restore(self, parts: list[dict[str, Any]]) -> None:
        """The inverse of `learned`."""
        self.projections_ = [
            Projection(**{name: value for name, value in part.items() if name != "eigenvalues"})
            for part in parts
        ]

    def axis_pictures(self, count: int) -> tuple[list[Array], str]:
        """The first `count` axes as 2D pictures, and what they show."""
        first = self.projections_[0]
        axes = first.basis[:, :count].T
        if first.side == "flat":
            pictures = [np.atleast_2d(axis.reshape(first.mean.shape)) for axis in axes]
            return pictures, "the first axes"
        if first.side == "right":
            pictures = [np.outer(first.mean @ axis, axis) for axis in axes]
        else:
            pictures = [np.outer(axis, axis @ first.mean) for axis in axes]
        return pictures, "the mean template along each of the first axes"


class Flattened(Subspace):
    """A method on flattened rows, whose features stay the same if all rows are rotated alike."""

    def for_refits(self, pool: Training) -> Training:
        """n rows span at most n directions. A fit on those axes is the same, and smaller."""
        principal = principal_rows(pool, only_if_wide=True)
        return replace(pool, inputs=Rows.of(principal.coordinates)) if principal else pool


class TwoDimensional(Subspace):
    """A method on matrices. It needs only their `Moments`, which a refit can update."""

    wants_images = True

    def oriented(self, inputs: Rows) -> Rows:
        """The matrices I whose products I Iᵀ make up the scatters."""
        return inputs

    def for_refits(self, pool: Training) -> Training:
        """`pool`, with its moments as the shortcut."""
        return replace(pool, shortcut=(pool, self.moments(pool)))

    def moments(self, training: Training) -> Moments:
        """The training set's moments: summed, or else the pool's without the held-out rows."""
        if training.shortcut is None:
            return Moments.of(self.oriented(training.inputs), training.subjects, training.machine)
        pool, moments = training.shortcut
        stays = np.isin(pool.positions, training.positions)
        for subject in np.unique(pool.subjects[~stays]):
            members = pool.subjects == subject
            block = self.oriented(pool.inputs).take(members).load(training.machine)
            moments = moments.without(block[~stays[members]], block[stays[members]])
        return moments


def principal_rows(pool: Training, only_if_wide: bool) -> PrincipalRows | None:
    """The pool on its principal axes, or None if they exceed the memory or nothing varies.

    With `only_if_wide`, also None unless there are more varying pixels than rows.
    """
    count, width, memory = len(pool.inputs), pool.inputs.width, pool.machine.memory
    side = min(count, width)
    needed_bytes = 36 * side**2 + 12 * count * side  # The eigenproblem and the coordinates.
    if needed_bytes > memory.solver or (only_if_wide and count >= width):
        return None
    matrix = Matrix(pool.inputs, pool.machine, double=True)
    if not matrix.varying or (only_if_wide and count >= matrix.varying):
        return None
    return PrincipalRows.of(matrix)


def transposed(rows: Rows) -> Rows:
    """From rows (height, width) to rows (width, height)."""
    return rows.then(partial(np.transpose, axes=(0, 2, 1)), rows.shape[::-1])


def shrinkage_parameter(default: float) -> Any:
    """The parameter `shrinkage`, with the default of one method."""
    text = "Add this times its mean diagonal to the within-subject scatter."
    return parameter(default, text, parsers.number(0, parsers.MOST))


def ridge(shrinkage: float, size: int, within_trace: float, total_trace: float = 0.0) -> float:
    """What `shrinkage` adds to the diagonal of a within-subject scatter of this `size`.

    If that scatter is next to zero, any amount gives the same axes, so the total scatter sets it.
    """
    if within_trace > 1e-6 * total_trace:
        return shrinkage * within_trace / size
    return total_trace / size if shrinkage else 0.0


@contextmanager
def solving(method: Method, training: Training) -> Iterator[None]:
    """Refuses too few subjects, and explains a singular scatter that is met inside."""
    if method.supervised and training.subjects.max() < 1:
        raise GaitError(f"{method.name} needs 2 subjects to train on, and the training set has 1")
    try:
        yield
    except SingularError as error:
        raise GaitError(
            f"{method.name}: the within-subject scatter of {training} has rank "
            f"{error.rank} of {error.size}; raise `shrinkage`"
        ) from error


def beyond_rank(method: Method, asked: int, rank: int, training: Training) -> BeyondRankError:
    """The error for more components than there are."""
    return BeyondRankError(
        f"`components={asked}` is more than the {rank} that {method.name} finds in this "
        f"training set ({training})"
    )
