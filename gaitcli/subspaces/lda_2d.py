"""Two-dimensional LDA."""

from gaitcli.linalg.eigen import Eigen, discriminant_axes
from gaitcli.linalg.moments import Moments
from gaitcli.subspaces.subspace import AxisCount, Projection, ridge, shrinkage_parameter
from gaitcli.subspaces.training import Training
from gaitcli.subspaces.two_dimensional import TwoDimensional


class TwoDLDA(TwoDimensional):
    """The discriminant axes of the templates' columns of pixels. It keeps 20 by default."""

    shrinkage: float = shrinkage_parameter(1e-4)

    default_axes = 20
    metric = "cosine"

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """A basis W (height, axes), for features Wᵀ I."""
        moments = self.moments(training)
        return [
            Projection.along(moments.mean, discriminate(moments, self.shrinkage, count), "left")
        ]


def discriminate(moments: Moments, shrinkage: float, count: AxisCount) -> Eigen:
    """The leading solutions of S_b φ = λ S_w φ, as vectors (height, axes)."""
    between, within = moments.between_scatter(), moments.within_scatter()
    added = ridge(shrinkage, within.trace(), within.trace() + between.trace(), len(within))
    values, vectors, total = discriminant_axes(between, within, added, moments.noise)
    # Unit variance within a subject, whatever the number of templates.
    return Eigen(values, vectors[:, : count(values, total)] * moments.count**0.5, total)
