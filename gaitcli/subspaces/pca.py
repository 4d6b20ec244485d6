"""Principal component analysis."""

from gaitcli.linalg.eigen import Eigen, principal_axes
from gaitcli.linalg.matrix import Matrix
from gaitcli.subspaces.flattened import Flattened
from gaitcli.subspaces.subspace import AxisCount, Projection
from gaitcli.subspaces.training import Training


class PCA(Flattened):
    """The directions in which flattened templates vary most. It keeps 100 by default."""

    default_axes = 100
    supervised = False

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """The leading eigenvectors of the covariance matrix, as a basis (pixels, axes)."""
        matrix, rows = Matrix(training.inputs, training.machine), len(training.inputs)
        values, vectors, total = principal_axes(matrix, count, self.seed)
        eigen = Eigen(values / rows, matrix.widen(vectors), total / rows)
        return [Projection.along(matrix.mean.reshape(training.inputs.shape), eigen)]
