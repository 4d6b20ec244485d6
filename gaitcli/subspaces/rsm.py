"""The random subspace method (Guan, Li and Roli 2015): 2DLDA in random pairs of 2DPCA axes."""

from dataclasses import replace
from functools import partial

import numpy as np

from gaitcli.arrays import Array
from gaitcli.errors import GaitError
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces import pca_2d
from gaitcli.subspaces.base import Method, Part, Request, Training
from gaitcli.subspaces.lda_2d import discriminate
from gaitcli.subspaces.moments import Moments, transposed

_DEFAULT_PARTS = 200
_AXES_PER_PART = 2


class RandomSubspaces(Method):
    default_axes = 20
    rule = "vote"

    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        (whole,) = pca_2d.METHOD.fit(training, Request(request.settings, (None,), None), machine)
        if whole.axes < _AXES_PER_PART:
            raise GaitError(f"rsm: {training} give only {whole.axes} of the 2 axes that it needs")
        random = np.random.default_rng(request.settings.seed)
        draws = [
            np.sort(random.choice(whole.axes, _AXES_PER_PART, replace=False))
            for _ in range(request.settings.parts or _DEFAULT_PARTS)
        ]
        # A part's scatter is the sum of its axes' scatters, so each axis is gone over once.
        height = len(whole.mean)
        parts: list[Part] = []
        per_axis = 4 * len(training.inputs) * height + 16 * height**2
        at_once = max(1, int(0.4 * machine.room / per_axis / _AXES_PER_PART))
        if at_once * _AXES_PER_PART >= whole.axes:
            at_once = len(draws)
        for start in range(0, len(draws), at_once):
            batch = draws[start : start + at_once]
            moments = _by_axis(training, whole, np.unique(batch), machine)
            solve = partial(_solve, moments, whole, training, request)
            parts += machine.threads(solve, batch)
        return parts

    def feature_shape(self, parts: list[Part], input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return len(parts), max(part.axes for part in parts) * _AXES_PER_PART

    def project(self, parts: list[Part], block: Array) -> Array:
        inner = np.hstack([part.inner for part in parts if part.inner is not None])
        halfway = inner.T @ (block - parts[0].mean).reshape(-1, block.shape[2]).T
        halfway = halfway.reshape(len(parts), _AXES_PER_PART, *block.shape[:2])
        features = np.zeros((len(block), *self.feature_shape(parts, ())), np.float32)
        for number, part in enumerate(parts):
            own = (halfway[number] @ part.basis).transpose(1, 2, 0).reshape(len(block), -1)
            features[:, number, : own.shape[1]] = own
        return features


def _by_axis(training: Training, whole: Part, axes: Array, machine: Machine) -> dict[int, Moments]:
    chosen = replace(whole, basis=whole.basis[:, axes])
    columns = transposed(training.inputs.then(chosen.project, chosen.feature_shape)).load(machine)

    def moments_of(place: int) -> Moments:
        return Moments.of(Rows.of(columns[:, place, :, None]), training.subjects, machine.alone())

    return dict(zip(axes.tolist(), machine.threads(moments_of, range(len(axes)))))


def _solve(
    moments: dict[int, Moments], whole: Part, training: Training, request: Request, draw: Array
) -> Part:
    first, second = (moments[axis] for axis in draw)
    both = Moments(
        np.hstack([first.origin, second.origin]),
        first.count,
        np.hstack([first.sum, second.sum]),
        first.squares + second.squares,
        first.subject_squares + second.subject_squares,
    )
    return Part.of(whole.mean, discriminate(both, training, request), "left", whole.basis[:, draw])


METHOD = RandomSubspaces()
