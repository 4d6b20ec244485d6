"""The default method, `robust`: ignore what varies within a subject or under simulated damage.

A template is described by its Gabor responses in five horizontal strips, each whitened separately.
Training sets rarely hold bags, coats or a second surface, so their effect is simulated and added
to the within-subject scatter. Strips are matched one by one, and those that match well count
for more, so that a spoiled strip cannot outweigh the others.
"""

import heapq
from dataclasses import replace
from math import ceil

import numpy as np
import xxhash

from gaitcli.compute.eigen import Eigen, singular_axes, whitening
from gaitcli.compute.machine import Machine
from gaitcli.compute.moments import Moments
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, slices, unit_rows
from gaitcli.core.errors import UsageError
from gaitcli.methods.base import Templates, Training
from gaitcli.methods.gallery import Distances, Enrolment, Gallery, Matcher, MatchJob, Probes
from gaitcli.methods.linear import AxisCount, Projection, Subspace, ridge, shrinkage_parameter
from gaitcli.methods.metrics import Cosine, Metric, MetricChoice, choose_metric
from gaitcli.templates import descriptor

# The functions of templates/damage.py. Each weighs as much as this many further templates of each
# subject, so it counts for less where the training set shows much real variation.
DAMAGE = {
    "bag": 4,
    "coat": 5,
    "holes": 2,
    "arm_swing": 2,
    "stride": 1,
    "lost_feet": 2,
    "tight_outline": 2,
}
COPIES = 96  # Damaged copies of each kind, whatever the size of the training set.
GAIN = 2.2  # The axes along which the training subjects differ are stretched by this factor.
MOST_GAINING = 100  # The most axes that are stretched.
_FAR_ABOVE_WHITE = 32  # A template with a larger value must be scaled to 0..255.

Changes = dict[int, Array]  # By a copy's random key: how each damage changed the descriptor.


class Robust(Subspace):
    """A whitened description of five horizontal strips, hardened against simulated damage."""

    shrinkage: float = shrinkage_parameter(0.05)

    classifier = "class-mean"
    metric = "cosine"
    wants_images = True
    needs_pictures = True
    stranger_margin = 0.12  # Measured on side views of CASIA-B's subjects 1 to 74.
    revisions = ("by_strip",)
    by_strip = True  # Older models match each template by one cosine over all its strips.

    def prepare(self, templates: Templates) -> Rows:
        """Rows (strips, values) that describe the unfiltered templates."""
        templates.require_pictures(self.name)
        if not templates.kind or len(templates.unfiltered.shape) != 2:
            raise UsageError("robust needs templates that are pictures; try `method='lda'`")
        if templates.unfiltered.take(slice(1)).load(Machine()).max(initial=0) > _FAR_ABOVE_WHITE:
            raise UsageError("robust needs templates that are scaled to 0..1; divide them by 255")
        return templates.unfiltered.then(descriptor.describe, descriptor.SHAPE)

    def for_refits(self, pool: Training) -> Training:
        """`pool`, with its damaged copies as the shortcut. A refit draws nearly the same ones."""
        return replace(pool, shortcut=_changes(pool, self.seed))

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """A projection for each strip, from the head down, with a basis (values, axes)."""
        machine, counts = training.machine, np.bincount(training.subjects)
        columns = training.inputs.reshaped((*training.inputs.shape, 1))
        moments = Moments.of(columns, training.subjects, machine, keep_sums=True, double=False)
        assert moments.subject_sums is not None
        mean, within = moments.mean[..., 0], moments.within_scatter()
        means = moments.subject_sums  # Turned, in place, into each subject's centred mean.
        means /= counts.reshape(-1, 1, 1, 1)
        means -= moments.sum / moments.count

        weights = np.array(list(DAMAGE.values())) * len(counts)
        changes = np.array(list(_changes(training, self.seed).values()))
        changes *= np.sqrt(weights / COPIES).astype(np.float32)[:, None, None]

        def strip(number: int) -> Projection:
            simulated = np.ascontiguousarray(changes[:, :, number]).reshape(-1, mean.shape[1])
            scatter = within[number] + simulated.T @ simulated
            eigen = _whitened_axes(means[:, number, :, 0], scatter, self.shrinkage, count)
            return Projection.along(mean[number], eigen)

        return list(machine.threads(strip, range(len(mean))))

    def project(self, block: Array) -> Array:
        """From (n, strips, values) to (n, strips · axes), with each strip at unit length.

        Strips of one axis keep their values, since only a sign would be left of them.
        """
        strips = zip(self.projections_, block.swapaxes(0, 1))
        features = [projection.project(strip) for projection, strip in strips]
        lengths = {projection.axes for projection in self.projections_}
        if max(lengths) > 1:
            features = list(map(unit_rows, features))
        if self.by_strip and len(lengths) > 1:
            # Matching finds the strips again by cutting a feature into equal pieces.
            features = [np.pad(f, ((0, 0), (0, max(lengths) - f.shape[1]))) for f in features]
        return np.hstack(features)

    def metric_for(self, asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
        """A cosine is taken over one strip."""
        strip = (shape[0] // descriptor.STRIPS,)
        return choose_metric(asked, default, strip if self.by_strip else shape)

    def gallery(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> Matcher:
        """Cosines are taken strip by strip; any other metric sees the features whole."""
        if self.by_strip and isinstance(job.metric, Cosine):
            return _MeanProbeGallery(features, enrolment, replace(job, metric=_StripCosines()))
        return super().gallery(features, enrolment, job)

    def axis_pictures(self, count: int) -> tuple[list[Array], str]:
        """The weight of each cell of the grid, enlarged to about the shape of a template."""
        rows, columns = descriptor.GRID
        pictures = []
        for axis in range(min(count, *(strip.axes for strip in self.projections_))):
            weights = unit_rows(np.array([strip.basis[:, axis] for strip in self.projections_]))
            cells = np.linalg.norm(weights.reshape(rows, -1, columns), axis=1)
            pictures.append(cells.repeat(3, 0).repeat(7, 1))
        return pictures, "where on the body each strip's first axes have their weight"


class _StripCosines(Metric):
    """1 minus the root mean square of the strips' cosines. Squares and root keep their signs."""

    def between(self, probes: Array, enrolled: Array) -> Array:
        total = np.zeros((len(probes), len(enrolled)))
        strips = (np.hsplit(rows, descriptor.STRIPS) for rows in (probes, enrolled))
        for probe_strip, enrolled_strip in zip(*strips):
            cosines = 1 - Cosine().between(probe_strip, enrolled_strip)
            total += cosines * np.abs(cosines)
        # The root changes no order, but spreads out distances that would crowd just below 1.
        return np.asarray(1 - np.sign(total) * np.sqrt(np.abs(total) / descriptor.STRIPS))

    def exactly(self, probes: Array, enrolled: Array) -> Array:
        return self.between(probes, enrolled).round(13)


class _MeanProbeGallery(Gallery):
    """Matches a probe's mean feature, in which the legs vary less than in a single cycle."""

    def distances(self, block: Array, probes: Probes) -> Distances:
        return super().distances(*probes.averaged(block))


def _changes(training: Training, seed: int) -> Changes:
    """For a seeded sample of the training rows, changes of shape (kinds, strips, values).

    A hash of a row's name decides whether it is drawn and how it is damaged. So the order of the
    rows does not matter, and holding a row out replaces only the copies of that row.
    """
    names, known = training.catalog.row_names[training.positions], dict(training.shortcut or {})
    rounds = ceil(COPIES / len(names))
    keys = (
        (turn, xxhash.xxh3_64_intdigest(f"{seed} {turn} {name}".encode()), row)
        for turn in range(rounds)
        for row, name in enumerate(names)
    )
    drawn = {key: row for _, key, row in heapq.nsmallest(COPIES, keys)}
    missing = [key for key in drawn if key not in known]
    rows = np.array([drawn[key] for key in missing])
    batches = ((rows[span], missing[span]) for span in slices(len(missing), 16))
    for changes in training.templates.unfiltered.map(_damaged, training.machine, batches):
        known |= changes
    return {key: known[key] for key in drawn}


def _damaged(templates: Array, keys: list[int]) -> Changes:
    """The changes of `templates` (n, height, width), each damaged with its key as the seed."""
    from gaitcli.templates import damage  # It imports OpenCV.

    copies = []
    for template, key in zip(descriptor.standardised(templates), keys):
        draw = np.random.default_rng(key).uniform
        copies += [template, *(getattr(damage, kind)(template, draw) for kind in DAMAGE)]
    described = descriptor.describe(np.array(copies)).reshape(len(keys), -1, *descriptor.SHAPE)
    return dict(zip(keys, described[:, 1:] - described[:, :1]))


def _whitened_axes(means: Array, scatter: Array, shrinkage: float, count: AxisCount) -> Eigen:
    """Whitens `scatter`, then rotates the axes so that differences between `means` come first."""
    size = len(scatter)
    white = whitening(scatter, ridge(shrinkage, size, scatter.trace())).T
    spread = means @ white
    reduced = np.linalg.qr(spread, "r") if len(spread) > size else spread
    roots, rotation = singular_axes(np.asarray(reduced))
    # Roots are in deviations within a subject, so that real differences are far above this.
    rank = min(int((roots > 1e-4 * max(roots[0], 10)).sum()), len(spread) - 1)
    rotation[: min(rank, MOST_GAINING)] *= GAIN
    values = roots[:rank] ** 2
    if rank and None in count.choices:  # The default keeps the axes beyond the rank too.
        values = np.pad(values, (0, size - rank))
    kept = rotation[: min(count(values, values.sum()), len(values))]
    basis = white.astype(np.float32) @ kept.T.astype(np.float32)
    return Eigen(values, basis, float(values.sum()))
