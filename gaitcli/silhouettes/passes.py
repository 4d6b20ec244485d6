"""Splitting a sequence into passes: unbroken walks in one direction."""

from itertools import pairwise

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.silhouettes.medians import despiked, median

_MOST_DROPPED_FRAMES = 2
# Distances are in body heights.
_TURN = 0.5  # Walking back this far is a change of direction.
_CLEAR_TRAVEL = 0.3
_CLEAR_SPEED = 0.003  # Per frame. Drift on a treadmill is slower.
_SOLES = 0.03  # The height of the rows in which only a planted foot is seen.
_SLIDE = (0.015, 0.05)  # How far that foot slides back from frame to frame, at least and at most.
_CLEAR_SLIDE = 0.05  # From the front the measure is about 0, and from the side 0.12.


def split_at_gaps(times: Array) -> list[slice]:
    """The stretches of `times` (frames,) without a long gap. Neighbouring frames differ by 1."""
    steps = times[1:] - times[:-1]
    gaps = np.flatnonzero((steps > _MOST_DROPPED_FRAMES + 1) | (steps < 1)) + 1
    return [slice(*ends) for ends in pairwise([0, *gaps.tolist(), len(times)])]


def spaced_apart(times: list[Array]) -> list[int]:
    """The `times` (frames,) of several passes end to end, with a gap wherever two would join."""
    joined: list[int] = []
    for own in times:
        earliest = joined[-1] + _MOST_DROPPED_FRAMES + 2 if joined else 0
        joined += (own + max(0, earliest - own[0])).tolist()
    return joined


def split_tracks(times: Array, hidden: Array, columns: Array, heights: Array) -> list[slice]:
    """Like `split_at_gaps`, but follows a walker who was there and only badly segmented.

    All are (frames,). `hidden` counts the fragments that were dropped before each frame.
    """
    has_stayed = np.abs(np.diff(columns)) <= _TURN * heights[1:]
    steps = np.diff(times) - np.diff(hidden) * has_stayed
    return split_at_gaps(np.concatenate([[0], steps.cumsum()]))


def split_at_turns(walk: slice, columns: Array, heights: Array) -> list[slice]:
    """Splits `walk` where the walker turns back. `columns` and `heights` are (frames,)."""
    # Despiked, so that one bad frame is no turn.
    track = (despiked(columns[walk]) / median(heights[walk])).tolist()
    cuts, heading, furthest = [walk.start], 0.0, 0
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
    columns, heights = despiked(columns), despiked(heights)
    travel = (columns[-1] - columns[0]) / median(heights)
    # Someone who approaches off-centre drifts in the picture, but not in the room.
    in_room = columns[-1] / heights[-1] - columns[0] / heights[0]
    least = max(_CLEAR_TRAVEL, _CLEAR_SPEED * (times[-1] - times[0]))
    return bool(min(travel, in_room) > least and np.corrcoef(times, columns)[0, 1] > 0.8)


def facing(frames: Array) -> str | None:
    """Whether aligned `frames` (frames, height, width) show a walk to the "left" or "right".

    The body stays in the middle, so the foot on the ground slides backwards. The result is None
    where that is unclear, as it is from the front.
    """
    height = frames.shape[1]
    soles = frames[:, -max(1, round(_SOLES * height)) :].sum(1, dtype=np.float32)
    before, after = soles[:-1], soles[1:]
    least, most = (max(1, round(share * height)) for share in _SLIDE)
    rightward = sum((before[:, :-s] * after[:, s:]).sum() for s in range(least, most + 1))
    leftward = sum((before[:, s:] * after[:, :-s]).sum() for s in range(least, most + 1))
    if abs(rightward - leftward) <= _CLEAR_SLIDE * (rightward + leftward):
        return None
    return "left" if rightward > leftward else "right"
