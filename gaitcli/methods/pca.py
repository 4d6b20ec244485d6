"""Principal component analysis, of flattened templates (`pca`) and of matrices (`2dpca`)."""

from gaitcli.compute.eigen import Eigen, descending, principal_axes
from gaitcli.compute.matrix import Matrix
from gaitcli.compute.rows import Rows
from gaitcli.methods.base import Training
from gaitcli.methods.linear import AxisCount, Flattened, Projection, TwoDimensional, transposed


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


class TwoDPCA(TwoDimensional):
    """The principal axes of the templates' rows of pixels. It keeps 10 by default."""

    default_axes = 10
    supervised = False

    def oriented(self, inputs: Rows) -> Rows:
        """The transposed templates, so that the scatter is a sum of Iᵀ I."""
        return transposed(inputs)

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """A basis W (width, axes), for features I W."""
        moments = self.moments(training)
        covariance = moments.total_scatter() / moments.count
        values, vectors = descending(covariance, moments.noise)
        total = float(covariance.trace())
        eigen = Eigen(values, vectors[:, : count(values, total)], total)
        return [Projection.along(moments.mean.T, eigen, "right")]
