"""The method `crossview`, which matches walks that were filmed from different directions.

Templates are cut into horizontal bands, and two bands make a strip. For each pair of views and each
strip it learns discriminant axes, mostly from the training rows at those and similar views. A
walk's view is estimated from its template; the names and angles of views play no part.

A feature has shape (views, strips, axes + 2). Entry [u, s] is for meeting a walk at view u: strip s
as a unit vector, then the walk's crowding (how much it resembles a cohort of training walks at u),
then 1 if u is the walk's estimated view. docs/methods.md gives the equations.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np

from gaitcli.compute.eigen import descending, leading_span, whitening
from gaitcli.compute.machine import Machine
from gaitcli.compute.moments import Moments
from gaitcli.compute.rows import RowFile, Rows
from gaitcli.core.arrays import Array, encode, flat, group_sums, unit_rows
from gaitcli.core.duplicates import CAMERA_LABELS
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.parsers import whole
from gaitcli.methods.base import BlockMethod, Templates, Training, parameter
from gaitcli.methods.gallery import Enrolment, Gallery, Matcher, MatchJob
from gaitcli.methods.linear import beyond_rank, ridge, shrinkage_parameter, solving
from gaitcli.methods.metrics import Cosine, Euclidean, Metric, MetricChoice, choose_metric
from gaitcli.templates import descriptor

CROWDING, IS_OWN_VIEW = -2, -1  # Indices along a feature's last axis.

MOST_VIEWS = 16  # The model grows with the square of their number.
_DECAY = 0.3  # A view's weight is multiplied by this for every two views that are more similar.
_LEAST_WEIGHT = 0.03  # So that every view counts a little.
_VIEW_SHRINKAGE = 0.05  # For estimating views.

_DEFAULT_AXES = 72  # In each strip.
_BAND_AXES = 250  # Principal axes kept of each band, which is one row of the descriptor's grid.
_BANDS_PER_STRIP = 2
_SAMPLE_ROWS = 2500  # Enough for those axes, and for telling which views look alike.
_NOISE = 1e-5  # Eigenvalues below this share of the largest are float32's rounding.
_STRETCH = 0.12  # An axis is scaled by this power of its eigenvalue.

_SHARPNESS = 1.5  # How much more the strips that match well count.
_LEGS, _LEG_WEIGHT = 0.7, 1.6  # The strips below this height are seldom covered, and count more.
_COHORT_ROWS = 200  # Training rows kept of each view.
_CROWD_SHARE = 0.04  # Crowding is the mean similarity to this share of the cohort, the nearest.
_CROWDING_WEIGHT = 0.5  # Its weight in the distance.


class CrossView(BlockMethod):
    """Learns from people who were filmed at several views how to match others across them.

    It estimates each walk's view, and compares two walks in the subspaces of their two views. Its
    features are made for its own matching; see `ViewPairs`.
    """

    components: int | None = parameter(None, "Axes to keep in each strip.", whole())
    shrinkage: float = shrinkage_parameter(0.02)

    classifier = "mean"
    metric = "cosine"
    can_feed = False
    template_settings: ClassVar = {"kind": "motion"}

    def prepare(self, templates: Templates) -> Rows:
        """Rows (bands, values). Motion templates have that form, and pictures are described."""
        rows = templates.unfiltered
        if rows.shape == descriptor.MOTION_SHAPE:
            return rows
        if not templates.kind or len(rows.shape) != 2:
            return rows.reshaped((1, rows.width))
        templates.require_pictures(self.name)
        described = rows.then(descriptor.describe, descriptor.SHAPE)
        return described.reshaped((descriptor.GRID[0], described.width // descriptor.GRID[0]))

    def learn(self, training: Training) -> None:
        """Reads a sample of the rows, then all of them once. Its time is linear in their number."""
        with solving(self, training):
            views = self._learn_bands(training)
            strips = self._strips_on_disk(training)
            self._learn_pairs(training, strips, views)
        self._learn_cohort(training, strips, views)

    def _learn_bands(self, training: Training) -> Array:
        """Finds each band's principal axes within a view, and returns each row's view (n,)."""
        machine, inputs = training.machine, training.inputs
        views = _labelled_views(training)
        drawn = _drawn(np.arange(len(inputs)), _SAMPLE_ROWS, self.seed)
        # Every view needs a row in the sample.
        drawn = np.union1d(drawn, np.unique(views, return_index=True)[1])
        needed = 4 * len(drawn) * inputs.width + 40 * inputs.shape[1] ** 2
        machine.memory.require(needed, f"crossview on {training}")
        sample = inputs.take(drawn).load(machine)

        def view_means() -> Array:
            counts = np.bincount(views[drawn]).astype(np.float32)
            return group_sums(sample, views[drawn])[1] / counts[:, None, None]

        means = view_means()
        if len(means) > MOST_VIEWS:
            views = merged_views(views, means)
            means = view_means()

        def principal_axes(band: int) -> Array:
            centred = sample[:, band] - means[views[drawn], band]
            return leading_span(centred.T @ centred, _BAND_AXES, self.seed)

        if np.ptp(sample, axis=0).max() <= 1e-5 * np.abs(sample[0]).max():
            raise GaitError("crossview: the training templates are all alike")
        self.band_axes_ = np.array(list(machine.threads(principal_axes, range(inputs.shape[0]))))
        self.origin_ = means.mean(0)
        self.view_weights_ = neighbour_weights(means)
        return views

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

    def _learn_pairs(self, training: Training, strips: list[Rows], views: Array) -> None:
        """Learns the axes (pairs, strips, values, axes), and how to estimate a row's view."""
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
        means, classifiers, rank = [], [], 0
        for strip, rows in enumerate(machine.console.progress(strips, len(strips), "strips")):
            sums = StripSums.of(rows, views, outfits, training.subjects[firsts], machine)

            def pair_axes(pair: tuple[int, int], sums: StripSums = sums) -> Array:
                return sums.axes(weights[list(pair)].max(0), self.shrinkage, most)

            for index, basis in enumerate(machine.threads(pair_axes, pairs)):
                axes[index, strip, :, : basis.shape[1]] = basis
                rank = max(rank, basis.shape[1])
            means.append(sums.means)
            scatter = sums.scatters.sum(0, dtype=float) / len(rows)
            classifiers.append(view_classifier(sums.means, scatter))
        if rank < (self.components or 1):
            raise beyond_rank(self, self.components or 1, rank, training)
        self.pair_axes_, self.view_means_ = np.ascontiguousarray(axes[..., :rank]), np.array(means)
        view_axes, view_offsets = zip(*classifiers)
        self.view_axes_ = np.array(view_axes, np.float32)
        self.view_offsets_ = np.sum(view_offsets, axis=0, dtype=np.float32)

    def _learn_cohort(self, training: Training, strips: list[Rows], views: Array) -> None:
        """Keeps some training rows of each view: (view, partner view, rows, strips, axes)."""
        count, machine = len(self.view_weights_), training.machine
        size = min(_COHORT_ROWS, np.bincount(views).max())
        shape = (count, count, size, len(strips), self.pair_axes_.shape[3])
        self.cohort_ = np.zeros(shape, np.float32)
        for view in range(count):
            # A view with fewer rows repeats them, which leaves the mean of the nearest as it is.
            drawn = np.resize(_drawn(np.flatnonzero(views == view), size, self.seed), size)
            reduced = np.array([rows.take(drawn).load(machine) for rows in strips])
            for partner in range(count):
                self.cohort_[view, partner] = self._in_pair_space(reduced, view, partner)

    def _in_pair_space(self, reduced: Array, view: int, partner: int) -> Array:
        """From rows (strips, n, values) at `view` to unit vectors (n, strips, axes)."""
        first, second = sorted((view, partner))
        # The index of the pair in `combinations_with_replacement`.
        pair = first * len(self.view_weights_) - first * (first + 1) // 2 + second
        axes = self.pair_axes_[pair]
        projected = reduced @ axes - self.view_means_[:, view, None] @ axes
        return unit_rows(projected.swapaxes(0, 1))

    def project(self, block: Array) -> Array:
        """From (n, bands, values) to (n, views, strips, axes + 2). No row depends on another."""
        reduced, count = self._in_strips(block).swapaxes(0, 1), len(self.view_weights_)
        estimated = ((reduced @ self.view_axes_).sum(0) + self.view_offsets_).argmax(1)
        features = np.zeros((len(block), count, len(reduced), self.pair_axes_.shape[3] + 2), "f4")
        features[np.arange(len(block)), estimated, :, IS_OWN_VIEW] = 1
        nearest = max(1, round(_CROWD_SHARE * self.cohort_.shape[2]))
        for view in np.unique(estimated).tolist():
            rows = np.flatnonzero(estimated == view)
            at_view = reduced[:, rows]
            for partner in range(count):
                vectors = self._in_pair_space(at_view, view, partner)
                # The cohort that was filmed at the partner's view, as it would meet this walk.
                alike = similarity(vectors, self.cohort_[partner, view])
                crowding = np.sort(alike, axis=1)[:, -nearest:].mean(1)
                features[rows, partner, :, :CROWDING] = vectors
                features[rows, partner, :, CROWDING] = crowding[:, None]
        return features

    def metric_for(self, asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
        """A cosine is taken over one strip's axes, and no other metric can replace it."""
        return choose_metric(asked or default, default, (shape[-1] + CROWDING,))

    def gallery(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> Matcher:
        """Walks at different views lie in different subspaces, so they have no common mean."""
        if not isinstance(job.metric, Cosine) or job.classifier == "class-mean":
            raise UsageError(
                "crossview is matched by cosine, with the `classifier` mean or nearest"
            )
        return Gallery(features, enrolment, replace(job, metric=ViewPairs()))


class ViewPairs(Metric):
    """1 minus the similarity, plus a handicap for an enrolled walk that resembles many people."""

    def between(self, probes: Array, enrolled: Array) -> Array:
        """From features (p, views, strips, axes + 2) and (g, ...) to distances (p, g)."""
        probe_views, views = (rows[:, :, 0, IS_OWN_VIEW].argmax(1) for rows in (probes, enrolled))
        distances = np.empty((len(probes), len(enrolled)))
        for probe_view in np.unique(probe_views):
            for view in np.unique(views):
                down, across = probe_views == probe_view, views == view
                probe_side, enrolled_side = probes[down, view], enrolled[across, probe_view]
                alike = similarity(probe_side[..., :CROWDING], enrolled_side[..., :CROWDING])
                handicap = _CROWDING_WEIGHT * enrolled_side[:, 0, CROWDING]
                distances[np.ix_(down, across)] = 1 - alike + handicap
        return distances.clip(0)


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


@dataclass(frozen=True)
class StripSums:
    """Sums over the training rows of one strip in each view, centred on that view's mean.

    An outfit is one subject in one condition.
    """

    means: Array  # (views, values)
    scatters: Array  # (views, values, values)
    sums: Array  # (views, outfits, values)
    counts: Array  # (views, outfits)
    subjects: Array  # (outfits,)

    @staticmethod
    def of(
        rows: Rows, views: Array, outfits: Array, subjects: Array, machine: Machine
    ) -> "StripSums":
        """In one pass over `rows` (values,), whose `views` and `outfits` (n,) count from 0."""
        view_count, width = views.max() + 1, rows.width
        means = np.zeros((view_count, width), np.float32)
        scatters = np.zeros((view_count, width, width), np.float32)
        sums = np.zeros((view_count, len(subjects), width), np.float32)
        counts = np.zeros((view_count, len(subjects)), np.float32)
        for view in range(view_count):
            present, codes = np.unique(outfits[views == view], return_inverse=True)
            columns = rows.take(views == view).reshaped((width, 1))
            moments = Moments.of(columns, codes, machine, keep_sums=True, double=False)
            assert moments.subject_sums is not None
            counts[view, present] = sizes = np.bincount(codes)
            means[view], scatters[view] = moments.mean[:, 0], moments.total_scatter()
            offset = moments.sum[:, 0] / moments.count
            sums[view, present] = moments.subject_sums[..., 0] - sizes[:, None] * offset
        return StripSums(means, scatters, sums, counts, subjects)

    def axes(self, weights: Array, shrinkage: float, most: int) -> Array:
        """Up to `most` axes (values, axes), with each view's rows counting `weights` (views,)."""
        counts = weights @ self.counts
        sums = np.tensordot(weights, self.sums, 1)
        subject_counts = np.bincount(self.subjects, counts).astype(np.float32)
        means = group_sums(sums, self.subjects)[1] / subject_counts[:, None]
        total = np.tensordot(weights, self.scatters, 1)
        spread = means * np.sqrt(subject_counts)[:, None]
        within = total - spread.T @ spread
        white = whitening(within, ridge(shrinkage, len(within), within.trace(), total.trace())).T

        # Few subjects give few axes. The differences between a subject's outfits add more.
        outfits = sums / counts[:, None] - means[self.subjects]
        outfits *= np.sqrt(len(means) * counts / counts.sum())[:, None]
        between = np.vstack([means, outfits]) @ white
        is_wide = len(between) < len(white)
        square = between @ between.T if is_wide else between.T @ between
        values, vectors = descending(square, _NOISE)
        values, vectors = values[:most], vectors[:, :most]
        if is_wide:
            vectors = between.T @ (vectors / np.sqrt(values))
        return white @ (vectors * (values / values[:1]) ** _STRETCH)


def merged_views(views: Array, means: Array) -> Array:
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
    white = whitening(scatter, ridge(_VIEW_SHRINKAGE, len(scatter), scatter.trace()))
    whitened = white @ means.T
    return white.T @ whitened, -0.5 * (whitened**2).sum(0)


def _labelled_views(training: Training) -> Array:
    """Each row's view (n,), counted from 0. Without a label for the camera there is one view."""
    for name in CAMERA_LABELS:
        if (labels := training.label(name)).any():
            return encode(labels)[1]
    return np.zeros(len(training.inputs), int)


def _drawn(indices: Array, most: int, seed: int) -> Array:
    """A random sample of up to `most` of `indices`, ascending."""
    return np.sort(np.random.default_rng(seed).permutation(indices)[:most])
