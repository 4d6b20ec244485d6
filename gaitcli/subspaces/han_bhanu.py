"""Han and Bhanu 2006: one subspace for real templates, one for copies cut at the feet."""

from functools import partial

import cv2
import numpy as np

from gaitcli.arrays import Array, run_starts
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces import lda
from gaitcli.subspaces.base import Method, Part, Request, Training
from gaitcli.templates.gabor import gabor as gabor_filter
from gaitcli.templates.gabor import gabor_shape


def probe_cuts(height: int) -> int:
    """The number of copies of a probe, with 0, 2, 4, ... rows cut, up to 1/8 of the height."""
    return height // 16 + 1


def enrolled_cuts(probe_copies: int) -> int:
    """Training and the gallery go two thirds as far, to 1/12 of the height."""
    return 2 * (probe_copies - 1) // 3 + 1


def cut_at_feet(template: Array, rows: int) -> Array:
    """Without its lowest rows, scaled back to the full height about the middle column."""
    height, width = template.shape
    step = (height - rows) / height
    to_source = np.array([[step, 0, (1 - step) * (width - 1) / 2], [0, step, (step - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        template[: height - rows], to_source, (width, height), None, flags, cv2.BORDER_REPLICATE
    )


def _copies(count: int, gabor: bool, block: Array) -> Array:
    copies = np.array([cut_at_feet(t, 2 * cut) for t in block for cut in range(count)])
    copies = gabor_filter(copies) if gabor else copies
    return copies.reshape(len(block), count, *copies.shape[1:])


class HanBhanu(Method):
    """Features are (1 + cuts, axes): the real template's, then each cut copy's."""

    rule = "fusion"

    def inputs(self, unfiltered: Rows, stored: Rows, gabor: bool) -> Rows:
        count = probe_cuts(unfiltered.shape[0])
        return unfiltered.then(partial(_copies, count, gabor), (count, *stored.shape))

    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        starts = run_starts(training.sequences)
        means = training.unfiltered.means(np.diff(starts, append=len(training.sequences)), machine)
        count = enrolled_cuts(probe_cuts(means.shape[0]))

        def read(positions: Array) -> Array:
            templates = means.read(means.index[positions // count])
            return np.array([cut_at_feet(t, 2 * c) for t, c in zip(templates, positions % count)])

        synthetic = Rows(read, np.arange(len(means) * count), means.shape)
        parts = []
        for rows, origins in (
            (training.unfiltered, slice(None)),
            (synthetic, np.repeat(starts, count)),
        ):
            inputs = rows.then(gabor_filter, gabor_shape(rows.shape)) if training.gabor else rows
            labels = (
                training.subjects[origins],
                training.sequences[origins],
                training.names[origins],
            )
            parts += lda.METHOD.fit(
                Training(inputs, rows, *labels, training.gabor), request, machine
            )
        return parts

    def feature_shape(self, parts: list[Part], input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return 1 + input_shape[0], max(part.axes for part in parts)

    def project(self, parts: list[Part], block: Array) -> Array:
        real, synthetic = parts
        features = np.zeros((len(block), *self.feature_shape(parts, block.shape[1:])), np.float32)
        features[:, 0, : real.axes] = real.project(block[:, 0])
        copies = synthetic.project(block.reshape(-1, *block.shape[2:]))
        features[:, 1:, : synthetic.axes] = copies.reshape(*block.shape[:2], -1)
        return features


METHOD = HanBhanu()
