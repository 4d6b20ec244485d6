"""Frames that a camera lost without leaving a gap in their numbers. The legs jump there."""

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.silhouettes.medians import median

# A change is the distance between neighbouring frames. A jump is a change that stands out from
# the two on either side.
_JUMP_RATIO = 1.3
# These are shares of the usual distance between any two frames.
_LEAST_JUMP = 0.85
_MOST_USUAL_CHANGE = 0.68  # Above it, as at a low frame rate, sound frames jump too.
_STALL = 0.1

_LOST_PER_JUMP = 1.5  # Frames.
_MOST_LOST = 0.08  # Bad segmentation makes jumps as well, so their effect is bounded.


def lost_share(distances: list[Array], times: list[Array]) -> float:
    """An estimate of the frames that were lost unnoticed, for each frame that is there.

    Each pass has the `distances` (frames, frames) between its frames and their `times` (frames,).
    """
    jumps = sum(map(_count_jumps, distances, times))
    return min(_LOST_PER_JUMP * jumps / sum(map(len, times)), _MOST_LOST)


def _count_jumps(distances: Array, times: Array) -> int:
    changes = distances.diagonal(1)
    usual_distance = median(distances[::3].ravel())  # A third of the rows is enough, and faster.
    if median(changes) >= _MOST_USUAL_CHANGE * usual_distance:
        return 0
    # A video that shows each frame twice stalls and jumps all the time, and has lost nothing.
    if np.count_nonzero(changes < _STALL * usual_distance) > len(changes) / 3:
        return 0
    around = np.max([changes[:-4], changes[1:-3], changes[3:-1], changes[4:]], axis=0)
    least = np.maximum(_JUMP_RATIO * around, _LEAST_JUMP * usual_distance)
    has_no_gap = np.diff(times) == 1
    return int(np.count_nonzero((changes[2:-2] > least) & has_no_gap[2:-2]))
