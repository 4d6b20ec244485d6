"""The discriminant axes of one strip, for any weighting of the views."""

from dataclasses import dataclass

import numpy as np

from gaitcli.core.arrays import Array, group_sums
from gaitcli.linalg.eigen import SingularError, descending, whitening
from gaitcli.linalg.moments import Moments
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows
from gaitcli.subspaces.subspace import ridge

_NOISE = 1e-5  # Eigenvalues below this share of the largest are float32's rounding.
_STRETCH = 0.12  # An axis is scaled by this power of its eigenvalue.


@dataclass(frozen=True)
class StripSums:
    """What the training rows of one strip add up to in each view, less that view's mean.

    An outfit is one subject in one condition.
    """

    means: Array  # (views, values)
    scatters: Array  # (views, values, values)
    sums: Array  # (views, outfits, values)
    counts: Array  # (views, outfits)
    owners: Array  # (outfits,): the subject of each.

    @staticmethod
    def of(
        rows: Rows, views: Array, outfits: Array, owners: Array, machine: Machine
    ) -> "StripSums":
        """In one pass over `rows` (values,), whose `views` and `outfits` (n,) count from 0."""
        view_count, width = views.max() + 1, rows.width
        means = np.zeros((view_count, width), np.float32)
        scatters = np.zeros((view_count, width, width), np.float32)
        sums = np.zeros((view_count, len(owners), width), np.float32)
        counts = np.zeros((view_count, len(owners)), np.float32)
        for view in range(view_count):
            present, codes = np.unique(outfits[views == view], return_inverse=True)
            columns = rows.take(views == view).reshaped((width, 1))
            moments = Moments.of(columns, codes, machine, keep_sums=True, double=False)
            assert moments.subject_sums is not None
            own = counts[view, present] = np.bincount(codes)
            means[view], scatters[view] = moments.mean[:, 0], moments.total_scatter()
            offset = moments.sum[:, 0] / moments.count
            sums[view, present] = moments.subject_sums[..., 0] - own[:, None] * offset
        return StripSums(means, scatters, sums, counts, owners)

    def axes(self, weights: Array, shrinkage: float, most: int) -> Array:
        """Up to `most` axes (values, axes), with each view's rows counting `weights` (views,)."""
        counts = weights @ self.counts
        sums = np.tensordot(weights, self.sums, 1)
        subject_counts = np.bincount(self.owners, counts).astype(np.float32)
        means = group_sums(sums, self.owners)[1] / subject_counts[:, None]
        total = np.tensordot(weights, self.scatters, 1)
        spread = means * np.sqrt(subject_counts)[:, None]
        within = total - spread.T @ spread
        added = ridge(shrinkage, within.trace(), total.trace(), len(within))
        within[np.diag_indices_from(within)] += added + 1e-12
        try:
            white = whitening(within).T
        except np.linalg.LinAlgError as error:
            rank = int(np.linalg.matrix_rank(within, rtol=_NOISE))
            raise SingularError(rank, len(within)) from error

        # Few subjects give few axes. How their outfits differ gives more, of the body's shape too.
        outfits = sums / counts[:, None] - means[self.owners]
        outfits *= np.sqrt(len(means) * counts / counts.sum())[:, None]
        between = np.vstack([means, outfits]) @ white
        is_wide = len(between) < len(white)
        values, vectors = descending(
            between @ between.T if is_wide else between.T @ between, _NOISE
        )
        values, vectors = values[:most], vectors[:, :most]
        if is_wide:
            vectors = between.T @ (vectors / np.sqrt(values))
        return white @ (vectors * (values / values[:1]) ** _STRETCH)
