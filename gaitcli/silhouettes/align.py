"""Scaling and centring."""

from functools import lru_cache

import cv2
import numpy as np

from gaitcli.core.arrays import Array

_BILINEAR_FROM_SOURCE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def align(bodies: list[Array], out: Array) -> list[float]:
    """Draws each body (rows, columns; cropped, 0 or 255) at full height, its upper half centred.

    `out` is uint8 (bodies, height, width). Returns the column of that centre in each body.
    """
    _, height, width = out.shape
    centres = [_upper_centre(body) for body in bodies]
    sources, warps = [], []
    for body, column in zip(bodies, centres):
        step = len(body) / height
        if step > 2:
            # Bilinear sampling would skip whole pixels, so average blocks of them first.
            block = int(step)
            body = _block_means(body, block)
            step, column = step / block, (column + 0.5) / block - 0.5
        sources.append(body)
        warps.append((step, 0.0, column - step * (width - 1) / 2, 0.0, step, (step - 1) / 2))
    for source, to_source, frame in zip(sources, np.reshape(warps, (-1, 2, 3)), out):
        cv2.warpAffine(source, to_source, (width, height), frame, _BILINEAR_FROM_SOURCE)
    return centres


def _upper_centre(body: Array) -> float:
    """The column of the centroid of the body's upper half."""
    height, width = body.shape
    mass = cv2.reduce(body[: (height + 1) // 2], 0, cv2.REDUCE_SUM, None, cv2.CV_64F)
    ((total, moment),) = mass.dot(_ones_and_columns(width)).tolist()
    return float(moment / total)


def _block_means(body: Array, block: int) -> Array:
    height, width = body.shape
    body = cv2.copyMakeBorder(body, 0, -height % block, 0, -width % block, cv2.BORDER_CONSTANT)
    return cv2.resize(body, None, fx=1 / block, fy=1 / block, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=1024)
def _ones_and_columns(width: int) -> Array:
    return np.column_stack([np.ones(width), np.arange(width)])


def resize(image: Array, size: tuple[int, int]) -> Array:
    """`image` (height, width) at `size`: area averaging when shrinking, else bilinear."""
    if image.shape == size:
        return image
    shrinking = size[0] <= image.shape[0] and size[1] <= image.shape[1]
    how = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, size[::-1], interpolation=how)
