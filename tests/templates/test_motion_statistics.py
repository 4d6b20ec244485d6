"""The motion template, against a slow, literal version."""

import numpy as np
import pytest
from helpers import walk
from scipy import ndimage

from gaitcli.core.settings import TemplateSettings
from gaitcli.masks.walk import read_walk
from gaitcli.templates.descriptor import MOTION_SHAPE
from gaitcli.templates.motion import motion_template


def aligned(frames, size=(64, 64)):
    walked = read_walk(frames, np.arange(len(frames)), TemplateSettings(size=size))
    return np.concatenate([frames for frames, _ in walked.passes])


def literal_cell(frames, angle, band, column):
    """In each frame, the 4-norm of the rising slopes along `angle` in one cell."""
    y, x = np.mgrid[:64, :44]
    dy, dx = (
        y - np.arange(0.5, 64, 2)[:, None, None, None],
        x - np.arange(0.5, 44, 2)[:, None, None],
    )
    along = (np.cos(angle) * dx + np.sin(angle) * dy) / 1.4
    kernels = along * np.exp(-(dx**2 + dy**2) / 2 / 1.4**2) / (1.4**2 * np.sqrt(2 * np.pi))
    slopes = np.tensordot(frames, kernels, ((1, 2), (2, 3))).clip(0)
    down = np.arange(1, 64, 2)[:, None] * 20 / 64 - band - 0.5
    across = np.arange(1, 44, 2) * 6 / 44 - column - 0.5
    weights = np.exp(-(down**2 + across**2) / 2 / 0.4**2)
    return ((slopes**4 * weights).sum((1, 2)) / weights.sum()) ** 0.25


@pytest.mark.parametrize(("direction", "band", "column"), [(0, 16, 2), (7, 13, 3), (2, 1, 2)])
def test_the_motion_template_holds_statistics_of_pooled_edges(direction, band, column):
    frames = aligned(walk(frames=30, size=(180, 240)))
    template = motion_template([frames])
    assert template.shape == MOTION_SHAPE
    heads = [ndimage.center_of_mass(frame[:11])[1] for frame in frames]
    y, x = np.mgrid[:64, :44]
    centred = np.array(
        [
            ndimage.map_coordinates(f / 255, [y, x + c - 21.5], order=1)
            for f, c in zip(frames, heads)
        ]
    )
    edges = literal_cell(centred, direction * np.pi / 6, band, column)
    moving = literal_cell(centred[2::2] - centred[:-2:2], direction * np.pi / 6, band, column)
    short, long = edges[2:] - edges[:-2], edges[5:] - edges[:-5]
    expected = {
        0: edges.mean(), 1: 2 * edges.std(), 6: np.sort(edges)[3], 7: np.sort(edges)[15],
        8: np.sort(edges)[27], 9: 1.5 * np.sort(short)[2], 10: 1.5 * np.sort(short)[25],
        11: 2 * abs(short).mean(), 12: 2 * abs(long).mean(), 13: 2 * moving.mean(),
        14: 3 * moving.std(),
    }  # fmt: skip
    cell = template[band, : 15 * 72].reshape(15, 12, 6)[:, direction, column]
    assert edges.mean() > 0.1
    assert cell[list(expected)] == pytest.approx(list(expected.values()), abs=0.01)


def test_the_phases_are_legs_open_and_legs_closed():
    template = motion_template([aligned(walk(frames=40, size=(180, 240)))])
    phases = template[18, 2 * 72 : 6 * 72].reshape(4, 12, 6).sum(1)
    outermost = phases[:, [0, -1]].sum(1)
    assert outermost.argmax() == 0 and outermost.argmin() == 2


def test_the_template_hardly_depends_on_the_frames_size_or_on_a_lost_head():
    frames = walk(frames=30, size=(240, 320))
    small, large = aligned(frames), aligned(frames, (128, 88))
    spoiled = np.concatenate([small, np.full((2, 64, 64), 200, np.uint8)])
    template = motion_template([small])
    assert np.allclose(motion_template([spoiled]), template, atol=1e-3)
    assert abs(motion_template([large]) - template).mean() < 0.03 * template.mean()
    assert all(np.isfinite(motion_template([small[:count]])).all() for count in (1, 2, 4))
