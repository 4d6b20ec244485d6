"""From changed pixels to the one figure that may be the walker."""

from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import UnusableFrameError
from gaitcli.video.background import Explained
from gaitcli.video.camera import CAMERA_MOVES
from gaitcli.video.foreground import box, changed_pixels

SEVERAL = "several people at once"

_LEAST_HEIGHT = 24  # Pixels.
_MOST_CHANGED = 0.35  # Of the picture.
_MOST_UNEXPLAINED = 8  # Grey levels, in coarse detail. A tripod leaves two, a steady hand six.
_OTHER_PERSON = 0.3  # Of the largest figure's area; and half its height.
_GHOST_EDGES = 1.5  # How much sharper a ghost's outline is in the background than in the frame.
_FAINTEST = 0.25  # Of the sharpest figure's outline. Anything fainter is a patch of light.
# In heights of the figure.
_GAPS, _UPRIGHT, _HOLES = 0.05, 0.075, 0.12
_SHOULDERS, _HIPS = 0.2, 0.52


class Figure(NamedTuple):
    """Something that stands in the scene."""

    mask: Array  # uint8 (height, width), 0 or 255, cut to its bounding box.
    left: int
    top: int


def figure_in(explained: Explained, sensitivity: float) -> Figure | None:
    """None for an empty scene. Raises `UnusableFrameError` if the frame cannot be trusted."""
    if _unexplained(explained) > _MOST_UNEXPLAINED:
        raise UnusableFrameError(CAMERA_MOVES)
    changed = changed_pixels(explained, sensitivity)
    if changed is None:
        return None
    if cv2.countNonZero(changed) > _MOST_CHANGED * changed.size:
        raise UnusableFrameError(CAMERA_MOVES)
    candidates = _figures(changed)
    outlines = [_outline(own, explained) for own in candidates]
    least = _FAINTEST * max([0, *outlines])
    figures = [own for own, outline in zip(candidates, outlines) if outline > least]
    if not figures:
        return None
    first, *others = figures
    for other in others:
        is_large = cv2.countNonZero(other.mask) > _OTHER_PERSON * cv2.countNonZero(first.mask)
        if is_large and 2 * len(other.mask) > len(first.mask):
            raise UnusableFrameError(SEVERAL)
    return first._replace(mask=_filled(first.mask))


def _unexplained(explained: Explained) -> float:
    """The detail that the background misses in most of the picture. Light and noise have none."""
    difference = explained.frame[0] - explained.background[0]
    coarse = cv2.blur(difference, (4, 4))[2::4, 2::4].copy()
    detail = np.abs(coarse - cv2.blur(coarse, (3, 3))).ravel()
    return float(np.partition(detail, len(detail) * 2 // 3)[len(detail) * 2 // 3])


def _figures(changed: Array) -> list[Figure]:
    """The largest first. Pieces above each other are one figure, as clothes may not show."""
    left, top, width, height = cv2.boundingRect(changed)
    if height < _LEAST_HEIGHT:
        return []
    gap, upright = (_odd(share * height) for share in (_GAPS, _UPRIGHT))
    mask = np.pad(changed[top : top + height, left : left + width], gap)
    round_gap = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap, gap))
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, round_gap)[gap:-gap, gap:-gap]
    # A shadow that the sun throws lies flat on the ground. Feet do too, but right by a leg.
    standing = cv2.morphologyEx(mask, cv2.MORPH_OPEN, box(1, upright))
    mask = mask & cv2.dilate(standing, box(upright, gap))

    joined = cv2.dilate(mask, box(gap, 3 * upright))
    _, pieces, about, _ = cv2.connectedComponentsWithStats(joined)
    figures = []
    for piece in (1 + np.argsort(-about[1:, cv2.CC_STAT_AREA])[:3]).tolist():
        own = mask * np.uint8(255) * (pieces == piece)
        x, y, own_width, own_height = cv2.boundingRect(own)
        if own_height >= _LEAST_HEIGHT:
            figures.append(Figure(own[y : y + own_height, x : x + own_width], left + x, top + y))
    return figures


def _odd(length: float) -> int:
    return max(3, int(length) | 1)


def _outline(figure: Figure, explained: Explained) -> float:
    """How sharp its edges are, in grey levels.

    Below zero it is a ghost: the gap left by somebody who stood long enough to become background.
    """
    height, width = figure.mask.shape
    rows, columns = np.s_[figure.top : figure.top + height, figure.left : figure.left + width]
    outline = figure.mask - cv2.erode(figure.mask, box(3, 1), borderValue=0)
    edges = (cv2.morphologyEx(own[0][rows], cv2.MORPH_GRADIENT, box(3, 1)) for own in explained)
    seen, empty = (cv2.mean(own[:, columns], outline)[0] for own in edges)
    return float(seen - empty / _GHOST_EDGES)


def _filled(mask: Array) -> Array:
    """With the holes of the upper body closed, where clothes matched the background."""
    height = len(mask)
    side = _odd(_HOLES * height)
    padded = np.pad(mask, 2 * side)
    shoulders, hips = (2 * side + int(share * height) for share in (_SHOULDERS, _HIPS))
    padded[:hips] = cv2.morphologyEx(padded[:hips], cv2.MORPH_CLOSE, box(side, 1))
    tall = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, box(1, 2 * side + 1))
    padded[shoulders:hips] = tall[shoulders:hips]
    smooth = cv2.threshold(cv2.GaussianBlur(padded, (3, 3), 0), 127, 255, cv2.THRESH_BINARY)[1]
    return smooth[2 * side : -2 * side, 2 * side : -2 * side].copy()
