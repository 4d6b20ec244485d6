"""Two-dimensional PCA."""

from gaitcli.linalg.eigen import Eigen, descending
from gaitcli.runtime.rows import Rows
from gaitcli.subspaces.subspace import AxisCount, Projection
from gaitcli.subspaces.training import Training
from gaitcli.subspaces.two_dimensional import TwoDimensional, transposed


class TwoDPCA(TwoDimensional):
    """The principal axes of the templates' rows of pixels. It keeps 10 by default."""

    default_axes = 10
    supervised = False

    def oriented(self, inputs: Rows) -> Rows:
        """Transposed, which sums Iᵀ I."""
        return transposed(inputs)

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """A basis W (width, axes), for features I W."""
        moments = self.moments(training)
        covariance = moments.total_scatter() / moments.count
        values, vectors = descending(covariance, moments.noise)
        total = float(covariance.trace())
        eigen = Eigen(values, vectors[:, : count(values, total)], total)
        return [Projection.along(moments.mean.T, eigen, "right")]
