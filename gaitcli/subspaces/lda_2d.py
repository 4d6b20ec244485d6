"""Two-dimensional LDA: discriminant axes of the templates' columns of pixels."""

from gaitcli.linalg.eigen import Eigen, SingularError, discriminant_axes
from gaitcli.subspaces.base import Part, Request, Training
from gaitcli.subspaces.moments import MomentMethod, Moments


def discriminate(moments: Moments, training: Training, request: Request) -> Eigen:
    between, within = moments.between_scatter(), moments.within_scatter()
    ridge = request.ridge(within.trace(), within.trace() + between.trace(), len(within))
    try:
        values, vectors, total = discriminant_axes(between, within, ridge, moments.noise)
    except SingularError as error:
        raise request.singular(error, training) from error
    # Unit variance within a subject, whatever the number of templates.
    return Eigen(values, vectors[:, : request.count(values, total)] * moments.count**0.5, total)


class Lda2d(MomentMethod):
    default_axes = 20

    def solve(self, moments: Moments, training: Training, request: Request) -> Part:
        return Part.of(moments.mean, discriminate(moments, training, request), "left")


METHOD = Lda2d()
