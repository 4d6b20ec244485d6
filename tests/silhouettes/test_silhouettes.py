import cv2
import numpy as np
import pytest
from helpers import walk
from scipy import ndimage

from benchmarks.stick_walkers import stick_walker
from benchmarks.walkers import Body
from gaitcli.core.arrays import LazyFrames
from gaitcli.core.errors import CUT, FRAGMENT, GREY, UnusableFrameError
from gaitcli.core.settings import TemplateSettings
from gaitcli.silhouettes.cycles import cycle_length
from gaitcli.silhouettes.fragments import median
from gaitcli.silhouettes.threshold import NOT_A_MASK, plain_masks
from gaitcli.silhouettes.walk import read_walk


def cleaned(frames, times=None, **settings):
    times = np.arange(len(frames)) if times is None else np.array(times)
    return read_walk(frames, times, TemplateSettings(**{"size": (128, 88)} | settings))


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


@pytest.mark.parametrize("view", [72, 90, 108])
def test_frames_that_are_missing_from_the_numbering_count_towards_the_cycle(view):
    frames = cleaned(walk(view=view, fps=30, frames=100)).passes[0][0]
    random, cycle = np.random.default_rng(view), 30 * Body().cycle_seconds
    for _ in range(10):
        times = np.flatnonzero(random.random(len(frames)) > 0.15)
        assert cycle_length([(frames[times], times)]) == pytest.approx(cycle, rel=0.05)


@pytest.mark.parametrize("noise", [0, 1])
def test_frames_may_be_shown_twice(noise):
    frames = cleaned(walk(fps=15, frames=50, noise=noise)).passes[0][0].repeat(2, axis=0)
    cycle = cycle_length([(frames, np.arange(len(frames)))])
    assert cycle == pytest.approx(30 * Body().cycle_seconds, rel=0.04)


def test_a_jerky_gait_has_its_cycle():
    frames = cleaned(stick_walker(120, 40)).passes[0][0]
    jerky = frames[np.arange(len(frames)) % 20 > 1]
    assert cycle_length([(jerky, np.arange(len(jerky)))]) == pytest.approx(36, rel=0.02)


@pytest.mark.parametrize("shape", [(1,), (6,), (7,), (6, 3)])
def test_the_median_is_numpys(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    assert np.array_equal(median(values), np.median(values, axis=0))


@pytest.mark.parametrize("aligned", [False, True])
def test_the_size_of_a_batch_changes_nothing(monkeypatch, aligned):
    frames = list(walk(frames=20))
    at_once = cleaned(frames, aligned=aligned)
    monkeypatch.setattr("gaitcli.silhouettes.cutouts._BATCH_BYTES", 5000)
    in_batches = cleaned(frames, aligned=aligned)
    assert np.array_equal(all_frames(in_batches), all_frames(at_once))
    assert in_batches.frame_hashes == at_once.frame_hashes


@pytest.mark.parametrize("cycle", [11, 20, 36, 64])
@pytest.mark.parametrize("swing", [0.15, 0.25, 0.42])
def test_a_short_stride_does_not_halve_the_cycle(swing, cycle):
    raw = cleaned(stick_walker(3 * cycle, cycle, swing)).passes
    assert cycle_length(raw) == pytest.approx(cycle, rel=0.05)
    small = cleaned(raw[0][0], aligned=True, size=(64, 44)).passes
    assert cycle_length(small) == pytest.approx(cycle, rel=0.05)


@pytest.mark.parametrize("cycle", [14, 28, 45])
@pytest.mark.parametrize("narrow", [0.1, 0.15, 0.3])
def test_steps_that_look_unequal_at_a_slant_do_not_double_the_cycle(narrow, cycle):
    frames = stick_walker(4 * cycle, cycle, 0.5)
    second_step = np.arange(len(frames)) / cycle % 1 > 0.5
    frames[second_step] = stick_walker(4 * cycle, cycle, narrow)[second_step]
    assert cycle_length(cleaned(frames).passes) == pytest.approx(cycle, rel=0.05)


@pytest.mark.parametrize("stride", [0.22, 0.5])
@pytest.mark.parametrize("view", [0, 36, 72, 90, 144])
def test_the_cameras_of_one_walk_agree_whatever_the_stride(view, stride):
    frames = walk(body=Body(stride=stride), view=view, fps=25, frames=80, noise=0.3)
    assert cycle_length(cleaned(frames).passes) == pytest.approx(25 * 1.05, rel=0.05)


def all_frames(found):
    return np.concatenate([frames for frames, _ in found.passes])


def fragment_of(frame, kind):
    rows = np.nonzero(frame)[0]
    top, tall = rows.min(), np.ptp(rows) + 1
    piece = np.zeros_like(frame)
    if kind == "speck":
        piece[40:44, 70:74] = 255
    elif kind == "thin speck":
        piece[40:54, 70:73] = 255
    elif kind == "blob":
        cv2.circle(piece, (80, 60), 30, 255, -1)
    else:
        start, end = {"upper half": (0, 0.5), "no shins": (0, 0.65), "legs": (0.45, 1)}[kind]
        kept = slice(top + int(start * tall), top + int(end * tall))
        piece[kept] = frame[kept]
    return piece


@pytest.mark.parametrize("kind", ["speck", "thin speck", "blob", "upper half", "no shins", "legs"])
@pytest.mark.parametrize(("place", "count"), [(0, 6), (12, 1), (12, 9), (24, 3), (24, 70)])
def test_fragments_are_skipped_and_counted(kind, place, count):
    frames = list(walk())
    pieces = [fragment_of(frames[index % 24], kind) for index in range(count)]
    found, clean = cleaned(frames[:place] + pieces + frames[place:]), cleaned(frames)
    assert found.skipped == [(place + index, FRAGMENT) for index in range(count)]
    assert np.array_equal(all_frames(found), all_frames(clean))
    assert found.frame_hashes == clean.frame_hashes


def test_a_short_pass_between_fragments_is_mirrored_with_the_rest():
    frames = walk(frames=40)[:, :, ::-1].copy()
    clean = all_frames(cleaned(frames))
    spoilt = [2, 3, 4, 7, 8, 9, 10]
    frames[spoilt] = fragment_of(frames[0], "speck")
    found = cleaned(frames)
    assert (len(found.passes), found.mirrored) == (3, 3)
    assert np.array_equal(all_frames(found), np.delete(clean, spoilt, axis=0))


def test_specks_between_two_crossings_do_not_join_them():
    frames = list(walk()[:, :, ::-1].copy())
    found = cleaned(frames + [fragment_of(frames[0], "speck")] * 10 + frames)
    assert ([len(times) for _, times in found.passes], found.mirrored) == ([24, 24], 2)


def test_fragments_stay_without_isolation_and_go_without_alignment():
    frames = [*walk(), fragment_of(walk()[0], "speck")]
    assert cleaned(frames, isolate=False).frame_count == 25
    unaligned = cleaned(frames, align=False, size=frames[0].shape)
    assert np.array_equal(all_frames(unaligned), frames[:24])


def scaled(frame, scale):
    """The same picture from another distance, on a canvas of 400x520."""
    resized = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
    rows, columns = 400 - resized.shape[0], 520 - resized.shape[1]
    margins = [(rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2)]
    return np.pad(cv2.compare(resized, 127, cv2.CMP_GT), margins)


@pytest.mark.parametrize("view", [0, 90])
@pytest.mark.parametrize(
    "scales",
    [np.linspace(1, 3, 24), 1 / np.linspace(1 / 3, 1, 24), [1] * 12 + [3] * 12, [2] * 18 + [1] * 6],
    ids=["approaches", "recedes", "returns nearer", "returns further"],
)
def test_a_walker_at_any_distance_is_kept(view, scales):
    frames = walk(view=view, travel=0, noise=0.5)
    assert cleaned([scaled(*pair) for pair in zip(frames, scales)]).skipped == []


@pytest.mark.parametrize(("near_view", "far_view"), [(0, 90), (90, 0), (54, 90)])
def test_a_second_pass_at_another_distance_and_angle_is_kept(near_view, far_view):
    near = [scaled(frame, 2) for frame in walk(view=near_view, travel=0)]
    far = [scaled(frame, 1) for frame in walk(view=far_view, travel=0)]
    assert cleaned(near + far).skipped == []


@pytest.mark.parametrize("kind", ["speck", "blob", "upper half"])
@pytest.mark.parametrize("count", [1, 10])
def test_blown_up_fragments_are_skipped_in_aligned_frames(kind, count):
    frames = walk()
    pieces = [fragment_of(frame, kind) for frame in frames[:count]]
    ready = all_frames(cleaned([*frames, *pieces], isolate=False, size=(64, 64)))
    found = cleaned(ready > 127, aligned=True, size=None)
    assert found.skipped == [(24 + index, FRAGMENT) for index in range(count)]


@pytest.mark.parametrize("condition", ["nm", "bg", "cl"])
def test_clean_aligned_frames_are_all_kept_even_through_a_turn(condition):
    views = [90, 90, 90, 54, 0]
    frames = np.concatenate([walk(view=v, frames=12, condition=condition, noise=1) for v in views])
    ready = all_frames(cleaned(frames, size=(64, 44)))
    found = cleaned(ready, aligned=True, size=None)
    assert np.array_equal(all_frames(found), 255 * (ready > 127))
    assert found.frame_count == 60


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
    found = cleaned(crops)
    assert (found.skipped, len(found.passes)) == ([], 1)
    assert np.array_equal(all_frames(found), all_frames(cleaned(frames)))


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
    found = cleaned([photograph()] * grey + list(walk(frames=masks)))
    assert found.skipped == [(index, NOT_A_MASK) for index in range(grey)]
    assert found.frame_count == masks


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
    found = all_frames(cleaned(frames, size=(64, 44), centre=centre, aligned=came_aligned))
    columns = [ndimage.center_of_mass(frame[:rows])[1] for frame in found]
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
