"""Direct LDA: whiten the between-subject scatter, then keep the least within-subject scatter."""

import numpy as np

from gaitcli.core.errors import GaitError
from gaitcli.core.values import whole
from gaitcli.linalg.eigen import Eigen, principal_axes
from gaitcli.linalg.matrix import Matrix
from gaitcli.linalg.products import add_inner_products, multiply
from gaitcli.runtime.rows import Rows
from gaitcli.subspaces.flattened import Flattened
from gaitcli.subspaces.method import parameter
from gaitcli.subspaces.subspace import AxisCount, Projection, shrinkage_parameter
from gaitcli.subspaces.training import Training


class DirectLDA(Flattened):
    """LDA that never inverts the within-subject scatter. Its smallest eigenvalues are its best."""

    shrinkage: float = shrinkage_parameter(0.0)
    whiten: bool = parameter(True, "Leave the axes unscaled.")
    between_axes: int | None = parameter(
        None, "Keep this many axes of the between-subject scatter instead of all.", whole()
    )

    metric = "cosine"

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """A basis (pixels, axes)."""
        subjects, machine = training.subjects, training.machine
        counts = np.bincount(subjects)
        machine.memory.require(20 * len(counts) * training.inputs.width, f"dlda on {training}")
        matrix = Matrix(training.inputs, machine)
        means = matrix.group_means(subjects)

        # Z: the principal axes of the subjects' means, scaled so that ZᵀS_bZ = I.
        spread = Matrix(Rows.of(means), machine, machine.memory.features, all_columns=True)
        wanted = self.between_axes or len(counts)
        squares, axes, _ = principal_axes(spread, lambda *_: wanted, self.seed)
        if self.between_axes and axes.shape[1] < wanted:
            raise GaitError(f"`between_axes={wanted}` is more than the rank, {axes.shape[1]}")
        axes = (axes * np.sqrt(len(counts) / squares[: axes.shape[1]])).astype(matrix.dtype)

        # R: the axes of ZᵀS_wZ, those with the least scatter first.
        within = np.zeros((axes.shape[1],) * 2)
        centres = multiply(means, axes, machine)
        weights = 1 / np.sqrt(len(counts) * counts)
        for span, panel in matrix.panels():
            deviations = multiply(panel, axes, machine) - centres[subjects[span]]
            add_inner_products(within, (deviations * weights[subjects[span], None]).T, machine)
        values, turns = np.linalg.eigh(within)
        values = np.where(values > 1e-10 * max(1, values[-1:].sum()), values, 0)
        values += self.shrinkage * values.sum() / max(1, len(values))
        if self.whiten:
            # An axis with no scatter at all is scaled like the best of those that have some.
            turns /= np.sqrt(values.clip(min(values[values > 0], default=1)))
        kept = turns[:, : count(values, values.sum())].astype(matrix.dtype)
        eigen = Eigen(values, matrix.widen(multiply(axes, kept, machine)), float(values.sum()))
        return [Projection.along(matrix.mean.reshape(training.inputs.shape), eigen)]
