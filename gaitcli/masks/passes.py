"""Splitting a sequence into passes, which are unbroken walks in one direction.

The walker's track across the picture shows the direction. In crops and aligned frames, which have
no track, the feet show it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array

Pass = tuple[Array, Array]  # Aligned uint8 frames (frames, height, width), and times (frames,).

_FILLED = 0.75  # The walker takes at least this share of a side that was cropped to fit.
_WIDEST_WINDOW = 1.0  # In body heights. No stride needs more.
_MIDDLE = (0.25, 0.75)  # Where a tracker keeps the walker, in shares of the picture's width.

_MOST_DROPPED_FRAMES = 2  # A longer gap ends a pass.
# Distances are in body heights.
_TURN = 0.5  # Walking back this far is a change of direction.
_CLEAR_TRAVEL = 0.3  # A shorter way shows no direction.
_CLEAR_SPEED = 0.003  # Per frame. Drift on a treadmill is slower.
_SOLES = 0.03  # The height of the rows in which only a planted foot is seen.
_SLIDE = (0.015, 0.05)  # How far that foot slides back from frame to frame, at least and at most.
_CLEAR_SLIDE = 0.05  # From the front the measure is about 0, and from the side 0.12.


class Boxes(NamedTuple):
    """The walker's bounding box in each frame. Every field is (frames,), in pixels."""

    left: Array
    width: Array
    height: Array
    centre: Array  # The column of the upper half's centroid.
    frame_height: Array
    frame_width: Array

    def select(self, frames: Array) -> "Boxes":
        """The boxes of the frames that an index or a mask selects."""
        return Boxes(*(values[frames] for values in self))


def touches_side(boxes: Boxes) -> Array:
    """Whether the walker reaches the left or right edge, as (frames,) booleans."""
    return np.asarray((boxes.left == 0) | (boxes.left + boxes.width == boxes.frame_width))


def are_crops(boxes: Boxes) -> bool:
    """Whether the pictures follow the walker, so that touching their side cuts nothing off."""
    if np.median(boxes.height / boxes.frame_height) < _FILLED:
        return False
    # A crop to the walker's bounding box is filled from side to side throughout the stride.
    if np.median(boxes.width / boxes.frame_width) >= _FILLED:
        return True
    # A window of fixed size keeps the walker in its middle, whereas a narrow scene is crossed.
    is_narrow = np.median(boxes.frame_width / boxes.height) <= _WIDEST_WINDOW
    leftmost, rightmost = np.percentile(boxes.centre / boxes.frame_width, [5, 95])
    return bool(is_narrow and _MIDDLE[0] <= leftmost and rightmost <= _MIDDLE[1])


def split_at_gaps(times: Array) -> list[slice]:
    """The stretches of `times` (frames,) without a long gap. Neighbouring frames differ by 1."""
    steps = times[1:] - times[:-1]
    gaps = np.flatnonzero((steps > _MOST_DROPPED_FRAMES + 1) | (steps < 1)) + 1
    return [slice(*ends) for ends in pairwise([0, *gaps.tolist(), len(times)])]


def spaced_apart(times: list[Array]) -> list[int]:
    """The `times` (frames,) of several passes end to end, with a gap wherever two would join."""
    joined: list[int] = []
    for pass_times in times:
        earliest = joined[-1] + _MOST_DROPPED_FRAMES + 2 if joined else 0
        joined += (pass_times + max(0, earliest - pass_times[0])).tolist()
    return joined


def split_tracks(
    times: Array, fragments_before: Array, columns: Array, heights: Array
) -> list[slice]:
    """Like `split_at_gaps`, but follows a walker who was there and only badly segmented.

    All are (frames,). `fragments_before` counts the frames so far dropped as fragments.
    """
    has_stayed = np.abs(np.diff(columns)) <= _TURN * heights[1:]
    steps = np.diff(times) - np.diff(fragments_before) * has_stayed
    return split_at_gaps(np.concatenate([[0], steps.cumsum()]))


def split_at_turns(walk: slice, columns: Array, heights: Array) -> list[slice]:
    """Splits `walk` where the walker turns back. `columns` and `heights` are (frames,)."""
    track = (_despiked(columns[walk]) / np.median(heights[walk])).tolist()
    cuts = [walk.start]
    heading, furthest = 0.0, 0  # The direction by its sign, and the frame that went furthest in it.
    for frame, position in enumerate(track):
        ahead = position - track[furthest]
        if heading * ahead > 0:
            furthest = frame
        elif abs(ahead) > _TURN:
            if heading:
                cuts.append(walk.start + furthest + 1)
            heading, furthest = ahead, frame
    return [slice(*ends) for ends in pairwise([*cuts, walk.stop])]


def moves_right(columns: Array, heights: Array, times: Array) -> bool:
    """Whether the walker clearly moves to the right.

    All are (frames,). `columns` are measured from the middle of the picture.
    """
    if len(columns) < 3:
        return False
    columns, heights = _despiked(columns), _despiked(heights)
    travel = (columns[-1] - columns[0]) / np.median(heights)
    # Someone who approaches off-centre drifts in the picture, but not in the room.
    in_room = columns[-1] / heights[-1] - columns[0] / heights[0]
    least = max(_CLEAR_TRAVEL, _CLEAR_SPEED * (times[-1] - times[0]))
    return bool(min(travel, in_room) > least and np.corrcoef(times, columns)[0, 1] > 0.8)


def _despiked(values: Array) -> Array:
    """A running median of five, mirrored at both ends, so that one bad frame is no turn."""
    if len(values) < 5:
        return values
    # `scipy.ndimage.median_filter` does this too, but its import would slow every start.
    padded = np.concatenate([values[2:0:-1], values, values[-2:-4:-1]])
    windows = [padded[shift : shift + len(values)] for shift in range(5)]
    return np.asarray(np.sort(windows, axis=0)[2])


def facing(frames: Array) -> str | None:
    """Whether aligned `frames` (frames, height, width) show a walk to the "left" or "right".

    The body stays in the middle, so the foot on the ground slides backwards. The result is None
    where that is unclear, as it is from the front.
    """
    height = frames.shape[1]
    soles = frames[:, -max(1, round(_SOLES * height)) :].sum(1, dtype=np.float32)
    before, after = soles[:-1], soles[1:]
    least, most = (max(1, round(share * height)) for share in _SLIDE)
    shifts = range(least, most + 1)
    rightward = sum((before[:, :-s] * after[:, s:]).sum() for s in shifts)
    leftward = sum((before[:, s:] * after[:, :-s]).sum() for s in shifts)
    if abs(rightward - leftward) <= _CLEAR_SLIDE * (rightward + leftward):
        return None
    return "left" if rightward > leftward else "right"
