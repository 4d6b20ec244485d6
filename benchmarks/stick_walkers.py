"""A walker with two identical legs, so that a step looks exactly like a cycle."""

import cv2
import numpy as np

from gaitcli.core.arrays import Array


def stick_walker(count: int, cycle: float = 20, swing: float = 0.42) -> Array:
    """uint8 frames (count, height, width) from the side, with `cycle` frames in two steps.

    `swing` is the legs' largest angle, in radians.
    """
    frames = np.zeros((count, 110, 60 + 2 * count + 60), np.uint8)
    for time, frame in enumerate(frames):
        x, angle = 60 + 2 * (count - time), swing * np.sin(2 * np.pi * time / cycle)
        cv2.circle(frame, (x, 15), 7, 255, -1)
        cv2.rectangle(frame, (x - 7, 22), (x + 7, 56), 255, -1)
        for side in (1, -1):
            foot = (round(x + 44 * side * np.sin(angle)), round(54 + 44 * np.cos(angle)))
            cv2.line(frame, (x, 54), foot, 255, 6)
    return frames
