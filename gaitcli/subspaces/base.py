"""What every method takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import gcd

import numpy as np

from gaitcli.arrays import Array, flat
from gaitcli.errors import GaitError, plural
from gaitcli.linalg.eigen import Eigen, SingularError
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.settings import MethodSettings

Components = int | float | None


class BeyondRankError(GaitError):
    """More components were asked for than the training set has."""


@dataclass(frozen=True)
class Training:
    inputs: Rows  # What `Method.inputs` made of the templates.
    unfiltered: Rows
    subjects: Array  # Of each row, numbered from 0 without gaps.
    sequences: Array
    names: Array  # Of each row: its labels, and its number among the rows that share them.
    gabor: bool

    def take(self, which: Array) -> "Training":
        subjects = np.unique(self.subjects[which], return_inverse=True)[1]
        inputs, unfiltered = self.inputs.take(which), self.unfiltered.take(which)
        return Training(
            inputs, unfiltered, subjects, self.sequences[which], self.names[which], self.gabor
        )

    def __str__(self) -> str:
        subjects = plural(self.subjects.max() + 1, "subject")
        return f"{plural(len(self.subjects), 'template')} of {subjects}"


@dataclass(frozen=True)
class Part:
    """One linear map. `side` says how the basis W meets a centred template I, or x flattened."""

    mean: Array
    basis: Array  # One axis a column, best first.
    spectrum: Array  # All the eigenvalues that were computed; the basis has the first ones.
    eigenvalue_sum: float
    side: str = "flat"  # flat: Wᵀx. right: I W. left: Wᵀ I.
    inner: Array | None = None  # V, where an ensemble computes Wᵀ I V.

    @staticmethod
    def of(mean: Array, eigen: Eigen, side: str = "flat", inner: Array | None = None) -> "Part":
        basis = np.ascontiguousarray(eigen.vectors, np.float32)
        if basis.size:
            # Long lines of several rows each are searched five times as fast as short ones.
            lines = basis.reshape(-1, gcd(len(basis), 64), basis.shape[1])
            highest, lowest = lines.max(0).max(0), lines.min(0).min(0)
            basis *= np.where(highest >= -lowest, np.float32(1), np.float32(-1))
        return Part(
            mean.astype(np.float32, copy=False), basis, eigen.values, eigen.total, side, inner
        )

    @property
    def axes(self) -> int:
        return int(self.basis.shape[1])

    @property
    def feature_shape(self) -> tuple[int, ...]:
        if self.side == "left":
            return self.axes, self.mean.shape[1]
        return (self.axes,) if self.side == "flat" else (len(self.mean), self.axes)

    def first(self, axes: int) -> "Part":
        return replace(self, basis=self.basis[:, :axes])

    def cut_from(self, features: Rows) -> Rows:
        """This part's features, out of those of the same part with more axes."""
        axis = 2 if self.side == "right" else 1
        return features.then(
            partial(np.take, indices=range(self.axes), axis=axis), self.feature_shape
        )

    def project(self, block: Array) -> Array:
        if self.side == "flat":
            return (flat(block) - self.mean.ravel()) @ self.basis
        if self.side == "right":
            lines = block.reshape(-1, block.shape[2]) @ self.basis
            return lines.reshape(len(block), *self.feature_shape) - self.mean @ self.basis
        return self.basis.T @ block - self.basis.T @ self.mean


@dataclass(frozen=True)
class Request:
    """A fit that must serve each of several choices of --components."""

    settings: MethodSettings
    choices: tuple[Components, ...]
    default: int | None  # None: all there are.

    def count(self, values: Array, total: float) -> int:
        return max(self.count_for(choice, values, total) for choice in self.choices)

    def count_for(self, choice: Components, values: Array, total: float) -> int:
        if choice is None:
            return min(self.default or len(values), len(values))
        if isinstance(choice, int):
            return choice
        reached = np.searchsorted(np.cumsum(values), choice * total * (1 - 1e-9))
        return min(int(reached) + 1, len(values)) if total and choice < 1 else len(values)

    @property
    def shrinkage(self) -> float:
        return self.settings.shrinkage or 0.0

    def ridge(self, within_trace: float, total_trace: float, size: int) -> float:
        """What --shrinkage adds to S_w's diagonal. If S_w is zero, any amount gives one answer."""
        if within_trace > 1e-6 * total_trace:
            return self.shrinkage * within_trace / size
        return total_trace / size if self.shrinkage else 0.0

    def singular(self, error: SingularError, training: Training) -> GaitError:
        return GaitError(
            f"{self.settings.method}: the within-subject scatter of {training} has rank "
            f"{error.rank} of {error.size}; raise --shrinkage"
        )


Refit = Callable[[Array, Machine], list[Part]]


class Method:
    """Subclasses give `fit`; the other steps suit a single part on the stored templates."""

    default_axes: int | None = None
    supervised = True
    rule = "whole"  # How evaluation combines the parts' distances.

    def inputs(self, unfiltered: Rows, stored: Rows, gabor: bool) -> Rows:
        """The rows that the method works on. This step learns nothing."""
        return stored

    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        raise NotImplementedError

    def refitter(self, pool: Training, request: Request, machine: Machine) -> tuple[Rows, Refit]:
        """Inputs for the pool's rows, and a quick way to fit on almost all of them."""
        return pool.inputs, lambda kept, on: self.fit(pool.take(kept), request, on)

    def keep(self, parts: list[Part], request: Request, choice: Components) -> list[Part]:
        counts = [request.count_for(choice, p.spectrum, p.eigenvalue_sum) for p in parts]
        for part, count in zip(parts, counts):
            if part.axes == 0:
                raise GaitError(f"{request.settings.method}: the training templates are all alike")
            if count > part.axes:
                raise BeyondRankError(
                    f"--components {count} is more than the {part.axes} that "
                    f"{request.settings.method} finds in this training set"
                )
        return [part.first(count) for part, count in zip(parts, counts)]

    def feature_shape(self, parts: list[Part], input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return parts[0].feature_shape

    def project(self, parts: list[Part], block: Array) -> Array:
        return parts[0].project(block)

    def axis_pictures(self, parts: list[Part], count: int) -> tuple[list[Array], str]:
        """The first axes as pictures, and what they show."""
        part = parts[0]
        axes = part.basis[:, :count].T
        if part.side == "flat":
            return [axis.reshape(part.mean.shape) for axis in axes], "the first axes"
        if part.side == "right":
            pictures = [np.outer(part.mean @ axis, axis) for axis in axes]
        else:
            pictures = [np.outer(axis, axis @ part.mean) for axis in axes]
        return pictures, "the mean template along each of the first axes"

    def features(self, parts: list[Part], inputs: Rows) -> Rows:
        if not parts:
            return inputs
        return inputs.then(partial(self.project, parts), self.feature_shape(parts, inputs.shape))
