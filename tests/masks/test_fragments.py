"""Frames that show only a part of the walker are dropped, and no others."""

import cv2
import numpy as np
import pytest
from helpers import walk

from gaitcli.core.errors import FRAGMENT
from gaitcli.core.settings import TemplateSettings
from gaitcli.masks.walk import read_walk


def cleaned(frames, times=None, **settings):
    times = np.arange(len(frames)) if times is None else np.array(times)
    return read_walk(frames, times, TemplateSettings(**{"size": (128, 88)} | settings))


def all_frames(result):
    return np.concatenate([frames for frames, _ in result.passes])


@pytest.fixture(scope="module")
def sound_walk():
    frames = list(walk())
    return frames, cleaned(frames)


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
@pytest.mark.parametrize(("start", "count"), [(0, 6), (12, 1), (12, 9), (24, 3), (24, 70)])
def test_fragments_are_skipped_and_counted(sound_walk, kind, start, count):
    frames, clean = sound_walk
    pieces = [fragment_of(frames[index % 24], kind) for index in range(count)]
    result = cleaned(frames[:start] + pieces + frames[start:])
    assert result.skipped == [(start + index, FRAGMENT) for index in range(count)]
    assert np.array_equal(all_frames(result), all_frames(clean))
    assert result.frame_hashes == clean.frame_hashes


def test_a_short_pass_between_fragments_is_mirrored_with_the_rest():
    frames = walk(frames=40)[:, :, ::-1].copy()
    clean = all_frames(cleaned(frames))
    spoilt = [2, 3, 4, 7, 8, 9, 10]
    frames[spoilt] = fragment_of(frames[0], "speck")
    result = cleaned(frames)
    assert (len(result.passes), result.mirrored) == (3, 3)
    assert np.array_equal(all_frames(result), np.delete(clean, spoilt, axis=0))


def test_specks_between_two_crossings_do_not_join_them():
    frames = list(walk()[:, :, ::-1].copy())
    result = cleaned(frames + [fragment_of(frames[0], "speck")] * 10 + frames)
    assert ([len(times) for _, times in result.passes], result.mirrored) == ([24, 24], 2)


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
    result = cleaned(ready > 127, aligned=True, size=None)
    assert result.skipped == [(24 + index, FRAGMENT) for index in range(count)]


@pytest.mark.parametrize("condition", ["nm", "bg", "cl"])
def test_clean_aligned_frames_are_all_kept_even_through_a_turn(condition):
    views = [90, 90, 90, 54, 0]
    frames = np.concatenate([walk(view=v, frames=12, condition=condition, noise=1) for v in views])
    ready = all_frames(cleaned(frames, size=(64, 44)))
    result = cleaned(ready, aligned=True, size=None)
    assert np.array_equal(all_frames(result), 255 * (ready > 127))
    assert result.frame_count == 60
