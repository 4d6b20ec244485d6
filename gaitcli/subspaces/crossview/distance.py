"""The distance between two walks, in the subspaces of their two views.

A feature has shape (views, strips, axes + 2). Entry [u, s] is for meeting a walk at view u: strip
s as a unit vector, then the walk's crowding there, then 1 if u is its own estimated view.
"""

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.matching.metrics import Metric

CROWDING, IS_OWN_VIEW = -2, -1
_SHARPNESS = 1.5
_LEGS, _LEG_WEIGHT = 0.7, 1.6  # The strips below this height are seldom covered, and count more.
_CROWDING_WEIGHT = 0.5


def similarity(first: Array, second: Array) -> Array:
    """From unit vectors (p, strips, axes) and (g, strips, axes) to similarities (p, g) in 0..1.

    Strips that match well count for more, so that a coat or a bag cannot outweigh them.
    """
    strips = first.shape[1]
    weights = np.where(np.arange(strips) >= _LEGS * strips, _LEG_WEIGHT, 1)
    total = np.zeros((len(first), len(second)), first.dtype)
    for strip, weight in enumerate(weights / weights.sum()):
        # weight · exp(sharpness · (cosine − 1)), with the scaling done on the smaller arrays.
        terms = (_SHARPNESS * first[:, strip]) @ second[:, strip].T
        terms += float(np.log(weight) - _SHARPNESS)
        total += np.exp(terms, out=terms)
    return total


class ViewPairs(Metric):
    """1 less the similarity, plus a handicap for an enrolled walk that is like many people's."""

    def between(self, probes: Array, enrolled: Array) -> Array:
        """Each pair of estimated views is matched in turn."""
        probe_views, views = (rows[:, :, 0, IS_OWN_VIEW].argmax(1) for rows in (probes, enrolled))
        distances = np.empty((len(probes), len(enrolled)))
        for probe_view in np.unique(probe_views):
            for view in np.unique(views):
                down, across = probe_views == probe_view, views == view
                mine, theirs = probes[down, view], enrolled[across, probe_view]
                alike = similarity(mine[..., :CROWDING], theirs[..., :CROWDING])
                handicap = _CROWDING_WEIGHT * theirs[:, 0, CROWDING]
                distances[np.ix_(down, across)] = 1 - alike + handicap
        return distances.clip(0)
