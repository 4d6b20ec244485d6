import numpy as np
import pytest
from helpers import walk
from scipy import ndimage

from benchmarks.walkers import Body
from gaitcli.settings import TemplateSettings
from gaitcli.silhouettes.cycles import cycle_length
from gaitcli.silhouettes.walk import read_walk


def cleaned(frames, times=None, **settings):
    times = np.arange(len(frames)) if times is None else np.array(times)
    return read_walk(frames.__getitem__, times, TemplateSettings(**{"size": (128, 88)} | settings))


def aligned(frame, **settings):
    return cleaned([frame], **settings).passes[0][0][0] / 255


def literal_alignment(frame, height=128, width=88):
    rows, columns = np.nonzero(frame)
    top, tall = rows.min(), np.ptp(rows) + 1
    centre = columns[rows < top + (tall + 1) // 2].mean()
    y, x = np.mgrid[:height, :width]
    places = [top + (y + 0.5) * tall / height - 0.5, centre + (x - (width - 1) / 2) * tall / height]
    return ndimage.map_coordinates(frame / 255, places, order=1, mode="grid-constant")


@pytest.mark.parametrize("view", [0, 54, 90])
def test_alignment_is_the_documented_bilinear_sampling(view):
    for frame in walk(view=view, frames=5, size=(240, 320)):
        assert abs(aligned(frame) - literal_alignment(frame)).max() < 0.04


def test_a_large_frame_gives_what_a_small_one_does():
    frame = walk(frames=3, size=(240, 320))[1]
    large = aligned(frame.repeat(4, 0).repeat(4, 1))
    assert abs(large - aligned(frame)).mean() < 0.004
    assert ndimage.center_of_mass(large[:64])[1] == pytest.approx(43.5, abs=0.1)


def test_specks_go_but_a_split_head_and_split_legs_stay():
    frame = walk(frames=3, size=(240, 320))[1]
    top = np.nonzero(frame)[0].min()
    frame[top + 20 : top + 26] = frame[top + 95 : top + 105] = 0
    specked = frame.copy()
    specked[3:7, 10:16] = specked[230:233, 158:161] = specked[100:125, 280:300] = 255
    assert np.array_equal(aligned(specked), aligned(frame))
    assert abs(aligned(frame) - literal_alignment(frame)).max() < 0.04
    assert abs(aligned(specked, isolate=False) - literal_alignment(specked)).max() < 0.04


def test_blank_and_cut_frames_are_dropped_unless_kept():
    frames = walk(frames=8, travel=0)
    frames[2] = 0
    frames[5] = np.roll(frames[5], -np.nonzero(frames[5])[1].min(), axis=1)
    assert cleaned(frames).skipped == [(2, "blank"), (5, "cut by the side")]
    kept = cleaned(frames, keep_blank=True, keep_cut=True)
    assert kept.frame_count == 8
    assert not kept.passes[0][0][2].any()


def test_without_alignment_the_whole_frame_is_kept():
    frame = walk(frames=3)[0]
    assert np.array_equal(aligned(frame, align=False, size=frame.shape), frame / 255)


@pytest.mark.parametrize("view", [36, 90, 144])
def test_both_directions_give_the_same_frames(view):
    left = walk(view=view)
    right = left[:, :, ::-1].copy()
    one, other = cleaned(left), cleaned(right)
    assert (one.mirrored, other.mirrored) == (0, 1)
    assert abs(one.passes[0][0].astype(int) - other.passes[0][0]).max() <= 8
    assert cleaned(right, mirror=False).mirrored == 0


@pytest.mark.parametrize("seed", range(4))
def test_frontal_and_treadmill_walks_are_never_mirrored(seed):
    random = np.random.default_rng(seed)
    for frames in (walk(view=0, noise=1, seed=seed), walk(travel=0, noise=1, seed=seed, frames=60)):
        drift = np.linspace(0, 10, len(frames)) + random.normal(0, 2, len(frames))
        found = cleaned([np.roll(f, int(d), axis=1) for f, d in zip(frames, drift)])
        assert (found.mirrored, len(found.passes)) == (0, 1)


def test_approaching_off_centre_is_not_moving_right():
    frames = walk(view=0, travel=2, frames=30, size=(120, 320))
    shifted = [np.roll(f, np.ptp(np.nonzero(f)[0]), axis=1) for f in frames]
    assert cleaned(shifted).mirrored == 0


@pytest.mark.parametrize("fps", [10, 15, 25, 60])
@pytest.mark.parametrize("view", [0, 18, 36, 54, 90, 180])
def test_the_cycle_is_two_steps_in_any_view_at_any_rate(view, fps):
    body = Body().varied(np.random.default_rng([view, fps]), 0.5)
    frames = walk(body=body, view=view, fps=fps, frames=int(3.5 * fps), noise=0.3, size=(180, 240))
    assert cycle_length(cleaned(frames).passes) == pytest.approx(fps * body.cycle_seconds, rel=0.08)


def test_no_cycle_is_found_where_there_is_none():
    frames = cleaned(walk(frames=60, fps=25)).passes[0][0]
    shuffled = np.random.default_rng(0).permutation(frames)
    for still in (shuffled, frames[[0] * 60], frames[:3]):
        assert cycle_length([(still, np.arange(len(still)))]) is None
