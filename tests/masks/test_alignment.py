"""Cutting out, aligning and mirroring the walker."""

import cv2
import numpy as np
import pytest
from helpers import walk
from scipy import ndimage

from benchmarks.stick_walkers import stick_walker
from gaitcli.core.arrays import LazyFrames
from gaitcli.core.errors import CUT, GREY, UnusableFrameError
from gaitcli.core.settings import TemplateSettings
from gaitcli.masks.threshold import NOT_A_MASK, plain_masks
from gaitcli.masks.walk import read_walk


def cleaned(frames, times=None, **settings):
    times = np.arange(len(frames)) if times is None else np.array(times)
    return read_walk(frames, times, TemplateSettings(**{"size": (128, 88)} | settings))


def all_frames(result):
    return np.concatenate([frames for frames, _ in result.passes])


def aligned(frame, **settings):
    return cleaned([frame], **settings).passes[0][0][0] / 255


def literal_alignment(frame, height=128, width=88):
    rows, columns = np.nonzero(frame)
    top, tall = rows.min(), np.ptp(rows) + 1
    centre = columns[rows < top + (tall + 1) // 2].mean()
    y, x = np.mgrid[:height, :width]
    points = [top + (y + 0.5) * tall / height - 0.5, centre + (x - (width - 1) / 2) * tall / height]
    return ndimage.map_coordinates(frame / 255, points, order=1, mode="grid-constant")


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
        result = cleaned([np.roll(f, int(d), axis=1) for f, d in zip(frames, drift)])
        assert (result.mirrored, len(result.passes)) == (0, 1)


def test_one_misplaced_frame_is_no_turn():
    frames = walk(frames=24, size=(120, 320))
    frames[12] = frames[0]
    assert len(cleaned(frames).passes) == 1


def test_approaching_off_centre_is_not_moving_right():
    frames = walk(view=0, travel=2, frames=30, size=(120, 320))
    shifted = [np.roll(f, np.ptp(np.nonzero(f)[0]), axis=1) for f in frames]
    assert cleaned(shifted).mirrored == 0


@pytest.mark.parametrize("aligned", [False, True])
def test_the_size_of_a_batch_changes_nothing(monkeypatch, aligned):
    frames = list(walk(frames=20))
    at_once = cleaned(frames, aligned=aligned)
    monkeypatch.setattr("gaitcli.masks.walk._BATCH_BYTES", 5000)
    in_batches = cleaned(frames, aligned=aligned)
    assert np.array_equal(all_frames(in_batches), all_frames(at_once))
    assert in_batches.frame_hashes == at_once.frame_hashes


def tracked(frames, margin, fixed):
    """Each frame cropped to the walker's box, or to the largest box centred on the walker."""
    boxes = [cv2.boundingRect(frame) for frame in frames]
    largest = np.max(boxes, axis=0)
    crops = []
    for frame, (left, top, width, height) in zip(frames, boxes):
        rows, columns = (largest[3] - height, largest[2] - width) if fixed else (0, 0)
        room = np.array([(rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2)])
        crops.append(np.pad(frame[top : top + height, left : left + width], room + margin))
    return crops


@pytest.mark.parametrize("on_light", [False, True])
@pytest.mark.parametrize(("margin", "fixed"), [(0, False), (1, False), (0, True)])
@pytest.mark.parametrize("walker", ["side", "front", "stick"])
def test_tight_crops_give_the_frames_of_the_whole_scene(walker, margin, fixed, on_light):
    frames = (
        stick_walker(24, swing=0.2) if walker == "stick" else walk(view=90 * (walker == "side"))
    )
    crops = [~crop if on_light else crop for crop in tracked(frames, margin, fixed)]
    result = cleaned(crops)
    assert (result.skipped, len(result.passes)) == ([], 1)
    assert np.array_equal(all_frames(result), all_frames(cleaned(frames)))


@pytest.mark.parametrize("width", [60, 110])
def test_a_walker_who_fills_the_height_of_a_scene_is_still_cut_by_its_sides(width):
    scene = walk(frames=40, size=(120, 240))[:, 20:100, 120 - width // 2 : 120 + width // 2]
    touching = np.flatnonzero(scene[:, :, [0, -1]].any((1, 2)))
    assert len(touching) > 5
    cut = [index for index, reason in cleaned(scene).skipped if reason == CUT]
    assert cut == touching.tolist()


def photograph():
    noise = np.random.default_rng(0).integers(0, 255, (8, 8), np.uint8)
    return cv2.resize(noise, (160, 120))


@pytest.mark.parametrize(("grey", "masks"), [(9, 12), (30, 40)])
def test_grey_frames_at_the_start_cost_only_themselves(grey, masks):
    result = cleaned([photograph()] * grey + list(walk(frames=masks)))
    assert result.skipped == [(index, NOT_A_MASK) for index in range(grey)]
    assert result.frame_count == masks


def test_a_mostly_grey_sequence_is_unusable():
    with pytest.raises(UnusableFrameError, match=GREY):
        cleaned(list(walk(frames=10)) + [photograph()] * 11)


def test_thousands_of_photographs_are_not_all_decoded():
    decoded = []

    def decode():
        decoded.append(True)
        return photograph()

    with pytest.raises(UnusableFrameError, match=GREY):
        read_walk(LazyFrames([decode] * 5000), np.arange(5000), TemplateSettings(size=(128, 88)))
    assert len(decoded) < 50


@pytest.mark.parametrize(("centre", "rows"), [("upper", 32), ("head", 11)])
@pytest.mark.parametrize("came_aligned", [False, True])
def test_the_chosen_part_lies_on_the_middle_column(centre, rows, came_aligned):
    frames = walk(frames=6, condition="bg", seed=3)
    if came_aligned:
        frames = np.roll(all_frames(cleaned(frames, size=(64, 44))), 3, axis=2)
    result = all_frames(cleaned(frames, size=(64, 44), centre=centre, aligned=came_aligned))
    columns = [ndimage.center_of_mass(frame[:rows])[1] for frame in result]
    assert columns == pytest.approx([21.5] * 6, abs=0.15)


@pytest.mark.parametrize("soft", [False, True])
def test_a_stack_of_plain_masks_gives_what_its_frames_give_one_by_one(soft):
    frames = all_frames(cleaned(walk(frames=12, size=(240, 320)), size=(64, 64)))
    settings, times = TemplateSettings(aligned=True), np.arange(12)
    assert plain_masks(frames).all() and not plain_masks(~frames).any()
    at_once = read_walk(frames, times, settings, soft)
    for other in (~frames, frames.astype(np.uint16) * 257, np.stack([frames] * 3, axis=3)):
        in_turn = read_walk(other, times, settings, soft)
        assert np.array_equal(all_frames(in_turn), all_frames(at_once))
        assert in_turn.frame_hashes == at_once.frame_hashes
    assert np.array_equal(all_frames(at_once), frames if soft else 255 * (frames > 127))


def test_a_thinned_stack_reports_its_blank_frames_by_their_original_index():
    frames = all_frames(cleaned(walk(frames=12), size=(64, 44)))
    frames[6] = 0
    result = cleaned(frames, aligned=True, size=None, frame_step=2)
    assert result.skipped == [(6, "blank")]
    assert result.indices.tolist() == [0, 2, 4, 8, 10]
