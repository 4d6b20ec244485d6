"""Scaling and centring."""

from functools import lru_cache

import cv2
import numpy as np

from gaitcli.arrays import Array


def align(body: Array, out: Array) -> float:
    """Draws `body` (cropped, 0 or 255) into `out` at full height, its upper half centred.

    Returns the column of the upper half's centroid in `body`.
    """
    height, width = body.shape
    mass = cv2.reduce(body[: (height + 1) // 2], 0, cv2.REDUCE_SUM, dtype=cv2.CV_64F)
    ((total, moment),) = mass.dot(_ones_and_columns(width)).tolist()
    centre: float = moment / total
    step, column = height / out.shape[0], centre
    if step > 2:
        # Bilinear sampling would skip whole pixels, so average blocks of them first.
        block = int(step)
        body = cv2.copyMakeBorder(body, 0, -height % block, 0, -width % block, cv2.BORDER_CONSTANT)
        body = cv2.resize(body, None, fx=1 / block, fy=1 / block, interpolation=cv2.INTER_AREA)
        step, column = step / block, (centre + 0.5) / block - 0.5
    left = column - step * (out.shape[1] - 1) / 2
    to_source = np.array((step, 0.0, left, 0.0, step, (step - 1) / 2)).reshape(2, 3)
    cv2.warpAffine(body, to_source, out.shape[::-1], out, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return centre


@lru_cache(maxsize=1024)
def _ones_and_columns(width: int) -> Array:
    return np.column_stack([np.ones(width), np.arange(width)])


def resize(image: Array, size: tuple[int, int]) -> Array:
    """Area averaging when shrinking, bilinear when enlarging."""
    if image.shape == size:
        return image
    shrinking = size[0] <= image.shape[0] and size[1] <= image.shape[1]
    how = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, size[::-1], interpolation=how)
