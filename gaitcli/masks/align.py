"""Alignment: scaling the walker to the full height, with a chosen centre on the middle column."""

from functools import lru_cache
from math import ceil

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gaitcli.core.arrays import Array
from gaitcli.core.settings import TemplateSettings

_BILINEAR_FROM_SOURCE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_TOP_PARTS = {
    "upper": 2,
    "head": 6,
    "body": 1,
}  # The top half, sixth or all of the body is centred.
# OpenGait puts the median on column 32 of 64, half a pixel past the middle. In body heights:
_OPENGAIT_OFFSET = 0.5 / 64


def align(
    bodies: list[Array], out: Array, centre: str = "upper", stretch: float = 1
) -> list[float]:
    """Draws each body (rows, columns; cropped, 0 or 255) at full height, and centred.

    `out` is uint8 (bodies, height, width). Bodies are drawn `stretch` times as wide as they are.
    Returns the column of the `centre` in each body.
    """
    _, height, width = out.shape
    centres = [_centre_column(body, centre) for body in bodies]
    sources, warps = [], []
    for body, column in zip(bodies, centres):
        step = len(body) / height  # Pixels of the body for each pixel of the result.
        if step > 2:
            # Bilinear sampling would skip whole pixels, so average blocks of them first.
            block = int(step)
            body = _block_means(body, block)
            step, column = step / block, (column + 0.5) / block - 0.5
        sources.append(body)
        across = step / stretch
        warps.append((across, 0.0, column - across * (width - 1) / 2, 0.0, step, (step - 1) / 2))
    for source, to_source, frame in zip(sources, np.reshape(warps, (-1, 2, 3)), out):
        cv2.warpAffine(source, to_source, (width, height), frame, _BILINEAR_FROM_SOURCE)
    return centres


def _centre_column(body: Array, centre: str) -> float:
    """The column of the `body` (rows, columns) that belongs in the middle."""
    height, width = body.shape
    mass = cv2.reduce(
        body[: ceil(height / _TOP_PARTS[centre])], 0, cv2.REDUCE_SUM, None, cv2.CV_64F
    )
    if centre == "body":
        return float(median_columns(mass)[0] - _OPENGAIT_OFFSET * height)
    ((total, moment),) = mass.dot(_ones_and_columns(width)).tolist()
    return float(moment / total)


def _block_means(body: Array, block: int) -> Array:
    height, width = body.shape
    body = cv2.copyMakeBorder(body, 0, -height % block, 0, -width % block, cv2.BORDER_CONSTANT)
    return cv2.resize(body, None, fx=1 / block, fy=1 / block, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=1024)
def _ones_and_columns(width: int) -> Array:
    """(width, 2): a product with this gives a row's sum and its first moment."""
    return np.column_stack([np.ones(width), np.arange(width)])


def median_columns(mass: Array) -> Array:
    """(frames,): the fractional column that halves each row of `mass` (frames, width)."""
    cumulative = mass.cumsum(1)
    half, frames = cumulative[:, -1] / 2, np.arange(len(mass))
    columns = (cumulative < half[:, None]).sum(1)
    surplus = (cumulative[frames, columns] - half) / mass[frames, columns].clip(1)
    return np.asarray(columns + 0.5 - surplus)


def centred(frames: Array, centre: str, width: int) -> Array:
    """Aligned uint8 `frames` (frames, height, any width) shifted sideways to put `centre` midway.

    The result is float32 (frames, height, width) in 0..255, by linear interpolation with zero
    outside. A frame that is empty at its `centre` stays where it is.
    """
    count, height, old_width = frames.shape
    mass = frames[:, : ceil(height / _TOP_PARTS[centre])].sum(1, dtype=np.float32)
    total, moment = (mass @ _ones_and_columns(old_width)).T
    columns = moment / total.clip(1)
    if centre == "body":
        columns = (median_columns(mass) - _OPENGAIT_OFFSET * height).clip(0)
    columns = np.where(total > 0, columns, (old_width - 1) / 2)
    margin = width // 2 + 2
    lefts, fractions = np.divmod(columns - (width - 1) / 2 + margin, 1)
    padded = cv2.copyMakeBorder(frames.reshape(-1, old_width), 0, 0, margin, margin, 0)
    windows = sliding_window_view(padded.reshape(count, height, -1), width + 1, axis=2)
    wide = windows[np.arange(count), :, lefts.astype(int)].astype(np.float32).reshape(count, -1)
    # Interpolating along whole frames is quicker than along rows, and spoils only a spare column.
    change = wide[:, 1:] - wide[:, :-1]
    change *= fractions.astype(np.float32)[:, None]
    wide[:, :-1] += change
    return wide.reshape(count, height, -1)[:, :, :width]


def reframed(frames: Array, settings: TemplateSettings) -> Array:
    """Aligned uint8 `frames` (frames, height, width) at the settings' centre, window and size."""
    _, height, old_width = frames.shape
    width = old_width
    if settings.window:
        width = max(1, round(height * settings.window[1] / settings.window[0]))
    if settings.centre:
        frames = np.rint(centred(frames, settings.centre, width)).astype(np.uint8)
    elif width != old_width:  # Both sides are cut, or padded, alike.
        margin = max(0, width - old_width)
        left = (old_width + 2 * margin - width) // 2
        frames = np.pad(frames, ((0, 0), (0, 0), (margin, margin)))[:, :, left : left + width]
    if settings.size and settings.size != frames.shape[1:]:
        frames = np.array([resize(frame, settings.size) for frame in frames])
    return np.ascontiguousarray(frames)


def mirrored(frames: Array, centre: str | None) -> Array:
    """Aligned uint8 `frames` (frames, height, width) facing the other way, about their `centre`."""
    flipped = cv2.flip(frames.reshape(-1, frames.shape[2]), 1).reshape(frames.shape)
    if centre == "body":  # It lies beside the middle, so flipping has moved it.
        return np.asarray(np.rint(centred(flipped, centre, frames.shape[2])), np.uint8)
    return np.asarray(flipped)


def resize(image: Array, size: tuple[int, int]) -> Array:
    """`image` (height, width) at `size`: area averaging when shrinking, else bilinear."""
    if image.shape == size:
        return image
    shrinking = size[0] <= image.shape[0] and size[1] <= image.shape[1]
    interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, size[::-1], interpolation=interpolation)
