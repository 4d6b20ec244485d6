"""Direct LDA: whiten the between-subject scatter, then keep the least within-subject scatter."""

import numpy as np

from gaitcli.errors import GaitError
from gaitcli.linalg.eigen import Eigen, principal_axes
from gaitcli.linalg.matrix import Matrix
from gaitcli.linalg.products import add_inner_products, multiply
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces.base import Part, Request, Training
from gaitcli.subspaces.flattened import FlattenedMethod


class DirectLda(FlattenedMethod):
    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        subjects, settings = training.subjects, request.settings
        counts = np.bincount(subjects)
        machine.require(20 * len(counts) * training.inputs.width, f"dlda on {training}")
        matrix = Matrix(training.inputs, machine, share=0.4)
        means = matrix.group_means(subjects)

        # Z: the principal axes of the subjects' means, scaled so that ZᵀS_bZ = I.
        spread = Matrix(Rows.of(means), machine, share=0.3, all_columns=True)
        wanted = settings.between_axes or len(counts)
        squares, axes, _ = principal_axes(spread, lambda *_: wanted, settings.seed)
        if settings.between_axes and axes.shape[1] < wanted:
            raise GaitError(f"--between-axes {wanted} is more than the rank, {axes.shape[1]}")
        axes = (axes * np.sqrt(len(counts) / squares[: axes.shape[1]])).astype(matrix.dtype)

        within = np.zeros((axes.shape[1],) * 2)
        centres = multiply(means, axes, machine)
        weights = 1 / np.sqrt(len(counts) * counts)
        for span, panel in matrix.panels():
            deviations = multiply(panel, axes, machine) - centres[subjects[span]]
            add_inner_products(within, (deviations * weights[subjects[span], None]).T, machine)
        values, turns = np.linalg.eigh(within)
        values = np.where(values > 1e-10 * max(1, values[-1:].sum()), values, 0)
        values += request.shrinkage * values.sum() / max(1, len(values))
        if settings.whiten:
            # An axis with no scatter at all is scaled like the best of those that have some.
            turns /= np.sqrt(values.clip(min(values[values > 0], default=1)))
        kept = turns[:, : request.count(values, values.sum())].astype(matrix.dtype)
        eigen = Eigen(values, matrix.widen(multiply(axes, kept, machine)), float(values.sum()))
        return [Part.of(matrix.mean.reshape(training.inputs.shape), eigen)]


METHOD = DirectLda()
