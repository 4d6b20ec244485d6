"""Telling a camera that pans or zooms from one that only shakes."""

from bisect import bisect
from collections import deque

import cv2
import numpy as np

from gaitcli.core.arrays import Array

CAMERA_MOVES = "the camera moves or zooms"

_STEP_SECONDS = 0.19  # Between the frames that are compared.
_STEPS = 11  # Around a frame. Shake cancels out over so many.
_STEPS_KEPT = 500  # More than the background is ahead of the frame that it explains.
_SIDE = 64  # Frames are compared as squares of so many pixels.
_MOST_SPEED = 0.05  # Sides a second, at the picture's corners.

_GRID = np.mgrid[7:_SIDE:10, 7:_SIDE:10].reshape(2, -1).T.astype(np.float32)
_CORNERS = np.array([[0, 0, 1], [0, _SIDE, 1], [_SIDE, 0, 1], [_SIDE, _SIDE, 1]])


class Camera:
    """Watches the frames as they are read, and answers for those of the last minute."""

    def __init__(self) -> None:
        self._latest: Array | None = None
        self._seconds: deque[float] = deque(maxlen=_STEPS_KEPT)
        self._velocities: deque[Array] = deque(maxlen=_STEPS_KEPT)  # Of the four corners.
        self._answered: tuple[float, bool] | None = None

    def watch(self, seconds: float, brightness: Array) -> None:
        """`brightness` is a uint8 frame (height, width)."""
        if self._seconds and seconds - self._seconds[-1] < _STEP_SECONDS:
            return
        small = cv2.resize(brightness, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        # Only the detail is followed, since light and shadow wander under a fixed camera too.
        detail = cv2.addWeighted(small, 3, cv2.blur(small, (7, 7)), -3, 128)
        velocity = np.zeros((4, 2))
        if self._latest is not None:
            velocity = _corner_shifts(self._latest, detail) / (seconds - self._seconds[-1])
        self._latest = detail
        self._seconds.append(seconds)
        self._velocities.append(velocity)

    def moves(self, seconds: float) -> bool:
        """Whether the whole scene keeps moving in the two seconds around that time."""
        step = max(bisect(self._seconds, seconds) - 1, 0)
        if not self._answered or self._answered[0] != self._seconds[step]:
            first = max(0, min(step - _STEPS // 2, len(self._seconds) - _STEPS))
            steady = np.median(list(self._velocities)[first : first + _STEPS], axis=0)
            self._answered = self._seconds[step], bool(abs(steady).max() > _MOST_SPEED * _SIDE)
        return self._answered[1]


def _corner_shifts(before: Array, after: Array) -> Array:
    """(4, 2), in pixels. Zero unless half of the picture moves as one, which no walker does."""
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, _GRID, _GRID.copy(), winSize=(9, 9), maxLevel=2
    )
    found = is_found.ravel() > 0
    if 2 * found.sum() > len(_GRID):
        motion, agrees = cv2.estimateAffine2D(
            _GRID[found], moved[found], ransacReprojThreshold=0.5, maxIters=30
        )
        if motion is not None and 2 * agrees.sum() > len(_GRID):
            return np.asarray(_CORNERS @ motion.T - _CORNERS[:, :2])
    return np.zeros((4, 2))
