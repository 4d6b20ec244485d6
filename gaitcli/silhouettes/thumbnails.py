"""Small copies of a sequence's frames, on which it is judged as a whole."""

import cv2
import numpy as np

from gaitcli.arrays import Array

ROWS = 32


def thumbnails(frames: Array) -> Array:
    """uint8 frames (frames, height, width) as float32 (frames, ROWS, columns) in 0..1.

    The aspect is kept, so a column is as wide as a row is high.
    """
    count, height, width = frames.shape
    columns = max(1, round(width * ROWS / height))
    # The frames are stacked into one tall picture, so that one call shrinks them all.
    stacked = frames.reshape(-1, width)
    small = cv2.resize(stacked, (columns, count * ROWS), interpolation=cv2.INTER_AREA)
    return small.reshape(count, ROWS, columns) * np.float32(1 / 255)
