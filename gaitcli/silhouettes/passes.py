"""Splitting a sequence into passes: unbroken walks in one direction."""

from itertools import pairwise

import numpy as np

from gaitcli.arrays import Array

_MOST_DROPPED_FRAMES = 2
# Distances are in body heights.
_TURN = 0.5  # Walking back this far is a change of direction.
_CLEAR_TRAVEL = 0.3
_CLEAR_SPEED = 0.003  # Per frame. Drift on a treadmill is slower.


def split_at_gaps(times: Array) -> list[slice]:
    """`times` counts frames, so neighbours differ by 1 unless frames are missing."""
    steps = np.diff(times)
    gaps = np.flatnonzero((steps > _MOST_DROPPED_FRAMES + 1) | (steps < 1)) + 1
    return [slice(*ends) for ends in pairwise([0, *gaps.tolist(), len(times)])]


def split_tracks(times: Array, hidden: Array, columns: Array, heights: Array) -> list[slice]:
    """Like `split_at_gaps`, but follows a walker who was there and only badly segmented.

    All are (frames,). `hidden` counts the fragments that were dropped before each frame.
    """
    has_stayed = np.abs(np.diff(columns)) <= _TURN * heights[1:]
    steps = np.diff(times) - np.diff(hidden) * has_stayed
    return split_at_gaps(np.r_[0, np.cumsum(steps)])


def split_at_turns(walk: slice, columns: Array, heights: Array) -> list[slice]:
    track = (_despiked(columns[walk]) / np.median(heights[walk])).tolist()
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
    """`columns` are measured from the middle of the picture."""
    if len(columns) < 3:
        return False
    columns, heights = _despiked(columns), _despiked(heights)
    travel = (columns[-1] - columns[0]) / np.median(heights)
    # Someone who approaches off-centre drifts in the picture, but not in the room.
    in_room = columns[-1] / heights[-1] - columns[0] / heights[0]
    least = max(_CLEAR_TRAVEL, _CLEAR_SPEED * (times[-1] - times[0]))
    return bool(min(travel, in_room) > least and np.corrcoef(times, columns)[0, 1] > 0.8)


def _despiked(values: Array) -> Array:
    """A running median of five, so that one bad frame is no turn."""
    if len(values) < 5:
        return values
    padded = np.r_[values[2:0:-1], values, values[-2:-4:-1]]
    return np.sort(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)[:, 2]
