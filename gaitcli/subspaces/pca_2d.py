"""Two-dimensional PCA: principal axes of the templates' rows of pixels."""

from gaitcli.linalg.eigen import Eigen, descending
from gaitcli.rows import Rows
from gaitcli.subspaces.base import Part, Request, Training
from gaitcli.subspaces.moments import MomentMethod, Moments, transposed


class Pca2d(MomentMethod):
    default_axes = 10
    supervised = False

    def oriented(self, inputs: Rows) -> Rows:
        return transposed(inputs)

    def solve(self, moments: Moments, training: Training, request: Request) -> Part:
        covariance = moments.total_scatter() / moments.count
        values, vectors = descending(covariance, moments.noise)
        total = float(covariance.trace())
        eigen = Eigen(values, vectors[:, : request.count(values, total)], total)
        return Part.of(moments.mean.T, eigen, "right")


METHOD = Pca2d()
