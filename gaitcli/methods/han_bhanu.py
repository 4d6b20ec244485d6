"""Han and Bhanu (2006): one LDA for real templates, and one for copies that are cut at the feet.

The cut copies imitate shoes and surfaces that hide the feet. The two distances are added.
"""

from functools import partial
from math import ceil

import numpy as np

from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, run_starts, slices
from gaitcli.methods.base import Templates, Training
from gaitcli.methods.gallery import Distances, Enrolment, Ensemble, Matcher, MatchJob, Probes
from gaitcli.methods.lda import LDA
from gaitcli.methods.linear import AxisCount, Projection
from gaitcli.methods.metrics import MetricChoice, choose_metric, distance_table
from gaitcli.templates.gabor import gabor as gabor_filter
from gaitcli.templates.gabor import gabor_shape

_STEPS_PER_HEIGHT = 64  # The paper cuts 2 of its 128 rows at a time.


class HanBhanu(LDA):
    """Two LDAs, fused. Features are (1 + cuts, axes): the real template's, then each cut copy's."""

    classifier = "class-mean"
    metric = "euclidean"
    wants_images = True
    needs_pictures = True
    can_feed = False
    revisions = ("whole_pixels",)
    whole_pixels = True  # Older models scale bilinearly, and cut two rows at a time at any height.

    def probe_cuts(self, height: int) -> range:
        """How many rows each copy of a probe loses, from none to 1/8 of the height."""
        step = ceil(height / _STEPS_PER_HEIGHT) if self.whole_pixels else 2
        return range(0, height // 8 + 1, step)

    def prepare(self, templates: Templates) -> Rows:
        """Rows (cuts, height, width): each template, and its copies cut at the feet."""
        templates.require_pictures(self.name)
        shape = super().prepare(templates).shape
        cuts = self.probe_cuts(templates.unfiltered.shape[0])
        copies = partial(_copies, cuts, self.whole_pixels, templates.gabor)
        return templates.unfiltered.then(copies, (len(cuts), *shape))

    def for_refits(self, pool: Training) -> Training:
        """No shortcut, since the cuts are made in the pictures themselves."""
        return pool

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """The projection for real templates, and the one for cut copies of each sequence's mean."""
        machine, real = training.machine, training.templates.unfiltered
        starts = run_starts(training.sequences)
        means = real.means(np.diff(starts, append=len(real)), machine)
        cut_rows = self.probe_cuts(means.shape[0])
        cuts = enrolled_cuts(len(cut_rows))

        def read(positions: Array) -> Array:
            templates = means.take(positions // cuts).load(machine.alone())
            pairs = zip(templates, positions % cuts)
            return np.array([cut_at_feet(t, cut_rows[cut], self.whole_pixels) for t, cut in pairs])

        synthetic = Rows(read, np.arange(len(means) * cuts), means.shape)
        projections = []
        for rows, subjects in (
            (real, training.subjects),
            (synthetic, training.subjects[starts].repeat(cuts)),
        ):
            if training.templates.gabor:
                rows = rows.then(gabor_filter, gabor_shape(rows.shape))
            projections.append(self.discriminate(rows, subjects, count, machine))
        return projections

    def project(self, block: Array) -> Array:
        """From (n, cuts, height, width) to (n, 1 + cuts, axes)."""
        real, synthetic = self.projections_
        count, cuts = block.shape[:2]
        features = np.zeros((count, 1 + cuts, max(real.axes, synthetic.axes)), np.float32)
        features[:, 0, : real.axes] = real.project(block[:, 0])
        copies = synthetic.project(block.reshape(-1, *block.shape[2:]))
        features[:, 1:, : synthetic.axes] = copies.reshape(count, cuts, -1)
        return features

    def metric_for(self, asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
        """The real template and each cut copy are matched by themselves."""
        return choose_metric(asked, default, shape[1:])

    def gallery(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> Matcher:
        """A gallery in each of the two subspaces."""
        return _Fusion(features, enrolment, job)


def enrolled_cuts(probe_copies: int) -> int:
    """The number of copies in training and in the gallery. They lose up to 1/12 of the height."""
    return 2 * (probe_copies - 1) // 3 + 1


def cut_at_feet(template: Array, rows: int, whole_pixels: bool) -> Array:
    """`template` (height, width) without its lowest rows, scaled back about the middle column."""
    import cv2

    height, width = template.shape
    kept, step = template[: height - rows], (height - rows) / height
    if whole_pixels:
        scaled = cv2.resize(kept, (round(width / step), height), interpolation=cv2.INTER_NEAREST)
        left = (scaled.shape[1] - width) // 2
        return scaled[:, left : left + width]
    to_source = np.array([[step, 0, (1 - step) * (width - 1) / 2], [0, step, (step - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(kept, to_source, (width, height), None, flags, cv2.BORDER_REPLICATE)


def _copies(cuts: range, whole_pixels: bool, gabor: bool, block: Array) -> Array:
    """From templates (n, height, width) to their cut copies (n, cuts, ...)."""
    copies = np.array([cut_at_feet(t, rows, whole_pixels) for t in block for rows in cuts])
    copies = gabor_filter(copies) if gabor else copies
    return copies.reshape(len(block), len(cuts), *copies.shape[1:])


class _Fusion(Ensemble):
    """Adds the real template's distance and the nearest cut's, each divided by `_mean_gap`."""

    def __init__(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> None:
        features = features.cached(job.machine, job.budget / 2)
        mean_of_cuts = partial(_mean_of_cuts, enrolled_cuts(features.shape[0] - 1))
        both = [features.entry(0), features.then(mean_of_cuts, features.shape[1:])]
        super().__init__(both, enrolment, job)
        self._scales = [_mean_gap(rows, enrolment, job) for rows in both]

    def distances(self, block: Array, probes: Probes) -> Distances:
        real, synthetic = self.galleries
        means, one_row_each = probes.averaged(block[:, 1:])
        cuts = [synthetic.distances(means[:, cut], one_row_each) for cut in range(means.shape[1])]

        def fused(of_real: Array, *of_cuts: Array) -> Array:
            return of_real / self._scales[0] + np.min(of_cuts, axis=0) / self._scales[1]

        return Distances.combined(fused, real.distances(block[:, 0], probes), *cuts)


def _mean_of_cuts(count: int, block: Array) -> Array:
    return np.asarray(block[:, 1 : 1 + count].mean(1))


def _mean_gap(rows: Rows, enrolment: Enrolment, job: MatchJob) -> float:
    """The mean distance between two subjects' mean features, or 1 if that is 0."""
    means = enrolment.subject_means(rows, job.machine)
    table = distance_table(means, job.metric, job.machine, job.budget / 4, double=True)
    loaded = means.load(job.machine)
    total = sum(table.to(loaded[span])[0].sum() for span in slices(len(loaded), 256))
    return float(total / max(1, len(loaded) * (len(loaded) - 1))) or 1.0
