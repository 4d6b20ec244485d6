"""What each frame would show without the walker.

The background is the median of some frames from the seconds around. For each frame it is shifted,
and its brightness is fitted, since cameras shake a little and change their exposure. `Camera` tells
such shake from a pan or a zoom, which no background can follow.
"""

from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.core.arrays import Array

CAMERA_MOVES = "the camera moves or zooms"

_WINDOW_SECONDS, _SAMPLES = 10, 31  # The median is of so many frames from so long a time.
_UPDATES_PER_WINDOW = 5
_MOST_WINDOW_FRAMES = 600  # Bounds the memory at high frame rates.
_FITTED_PIXELS = 1500  # A grid of about so many pixels is enough to fit the shift and the light.
_SETTLED_PIXELS = 0.25  # Up to this, a shift is as good as a multiple of the gradient.
_MOST_STEPS = 6
_MOST_SHIFT = 0.05  # Of the picture's height.
_LEAST_SCALE = 3  # In grey levels. A compressed video may have no noise at all.
# Where a scene is too plain to show a shift or a gain, these keep it as it was.
_SHIFT_DAMPING, _GAIN_DAMPING = np.diag([20.0, 20.0]), np.diag([20_000, 0.01])

# For `Camera`.
_STEP_SECONDS = 0.19  # Between the frames that are compared.
_STEPS = 11  # Around a frame. Shake cancels out over so many.
_STEPS_KEPT = 500  # Frames are read ahead for the background, but by fewer steps than this.
_SIDE = 64  # Frames are compared as squares of so many pixels.
_MOST_SPEED = 0.05  # Sides a second, at the picture's corners.

_GRID = np.mgrid[7:_SIDE:10, 7:_SIDE:10].reshape(2, -1).T.astype(np.float32)
_CORNERS = np.array([[0, 0, 1], [0, _SIDE, 1], [_SIDE, 0, 1], [_SIDE, _SIDE, 1]])


class FrameAndBackground(NamedTuple):
    """A frame beside its background. Both are (planes, height, width), with brightness first."""

    frame: Array  # uint8
    background: Array  # float32, as it would look in this frame.


def with_backgrounds(
    frames: Iterable[Array], rate: float
) -> Iterator[Callable[[], FrameAndBackground]]:
    """For each of the uint8 `frames` (planes, height, width), a call that fits its background.

    There are `rate` frames a second. Make each call before taking the next, or skip it.
    """
    window = int(np.clip(_WINDOW_SECONDS * rate, _SAMPLES, _MOST_WINDOW_FRAMES))
    stride, source = window // _UPDATES_PER_WINDOW, iter(frames)
    waiting = deque(islice(source, window))
    if not waiting:
        return
    step = ceil(len(waiting) / _SAMPLES)
    first_samples = list(islice(waiting, 0, None, step))
    # The samples are steadied against a first, blurred background, which makes the next one sharp.
    background = _Background(_pixel_medians(first_samples))
    samples = deque(map(background.steadied, first_samples), maxlen=len(first_samples))
    frames_read, ended = len(waiting), len(waiting) < window
    while waiting:
        background = _Background(_pixel_medians(samples), background.shift)
        keep = 0 if ended else (window - stride) // 2
        while len(waiting) > keep:
            yield partial(background.fitted_to, waiting.popleft())
        arrived = list(islice(source, stride))
        shift = background.shift
        samples.extend(map(background.steadied, arrived[-frames_read % step :: step]))
        background.shift = shift
        waiting.extend(arrived)
        frames_read, ended = frames_read + len(arrived), len(arrived) < stride


def _pixel_medians(samples: Iterable[Array]) -> Array:
    """The median of uint8 arrays, found bit by bit, which is ten times as fast as sorting."""
    stack = np.array(list(samples))
    median = np.zeros_like(stack[0])
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):
        at_least = (stack >= median + np.uint8(bit)).view(np.uint8).sum(0, dtype=np.uint8)
        median += (at_least > len(stack) // 2) * np.uint8(bit)
    return median


class _Background:
    """A picture of the empty scene, which is fitted to one frame after another."""

    def __init__(self, planes: Array, shift: Array | None = None) -> None:
        self._planes = planes.astype(np.float32)
        self.shift = np.zeros(2) if shift is None else shift  # (x, y), of the latest frame.
        _, height, width = planes.shape
        gap = max(1, round((height * width / _FITTED_PIXELS) ** 0.5))
        self._grid = (slice(gap, -gap, gap), slice(gap, -gap, gap))
        down, across = np.mgrid[:height, :width][(slice(None), *self._grid)]
        self._points = np.dstack([across, down]).astype(np.float32)
        smooth, detail = _smooth_and_detail(self._planes[0])
        slopes = [cv2.Sobel(detail, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
        self._terms = np.dstack([smooth, detail, *slopes])

    def _fit(self, frame: Array) -> tuple[float, float]:
        """Updates `shift`, and returns the gain and the offset of the frame's brightness."""
        images = _smooth_and_detail(frame[0].astype(np.float32))
        smooth, detail = (image[self._grid].ravel() for image in images)
        most = _MOST_SHIFT * frame.shape[1]
        # Only fine detail shows the shift. A shadow on a wall would pass for one.
        for _ in range(_MOST_STEPS):
            points = self._points - self.shift.astype(np.float32)
            moved = cv2.remap(
                self._terms, points, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
            )
            terms = moved.reshape(-1, 4).T
            change = _robust_fit(terms[2:], detail - terms[1], _SHIFT_DAMPING)
            self.shift = np.clip(self.shift - change, -most, most)
            if abs(change).max() < _SETTLED_PIXELS:
                break
        lighting = np.array([terms[0], np.ones_like(smooth)])
        gain, offset = _robust_fit(lighting, smooth - terms[0], _GAIN_DAMPING).tolist()
        return 1 + gain, offset

    def fitted_to(self, frame: Array) -> FrameAndBackground:
        """The frame, with the background as it would look in it."""
        gain, offset = self._fit(frame)
        background = _shifted(self._planes, self.shift)
        background[0] *= gain
        background[0] += offset
        for plane, seen in zip(background[1:], frame[1:]):  # The white balance drifts too.
            plane += quick_median(seen[self._grid] - plane[self._grid])
        return FrameAndBackground(frame, background)

    def steadied(self, frame: Array) -> Array:
        """The frame as it would look without shake, at the background's brightness."""
        gain, offset = self._fit(frame)
        planes = _shifted(frame.astype(np.float32), -self.shift)
        planes[0] = (planes[0] - offset) / max(gain, 0.2)
        return np.asarray(np.rint(planes).clip(0, 255), np.uint8)


def _shifted(planes: Array, shift: Array) -> Array:
    moved = np.array([[1, 0, shift[0]], [0, 1, shift[1]]])
    out = np.empty_like(planes)
    for plane, shifted in zip(planes, out):
        cv2.warpAffine(
            plane, moved, plane.shape[::-1], shifted, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE
        )
    return out


def _smooth_and_detail(image: Array) -> tuple[Array, Array]:
    smooth = cv2.blur(image, (3, 3))
    return smooth, smooth - cv2.blur(smooth, (9, 9))


def quick_median(values: Array) -> float:
    """The upper median of `values` of any shape, without the checks that slow `np.median` down."""
    return float(np.partition(values.ravel(), values.size // 2)[values.size // 2])


def _robust_fit(terms: Array, target: Array, damping: Array) -> Array:
    """The weights (2,) of `terms` (2, pixels) that give `target` (pixels,), but for outliers."""
    residuals = target - quick_median(target)
    for _ in range(2):
        scale = max(4 * quick_median(abs(residuals)), _LEAST_SCALE)
        weighted = terms / (1 + (residuals / scale) ** 2) ** 2
        (a, b), (_, d) = (weighted @ terms.T + damping).tolist()
        first, second = (weighted @ target).tolist()
        weights = np.array([d * first - b * second, a * second - b * first], "f4") / (a * d - b * b)
        residuals = target - weights @ terms
    return np.asarray(weights)


class Camera:
    """Watches the frames as they are read, and tells whether the camera moved lately."""

    def __init__(self) -> None:
        self._latest: Array | None = None
        self._seconds: deque[float] = deque(maxlen=_STEPS_KEPT)
        self._velocities: deque[Array] = deque(maxlen=_STEPS_KEPT)  # Of the four corners.
        self._last_answer: tuple[float, bool] | None = None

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
        if not self._last_answer or self._last_answer[0] != self._seconds[step]:
            first = max(0, min(step - _STEPS // 2, len(self._seconds) - _STEPS))
            steady = np.median(list(self._velocities)[first : first + _STEPS], axis=0)
            self._last_answer = self._seconds[step], bool(abs(steady).max() > _MOST_SPEED * _SIDE)
        return self._last_answer[1]


def _corner_shifts(before: Array, after: Array) -> Array:
    """(4, 2), in pixels. Zero unless half of the picture moves as one, which no walker does."""
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, _GRID, _GRID.copy(), winSize=(9, 9), maxLevel=2
    )
    tracked = status.ravel() > 0
    if 2 * tracked.sum() > len(_GRID):
        motion, agrees = cv2.estimateAffine2D(
            _GRID[tracked], moved[tracked], ransacReprojThreshold=0.5, maxIters=30
        )
        if motion is not None and 2 * agrees.sum() > len(_GRID):
            return np.asarray(_CORNERS @ motion.T - _CORNERS[:, :2])
    return np.zeros((4, 2))
