"""What the linear subspace methods share: projections, the choice of axes, and shrinkage."""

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
from gaitcli.core import parsers as values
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
    """One linear map. `side` says how the basis W meets a centred template I, or x flattened."""

    mean: Array  # Shaped like a template.
    basis: Array  # One axis a column, best first.
    spectrum: Array  # All the eigenvalues that were computed; the basis has the first ones.
    eigenvalue_sum: float
    side: str = "flat"  # flat: Wᵀx. right: I W. left: Wᵀ I.
    inner_basis: Array | None = None  # V, where an ensemble computes Wᵀ I V.

    @staticmethod
    def along(mean: Array, eigen: Eigen, side: str = "flat") -> "Projection":
        """The projection on `eigen.vectors`, each turned so that its largest entry is positive."""
        basis = np.ascontiguousarray(eigen.vectors, np.float32)
        if basis.size:
            # Long lines of several rows each are searched five times as fast as short ones.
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
        """This projection's features, out of those of the same one with more axes."""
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
        return max(self._for(choice, eigenvalues, total) for choice in self.choices)

    def _for(self, choice: Components, eigenvalues: Array, total: float) -> int:
        found = len(eigenvalues)
        if choice is None:
            return min(self.default or found, found)
        if isinstance(choice, int):
            return choice
        reached = np.searchsorted(np.cumsum(eigenvalues), choice * total * (1 - 1e-9))
        return min(int(reached) + 1, found) if total and choice < 1 else found


def shrinkage_parameter(default: float) -> Any:
    """The parameter `shrinkage`, with a method's own default."""
    words = "Add this times its mean diagonal to the within-subject scatter."
    return parameter(default, words, values.number(0, values.MOST))


def ridge(shrinkage: float, within_trace: float, total_trace: float, size: int) -> float:
    """What shrinkage adds to S_w's diagonal. If S_w is zero, any amount gives one answer."""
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


def beyond_rank(method: Method, asked: int, found: int, training: Training) -> BeyondRankError:
    """The error for more components than there are."""
    return BeyondRankError(
        f"`components={asked}` is more than the {found} that {method.name} finds in this "
        f"training set ({training})"
    )


class Subspace(BlockMethod):
    """A method whose model is one or more projections, in `projections_`. It writes `solve`."""

    components: Components = parameter(
        None, "Axes to keep: a count, or a share of the eigenvalue sum.", values.components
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
        found = self._solved(training, [self.components])
        self.projections_ = self._kept(found, self.components, training)

    def project(self, block: Array) -> Array:
        """Through the only projection."""
        return self.projections_[0].project(block)

    def sweep(
        self, training: Training, choices: Sequence[Components], inputs: Rows
    ) -> Iterator[Rows | BeyondRankError]:
        """One fit serves all choices, since fewer axes are the first of more."""
        machine, widest = training.machine, None
        found = self._solved(training, choices)
        for choice in choices:
            try:
                kept = self._kept(found, choice, training)
            except BeyondRankError as error:
                yield error
                continue
            if len(choices) == 1 or len(found) > 1:
                yield self._holding(kept).features(inputs, machine)
                continue
            if widest is None:
                widest = self._holding(found).features(inputs, machine)
                widest = widest.cached(machine, machine.memory.features)
            yield kept[0].cut_from(widest)

    def _holding(self, projections: list[Projection]) -> "Subspace":
        fitted = copy.copy(self)
        fitted.projections_ = projections
        return fitted

    def _solved(self, training: Training, choices: Sequence[Components]) -> list[Projection]:
        with solving(self, training):
            return self.solve(training, AxisCount(choices, self.default_axes))

    def _kept(
        self, projections: list[Projection], choice: Components, training: Training
    ) -> list[Projection]:
        kept = []
        for projection in projections:
            if projection.axes == 0:
                raise GaitError(f"{self.name}: the training templates are all alike")
            count = AxisCount([choice], self.default_axes)(
                projection.spectrum, projection.eigenvalue_sum
            )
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


# What the methods on flattened templates share.


class Flattened(Subspace):
    """A method that is not changed by turning all its rows alike."""

    def for_refits(self, pool: Training) -> Training:
        """n rows span at most n directions. On those axes every fit is the same, and small."""
        principal = principal_rows(pool, only_if_wide=True)
        return replace(pool, inputs=Rows.of(principal.coordinates)) if principal else pool


def principal_rows(pool: Training, only_if_wide: bool) -> PrincipalRows | None:
    """The pool on its principal axes, if those fit in memory and any of its pixels vary."""
    count, width, memory = len(pool.inputs), pool.inputs.width, pool.machine.memory
    side = min(count, width)
    if 36 * side**2 + 12 * count * side > memory.solver or (only_if_wide and count >= width):
        return None
    matrix = Matrix(pool.inputs, pool.machine, double=True)
    if not matrix.varying or (only_if_wide and count >= matrix.varying):
        return None
    return PrincipalRows.of(matrix)


# What the methods on templates as matrices share.


def transposed(rows: Rows) -> Rows:
    """From rows (height, width) to rows (width, height)."""
    return rows.then(partial(np.transpose, axes=(0, 2, 1)), rows.shape[::-1])


class TwoDimensional(Subspace):
    """A method that needs only the moments, so a refit corrects them instead of starting over."""

    wants_images = True

    def oriented(self, inputs: Rows) -> Rows:
        """The matrices I whose I Iᵀ it sums."""
        return inputs

    def for_refits(self, pool: Training) -> Training:
        """With the moments of the whole pool."""
        return replace(pool, shortcut=(pool, self.moments(pool)))

    def moments(self, training: Training) -> Moments:
        """Of the training set: summed anew, or the pool's less the rows that are held out."""
        if training.shortcut is None:
            return Moments.of(self.oriented(training.inputs), training.subjects, training.machine)
        pool, moments = training.shortcut
        stays = np.isin(pool.positions, training.positions)
        for subject in np.unique(pool.subjects[~stays]):
            own = pool.subjects == subject
            block = self.oriented(pool.inputs).take(own).load(training.machine)
            moments = moments.without(block[~stays[own]], block[stays[own]])
        return moments
