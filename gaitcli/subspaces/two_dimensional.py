"""What the methods on templates as matrices share."""

from dataclasses import replace
from functools import partial

import numpy as np

from gaitcli.linalg.moments import Moments
from gaitcli.runtime.rows import Rows
from gaitcli.subspaces.subspace import Subspace
from gaitcli.subspaces.training import Training


def transposed(rows: Rows) -> Rows:
    """From rows (height, width) to rows (width, height)."""
    return rows.then(partial(np.transpose, axes=(0, 2, 1)), rows.shape[::-1])


class TwoDimensional(Subspace):
    """A method that needs only the moments, so a refit corrects them instead of starting over."""

    wants_images = True

    def oriented(self, inputs: Rows) -> Rows:
        """The matrices I whose I Iᵀ it sums."""
        return inputs

    def for_refits(self, pool: Training) -> Training:
        """With the moments of the whole pool."""
        return replace(pool, shortcut=(pool, self.moments(pool)))

    def moments(self, training: Training) -> Moments:
        """Of the training set: summed anew, or the pool's less the rows that are held out."""
        if training.shortcut is None:
            return Moments.of(self.oriented(training.inputs), training.subjects, training.machine)
        pool, moments = training.shortcut
        stays = np.isin(pool.positions, training.positions)
        for subject in np.unique(pool.subjects[~stays]):
            own = pool.subjects == subject
            block = self.oriented(pool.inputs).take(own).load(training.machine)
            moments = moments.without(block[~stays[own]], block[stays[own]])
        return moments
