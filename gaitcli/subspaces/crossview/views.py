"""What the training set says about its views. A view's name or angle plays no part."""

import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.linalg.eigen import whitening
from gaitcli.matching.metrics import Euclidean

MOST_VIEWS = 16  # The model grows with the square of their number.
_DECAY = 0.3  # Of a view's weight, for each two views that are nearer.
_LEAST_WEIGHT = 0.03
_SHRINKAGE = 0.05


def merged(views: Array, means: Array) -> Array:
    """Each row's view (n,), counted from 0, after joining views until `MOST_VIEWS` are left.

    `means` (views, ...) are the views' mean rows. The commonest view is kept, then always the one
    least like those kept so far. Every other view joins the nearest of these.
    """
    distances = [Euclidean().between(means[[np.bincount(views).argmax()]], means)[0]]
    while len(distances) < MOST_VIEWS:
        farthest = np.min(distances, axis=0).argmax()
        distances.append(Euclidean().between(means[[farthest]], means)[0])
    return np.unique(np.argmin(distances, axis=0)[views], return_inverse=True)[1]


def neighbour_weights(means: Array) -> Array:
    """(views, views): how much the rows of each view (across) count for each view (down).

    A view counts fully for itself. The two whose `means` (views, ...) are nearest count 0.3, the
    next two 0.09, and so on.
    """
    distances = Euclidean().between(flat(means), flat(means))
    np.fill_diagonal(distances, -1)
    nearer = distances.argsort(1).argsort(1)
    return np.maximum(_DECAY ** ((nearer + 1) // 2), _LEAST_WEIGHT).astype(np.float32)


def view_classifier(means: Array, scatter: Array) -> tuple[Array, Array]:
    """Linear discriminants for one strip: axes (values, views) and offsets (views,).

    `means` is (views, values), and `scatter` (values, values) is the covariance within a view. The
    view with the highest x·axis + offset, summed over the strips, is the likeliest.
    """
    ridge = _SHRINKAGE * scatter.trace() / len(scatter) + 1e-12
    white = whitening(scatter + ridge * np.eye(len(scatter)))
    whitened = white @ means.T
    return white.T @ whitened, -0.5 * (whitened**2).sum(0)
