"""The cross-view method. docs/methods.md gives it step by step."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np

from gaitcli.core import values
from gaitcli.core.arrays import Array, encode, group_sums, unit_rows
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.walks import CAMERA_LABELS
from gaitcli.linalg.eigen import leading_span
from gaitcli.matching.gallery import Enrolment, Gallery, Matcher, MatchJob
from gaitcli.matching.metrics import Cosine, MetricChoice, choose_metric
from gaitcli.runtime.rows import Rows
from gaitcli.runtime.scratch import RowFile
from gaitcli.subspaces.crossview import distance, views
from gaitcli.subspaces.crossview.pairs import StripSums
from gaitcli.subspaces.method import BlockMethod, parameter
from gaitcli.subspaces.subspace import beyond_rank, shrinkage_parameter, solving
from gaitcli.subspaces.training import Templates, Training
from gaitcli.templates import descriptor

_DEFAULT_AXES = 72
_BAND_AXES = 250  # Principal axes kept of each band, which is one row of the grid.
_BANDS_PER_STRIP = 2
_SAMPLE_ROWS = 2500  # Enough for those axes, and for telling which views look alike.
_COHORT_ROWS = 200  # Of each view.
_CROWD_SHARE = 0.04  # Of the cohort: the nearest ones, whose similarity is a walk's crowding.


class CrossView(BlockMethod):
    """Learns from people who were filmed at several views how to match others across them.

    It estimates each walk's view, and compares two walks in the subspaces of their two views. Its
    features are made for its own matching; see `distance`.
    """

    components: int | None = parameter(None, "Axes to keep in each strip.", values.whole())
    shrinkage: float = shrinkage_parameter(0.02)

    classifier = "mean"
    metric = "cosine"
    template_settings: ClassVar = {"kind": "motion"}

    def prepare(self, templates: Templates) -> Rows:
        """Rows (bands, values). Motion templates have that form, and pictures are described."""
        rows = templates.unfiltered
        if rows.shape == descriptor.MOTION_SHAPE:
            return rows
        if not templates.kind or len(rows.shape) != 2:
            return rows.reshaped((1, rows.width))
        described = rows.then(descriptor.describe, descriptor.SHAPE)
        return described.reshaped((descriptor.GRID[0], described.width // descriptor.GRID[0]))

    def learn(self, training: Training) -> None:
        """Reads a sample of the rows, then all of them once. Its time is linear in their number."""
        with solving(self, training):
            own_views = self._learn_bands(training)
            strips = self._strips_on_disk(training)
            self._learn_pairs(training, strips, own_views)
        self._learn_cohort(training, strips, own_views)

    def _learn_bands(self, training: Training) -> Array:
        """Finds each band's principal axes within a view, and returns each row's view (n,)."""
        machine, inputs = training.machine, training.inputs
        labels = next((own for own in map(training.label, CAMERA_LABELS) if own.any()), None)
        own_views = np.zeros(len(inputs), int) if labels is None else encode(labels)[1]
        drawn = _drawn(np.arange(len(inputs)), _SAMPLE_ROWS, self.seed)
        # Every view needs a row in the sample.
        drawn = np.union1d(drawn, np.unique(own_views, return_index=True)[1])
        needed = 4 * len(drawn) * inputs.width + 40 * inputs.shape[1] ** 2
        machine.memory.require(needed, f"crossview on {training}")
        sample = inputs.take(drawn).load(machine)

        def view_means() -> Array:
            counts = np.bincount(own_views[drawn]).astype(np.float32)
            return group_sums(sample, own_views[drawn])[1] / counts[:, None, None]

        means = view_means()
        if len(means) > views.MOST_VIEWS:
            own_views = views.merged(own_views, means)
            means = view_means()

        def principal_axes(band: int) -> Array:
            centred = sample[:, band] - means[own_views[drawn], band]
            return leading_span(centred.T @ centred, _BAND_AXES, self.seed)

        if np.ptp(sample, axis=0).max() <= 1e-5 * np.abs(sample[0]).max():
            raise GaitError("crossview: the training templates are all alike")
        self.band_axes_ = np.array(list(machine.threads(principal_axes, range(inputs.shape[0]))))
        self.origin_ = means.mean(0)
        self.view_weights_ = views.neighbour_weights(means)
        return own_views

    def _in_strips(self, block: Array) -> Array:
        """From (n, bands, values) to (n, strips, values), on the bands' principal axes."""
        reduced = np.empty((len(block), *self.band_axes_.shape[::2]), np.float32)
        for band, axes in enumerate(self.band_axes_):
            reduced[:, band] = (block[:, band] - self.origin_[band]) @ axes
        return reduced.reshape(len(block), max(1, len(self.band_axes_) // _BANDS_PER_STRIP), -1)

    def _strips_on_disk(self, training: Training) -> list[Rows]:
        """The rows (values,) of each strip, so that one strip at a time can be read."""
        shape = self._in_strips(self.origin_[None]).shape[1:]
        files = [RowFile() for _ in range(shape[0])]
        inputs = training.inputs.then(self._in_strips, shape)
        for _, block in inputs.blocks(training.machine):
            for file, strip in zip(files, block.swapaxes(0, 1)):
                file.write(strip.tobytes())
        return [file.rows(shape[1:]) for file in files]

    def _learn_pairs(self, training: Training, strips: list[Rows], own_views: Array) -> None:
        machine, weights = training.machine, self.view_weights_
        conditions = encode(training.label("condition"))[1]
        _, firsts, outfits = np.unique(
            training.subjects * (conditions.max() + 1) + conditions,
            return_index=True,
            return_inverse=True,
        )
        pairs = list(combinations_with_replacement(range(len(weights)), 2))
        width, most = strips[0].width, min(self.components or _DEFAULT_AXES, len(firsts) - 1)
        per_axis = len(pairs) * width + len(weights) ** 2 * _COHORT_ROWS
        model_bytes = 4 * len(strips) * most * per_axis
        sums_bytes = 4 * (len(weights) + 8) * (len(firsts) + width) * width
        machine.memory.require(model_bytes + sums_bytes, f"crossview on {training}")

        axes = np.zeros((len(pairs), len(strips), width, most), np.float32)
        means, classifiers, found = [], [], 0
        for strip, rows in enumerate(machine.console.progress(strips, len(strips), "strips")):
            sums = StripSums.of(rows, own_views, outfits, training.subjects[firsts], machine)

            def pair_axes(pair: tuple[int, int], sums: StripSums = sums) -> Array:
                return sums.axes(weights[list(pair)].max(0), self.shrinkage, most)

            for place, own in enumerate(machine.threads(pair_axes, pairs)):
                axes[place, strip, :, : own.shape[1]] = own
                found = max(found, own.shape[1])
            means.append(sums.means)
            scatter = sums.scatters.sum(0, dtype=float) / len(rows)
            classifiers.append(views.view_classifier(sums.means, scatter))
        if found < (self.components or 1):
            raise beyond_rank(self, self.components or 1, found, training)
        self.pair_axes_, self.view_means_ = np.ascontiguousarray(axes[..., :found]), np.array(means)
        self.view_axes_ = np.array([own for own, _ in classifiers], np.float32)
        self.view_offsets_ = np.sum([own for _, own in classifiers], axis=0, dtype=np.float32)

    def _learn_cohort(self, training: Training, strips: list[Rows], own_views: Array) -> None:
        """Keeps some training rows of each view: (view, partner view, rows, strips, axes)."""
        count, machine = len(self.view_weights_), training.machine
        size = min(_COHORT_ROWS, np.bincount(own_views).max())
        shape = (count, count, size, len(strips), self.pair_axes_.shape[3])
        self.cohort_ = np.zeros(shape, np.float32)
        for view in range(count):
            # A view with fewer rows repeats them, which leaves the mean of the nearest as it is.
            drawn = np.resize(_drawn(np.flatnonzero(own_views == view), size, self.seed), size)
            reduced = np.array([rows.take(drawn).load(machine) for rows in strips])
            for partner in range(count):
                self.cohort_[view, partner] = self._facing(reduced, view, partner)

    def _facing(self, reduced: Array, view: int, partner: int) -> Array:
        """From rows (strips, n, values) at `view` to unit vectors (n, strips, axes)."""
        first, second = sorted((view, partner))
        # The place of the pair among all, in the order in which they were fitted.
        pair = first * len(self.view_weights_) - first * (first + 1) // 2 + second
        axes = self.pair_axes_[pair]
        projected = reduced @ axes - self.view_means_[:, view, None] @ axes
        return unit_rows(projected.swapaxes(0, 1))

    def project(self, block: Array) -> Array:
        """From (n, bands, values) to (n, views, strips, axes + 2). No row depends on another."""
        reduced, count = self._in_strips(block).swapaxes(0, 1), len(self.view_weights_)
        estimated = ((reduced @ self.view_axes_).sum(0) + self.view_offsets_).argmax(1)
        features = np.zeros((len(block), count, len(reduced), self.pair_axes_.shape[3] + 2), "f4")
        features[np.arange(len(block)), estimated, :, distance.IS_OWN_VIEW] = 1
        nearest = max(1, round(_CROWD_SHARE * self.cohort_.shape[2]))
        for view in np.unique(estimated).tolist():
            rows = np.flatnonzero(estimated == view)
            own = reduced[:, rows]
            for partner in range(count):
                vectors = self._facing(own, view, partner)
                alike = distance.similarity(vectors, self.cohort_[partner, view])
                crowding = np.sort(alike, axis=1)[:, -nearest:].mean(1)
                features[rows, partner, :, : distance.CROWDING] = vectors
                features[rows, partner, :, distance.CROWDING] = crowding[:, None]
        return features

    def metric_for(self, asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
        """A cosine is taken over one strip's axes, and no other metric can replace it."""
        return choose_metric(asked or default, default, (shape[-1] + distance.CROWDING,))

    def gallery(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> Matcher:
        """Walks at different views lie in different subspaces, so they have no common mean."""
        if not isinstance(job.metric, Cosine) or job.classifier == "class-mean":
            raise UsageError(
                "crossview is matched by cosine, with the `classifier` mean or nearest"
            )
        return Gallery(features, enrolment, replace(job, metric=distance.ViewPairs()))


def _drawn(places: Array, most: int, seed: int) -> Array:
    """Up to `most` of `places`, ascending."""
    return np.sort(np.random.default_rng(seed).permutation(places)[:most])
