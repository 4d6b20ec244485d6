"""The values of `--degrade`, and what each does to aligned frames."""

import cv2
import numpy as np
import pytest

from gaitcli.masks.degradation import Degradation, parse_degradations

FRAMES = np.random.default_rng(0).integers(1, 256, (20, 10, 6), np.uint8)
PASSES = [(FRAMES[:8], np.arange(8)), (FRAMES[8:], np.arange(30, 42))]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("frames=20,5,10", {"frames": [20, 5, 10]}),
        (["step=1-3", "height=32"], {"step": [1, 2, 3], "height": [32]}),
        ("hide=.50-1.0, 0-0.25,0.5-1", {"hide": ["0.5-1", "0-0.25"]}),
        ({"frames": np.array([4, 2]), "hide": (0.5, 1)}, {"frames": [4, 2], "hide": ["0.5-1"]}),
        ({"hide": [(0, 0.2), "0.8-1"], "step": 2}, {"hide": ["0-0.2", "0.8-1"], "step": [2]}),
    ],
)
def test_values_keep_their_order_and_get_one_spelling(given, expected):
    assert parse_degradations(given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("blur=3", "frames=N, step=N"),
        ("frames=0", "for frames, expected a whole number"),
        ({"step": 1.5}, "for step, expected a whole number"),
        ("hide=0.5", "two rising shares"),
        ("hide=1-0.5", "two rising shares"),
        ("hide=50-100", "two rising shares"),
        ({"hide": [0.1, 0.2, 0.3]}, "two rising shares"),
        ("hide=0-1.0", "nothing to recognise"),
    ],
)
def test_a_bad_value_is_told_what_is_expected(given, message):
    with pytest.raises(ValueError, match=message):
        parse_degradations(given)


@pytest.mark.parametrize(
    ("degradation", "kept", "times"),
    [
        (Degradation(frames=5), [[7], [8, 9, 10, 11]], [[7], [30, 31, 32, 33]]),
        (Degradation(frames=1), [[9]], [[31]]),
        (Degradation(step=3), [[0, 3, 6], [9, 12, 15, 18]], [[0, 1, 2], [10, 11, 12, 13]]),
        (Degradation(step=3, frames=3), [[6], [9, 12]], [[2], [10, 11]]),
        (Degradation(step=99), [[0]], [[0]]),
    ],
)
def test_frames_are_counted_through_the_passes_which_stay_apart(degradation, kept, times):
    spoiled = degradation.of_passes(PASSES)
    assert [frames.tolist() for frames, _ in spoiled] == [FRAMES[each].tolist() for each in kept]
    assert [each.tolist() for _, each in spoiled] == times


def test_rows_are_hidden_after_scaling_and_the_original_stays():
    before = FRAMES.copy()
    spoiled = Degradation(height=5, hide="0.22-0.58").of_pictures(FRAMES)
    for frame, result in zip(before, spoiled):
        expected = cv2.resize(cv2.resize(frame, (3, 5), interpolation=cv2.INTER_AREA), (6, 10))
        expected[2:6] = 0
        assert np.array_equal(result, expected)
    assert spoiled.dtype == np.uint8 and np.array_equal(FRAMES, before)
