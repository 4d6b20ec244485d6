"""The random subspace method (Guan, Li and Roli 2015): 2DLDA in random pairs of 2DPCA axes."""

from dataclasses import replace
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from gaitcli.compute.moments import Moments
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, slices
from gaitcli.core.errors import GaitError
from gaitcli.core.parsers import whole
from gaitcli.methods.base import Training, parameter
from gaitcli.methods.gallery import Distances, Enrolment, Ensemble, Matcher, MatchJob, Probes
from gaitcli.methods.lda import discriminate
from gaitcli.methods.linear import AxisCount, Projection, Subspace, shrinkage_parameter, transposed
from gaitcli.methods.pca import TwoDPCA

_AXES_PER_PART = 2  # The 2DPCA axes that each random subspace draws, as in the paper.


class RandomSubspaces(Subspace):
    """Many small subspaces that vote. Each keeps 20 axes by default."""

    shrinkage: float = shrinkage_parameter(1e-4)
    parts: int = parameter(200, "The number of random subspaces.", whole(1, 10_000))

    default_axes = 20
    classifier = "class-mean"
    wants_images = True
    can_feed = False
    # A bag drags the centre of the upper half, and with it every column of the body.
    template_settings: ClassVar = {"centre": "head"}

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """For each part, two 2DPCA axes V (width, 2) and a 2DLDA basis W (height, axes)."""
        (principal,) = TwoDPCA().solve(training, AxisCount([None]))
        if principal.axes < _AXES_PER_PART:
            raise GaitError(f"rsm needs 2 axes of 2DPCA, and {training} give only {principal.axes}")
        random = np.random.default_rng(self.seed)
        draws = [
            np.sort(random.choice(principal.axes, _AXES_PER_PART, replace=False))
            for _ in range(self.parts)
        ]

        def part(moments: dict[int, Moments], draw: Array) -> Projection:
            both = _side_by_side(*(moments[axis] for axis in draw))
            eigen = discriminate(both, self.shrinkage, count)
            projection = Projection.along(principal.mean, eigen, "left")
            return replace(projection, inner_basis=principal.basis[:, draw])

        # A part's scatter is the sum of its axes' scatters, so each axis is summed only once.
        height, machine = len(principal.mean), training.machine
        bytes_per_axis = 5 * len(training.inputs) * height + 20 * height**2
        axes_held = int(machine.memory.solver / bytes_per_axis)
        at_once = len(draws) if axes_held >= principal.axes else max(1, axes_held // _AXES_PER_PART)
        projections: list[Projection] = []
        for span in slices(len(draws), at_once):
            moments = _by_axis(training, principal, np.unique(draws[span]))
            projections += machine.threads(partial(part, moments), draws[span])
        return projections

    def project(self, block: Array) -> Array:
        """From (n, height, width) to (n, parts, 2 · axes)."""
        parts = self.projections_
        inner = np.hstack([part.inner_basis for part in parts if part.inner_basis is not None])
        halfway = inner.T @ (block - parts[0].mean).reshape(-1, block.shape[2]).T
        halfway = halfway.reshape(len(parts), _AXES_PER_PART, *block.shape[:2])
        length = _AXES_PER_PART * max(part.axes for part in parts)
        features = np.zeros((len(block), len(parts), length), np.float32)
        for number, part in enumerate(parts):
            projected = (halfway[number] @ part.basis).transpose(1, 2, 0).reshape(len(block), -1)
            features[:, number, : projected.shape[1]] = projected
        return features

    def gallery(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> Matcher:
        """A gallery for each part."""
        return _Vote(features, enrolment, job)


def _by_axis(training: Training, principal: Projection, axes: Array) -> dict[int, Moments]:
    """For each of the 2DPCA `axes` v, the moments of the columns I v."""
    machine, chosen = training.machine, replace(principal, basis=principal.basis[:, axes])
    projected = training.inputs.then(chosen.project, (len(principal.mean), len(axes)))
    columns = transposed(projected).load(machine)

    def moments_of(index: int) -> Moments:
        return Moments.of(Rows.of(columns[:, index, :, None]), training.subjects, machine.alone())

    return dict(zip(axes.tolist(), machine.threads(moments_of, range(len(axes)))))


def _side_by_side(first: Moments, second: Moments) -> Moments:
    """The moments of matrices whose two columns have these moments."""
    return replace(
        first,
        origin=np.hstack([first.origin, second.origin]),
        sum=np.hstack([first.sum, second.sum]),
        squares=first.squares + second.squares,
        subject_squares=first.subject_squares + second.subject_squares,
    )


class _Vote(Ensemble):
    """The distance to a subject is the share of parts that vote for another.

    Equal votes are ordered by the parts' mean relative distance, which is worth under one vote.
    """

    def __init__(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> None:
        features, count = features.cached(job.machine, job.budget / 2), features.shape[0]
        parts = [features.entry(part) for part in range(count)]
        if features.in_memory:  # One copy serves all parts.
            loaded = features.load(job.machine)
            parts = [Rows.of(loaded[:, part].copy()) for part in range(count)]
        super().__init__(parts, enrolment, job)

    def distances(self, block: Array, probes: Probes) -> Distances:
        count = len(self.galleries)

        def votes_against(table: Array) -> Array:
            best = table.min(1, keepdims=True)
            with np.errstate(invalid="ignore"):
                relative = np.nan_to_num(1 - best / table)
            return np.where(np.isinf(table), np.inf, (table > best) + relative / count)

        votes = (
            Distances.combined(votes_against, gallery.distances(block[:, part], probes))
            for part, gallery in enumerate(self.galleries)
        )
        total = reduce(partial(Distances.combined, np.add), votes)
        return Distances.combined(lambda lost: (lost / (count + 1)).astype(np.float32), total)
