"""Where the walker lies in the picture, and whether the picture is a scene or a tracker's crop."""

from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.silhouettes.medians import median

_FILLED = 0.75  # The walker takes at least this share of a side that was cropped to fit.
_WIDEST_WINDOW = 1.0  # In body heights. No stride needs more.
_MIDDLE = (0.25, 0.75)  # Shares of the picture's width.


class Boxes(NamedTuple):
    """The walker's bounding box in each frame. Every field is (frames,), in pixels."""

    left: Array
    width: Array
    height: Array
    centre: Array  # The column of the upper half's centroid.
    frame_height: Array
    frame_width: Array

    def of(self, frames: Array) -> "Boxes":
        """The boxes of the frames that an index or a mask selects."""
        return Boxes(*(values[frames] for values in self))


def touches_side(boxes: Boxes) -> Array:
    """Whether the walker reaches the left or right edge, as (frames,) booleans."""
    return np.asarray((boxes.left == 0) | (boxes.left + boxes.width == boxes.frame_width))


def are_crops(boxes: Boxes) -> bool:
    """Whether the pictures follow the walker, so that touching their side cuts nothing off."""
    if median(boxes.height / boxes.frame_height) < _FILLED:
        return False
    # A crop to the walker's own box is filled from side to side in every phase of the stride.
    if median(boxes.width / boxes.frame_width) >= _FILLED:
        return True
    # A window of fixed size keeps the walker in its middle, whereas a narrow scene is crossed.
    is_narrow = median(boxes.frame_width / boxes.height) <= _WIDEST_WINDOW
    leftmost, rightmost = np.percentile(boxes.centre / boxes.frame_width, [5, 95])
    return bool(is_narrow and _MIDDLE[0] <= leftmost and rightmost <= _MIDDLE[1])
