"""Finding the figure that may be the walker, in one frame beside its background.

`figure_in` takes the pixels that differ by more than noise and shadow, joins them into figures,
and chooses one.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import UnusableFrameError
from gaitcli.video.background import CAMERA_MOVES, FrameAndBackground, quick_median

SEVERAL = "several people at once"

_BLUR = 0.7  # Pixels.
_BLACK = 10  # Added to grey levels, so that their ratios stay steady in the dark.
_COLOUR_WEIGHT = 1.5  # Of a difference in colour, against one in brightness.
_SPARSE = np.s_[::3, ::3]  # Enough pixels for a median.

# Light and shadow, in the logarithm of the frame over the background.
_DARKEST_SHADOW, _BRIGHTEST_LIGHT = -1.2, 0.06
_STEEPEST_SHADOW = 0.05  # For each pixel, or else...
_STEEPEST_IN_NOISE = 3  # ...this many times the usual slope.
_VERTICAL_WEIGHT = 0.2  # Shadows on the floor have sharp edges too, but those lie flat.

# Thresholds in deviations of the noise, which is at least so many grey levels and such a share.
_SURE, _LIKELY = 5, 2.5
_LEAST_NOISE, _LEAST_RELATIVE_NOISE = 1.2, 0.024
_EDGE_LEVEL = 0.4  # A blurred edge is cut at this share of the contrast beside it.
_LEAST_SEED_PIXELS = 12
_REACH = 5  # Pixels, by which sure foreground grows into likely foreground.

# Which figures count.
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


def figure_in(pair: FrameAndBackground, sensitivity: float) -> Figure | None:
    """The largest figure, or None. A moving camera or a crowd raises `UnusableFrameError`."""
    if _unexplained(pair) > _MOST_UNEXPLAINED:
        raise UnusableFrameError(CAMERA_MOVES)
    changed = _changed_pixels(pair, sensitivity)
    if changed is None:
        return None
    if cv2.countNonZero(changed) > _MOST_CHANGED * changed.size:
        raise UnusableFrameError(CAMERA_MOVES)
    candidates = _figures(changed)
    sharpnesses = [_edge_sharpness(candidate, pair) for candidate in candidates]
    least = _FAINTEST * max([0, *sharpnesses])
    figures = [candidate for candidate, value in zip(candidates, sharpnesses) if value > least]
    if not figures:
        return None
    first, *others = figures
    for other in others:
        is_large = cv2.countNonZero(other.mask) > _OTHER_PERSON * cv2.countNonZero(first.mask)
        if is_large and 2 * len(other.mask) > len(first.mask):
            raise UnusableFrameError(SEVERAL)
    return first._replace(mask=_filled(first.mask))


def _changed_pixels(pair: FrameAndBackground, sensitivity: float) -> Array | None:
    """uint8 (height, width), 1 where something has come into the scene; None if nothing has.

    A higher `sensitivity` lowers all thresholds in proportion.
    """
    frame, background = (_blurred(planes) for planes in pair)
    seen, empty = frame[0] + _BLACK, cv2.max(background[0], 0) + _BLACK
    colour = _colour_change(frame, background)
    plain_difference = cv2.absdiff(seen, empty)
    noise = max(1.48 * quick_median(plain_difference[_SPARSE]), _LEAST_NOISE)
    # Most frames of a long video show nobody, and end here.
    largest = plain_difference if colour is None else cv2.max(plain_difference, colour)
    least = _SURE * min(noise, 3) / sensitivity
    if cv2.countNonZero(cv2.compare(largest, least, cv2.CMP_GT)) < 4 * _LEAST_SEED_PIXELS:
        return None

    lit = empty * _lighting(cv2.log(cv2.divide(seen, empty)), colour)
    difference = cv2.absdiff(seen, lit)
    if colour is not None:
        difference = cv2.magnitude(difference, colour)
    noise = max(1.48 * quick_median(difference[_SPARSE]), _LEAST_NOISE)
    deviations = difference / cv2.max((lit - _BLACK) * _LEAST_RELATIVE_NOISE, noise) * sensitivity

    within_edge = difference > _EDGE_LEVEL * cv2.dilate(difference, _box(3, 3))
    likely = ((deviations > _LIKELY) & within_edge).view(np.uint8)
    sure = likely & (deviations > _SURE)
    sure_pixels = np.flatnonzero(sure.view(bool))
    pieces = cv2.connectedComponents(sure)[1].take(sure_pixels)
    seeds = sure_pixels[np.bincount(pieces)[pieces] >= _LEAST_SEED_PIXELS]
    if not len(seeds):
        return None
    mask = np.zeros_like(sure)
    mask.put(seeds, 1)
    for _ in range(_REACH):
        mask = cv2.dilate(mask, _box(3, 3)) & likely
    return mask


def _blurred(planes: Array) -> list[Array]:
    return [
        cv2.GaussianBlur(plane.astype(np.float32, copy=False), (5, 5), _BLUR) for plane in planes
    ]


def _colour_change(frame: list[Array], background: list[Array]) -> Array | None:
    """(height, width), in grey levels; None for a video without colour."""
    if len(frame) == 1:
        return None
    # A shadow fades a colour as much as it darkens it, which is no change.
    fading = cv2.min(cv2.divide(frame[0] + _BLACK, cv2.max(background[0], 0) + _BLACK), 1)
    changes = [new - 128 - (old - 128) * fading for new, old in zip(frame[1:], background[1:])]
    return np.asarray(_COLOUR_WEIGHT * cv2.magnitude(*changes))


def _lighting(ratio: Array, colour: Array | None) -> Array:
    """How much brighter each place of the scene is than usual: (height, width), around 1.

    `ratio` is the logarithm of the frame over the background. A shadow is what can be reached from
    the picture's border without crossing an edge, since only a walker has a sharp outline.
    The shadow's depth is extended from there to the pixels that the walker hides.
    """
    across = cv2.Sobel(ratio, -1, 1, 0, scale=1 / 8)
    slope = cv2.magnitude(across, cv2.Sobel(ratio, -1, 0, 1, scale=_VERTICAL_WEIGHT / 8))
    steepest = max(_STEEPEST_IN_NOISE * quick_median(slope[_SPARSE]), _STEEPEST_SHADOW)
    calm = cv2.inRange(ratio, _DARKEST_SHADOW, _BRIGHTEST_LIGHT) & (slope < steepest)
    if colour is not None:
        calm &= colour < max(4 * quick_median(colour[_SPARSE]), 8)
    # Narrowing it closes the small gaps in an outline, through which a coat would become shadow.
    framed = cv2.copyMakeBorder(
        cv2.erode(calm, _box(5, 1)), 1, 1, 1, 1, cv2.BORDER_CONSTANT, None, 1
    )
    cv2.floodFill(framed, None, (0, 0), 2)
    ground = cv2.dilate(framed[1:-1, 1:-1] >> 1, _box(3, 3)).astype(np.float32)

    sums, weights = cv2.blur(ratio * ground, (7, 3)), cv2.blur(ground, (7, 3))
    sums, weights = (
        cv2.scaleAdd(cv2.blur(image, (15, 15)), 0.1, image) for image in (sums, weights)
    )
    return np.asarray(cv2.exp(sums / (weights + 0.004)))


def _unexplained(pair: FrameAndBackground) -> float:
    """The detail that the background misses in most of the picture. Light and noise have none."""
    difference = pair.frame[0] - pair.background[0]
    coarse = cv2.blur(difference, (4, 4))[2::4, 2::4].copy()
    detail = np.abs(coarse - cv2.blur(coarse, (3, 3))).ravel()
    return float(np.partition(detail, len(detail) * 2 // 3)[len(detail) * 2 // 3])


def _figures(changed: Array) -> list[Figure]:
    """The figures, largest first. Pieces above each other are joined, as clothes may not show."""
    left, top, width, height = cv2.boundingRect(changed)
    if height < _LEAST_HEIGHT:
        return []
    gap, upright = (_odd(share * height) for share in (_GAPS, _UPRIGHT))
    mask = np.pad(changed[top : top + height, left : left + width], gap)
    round_gap = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap, gap))
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, round_gap)[gap:-gap, gap:-gap]
    # A shadow that the sun throws lies flat on the ground. Feet do too, but right by a leg.
    standing = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _box(1, upright))
    mask = mask & cv2.dilate(standing, _box(upright, gap))

    joined = cv2.dilate(mask, _box(gap, 3 * upright))
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(joined)
    figures = []
    for piece in (1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:3]).tolist():
        piece_mask = mask * np.uint8(255) * (pieces == piece)
        x, y, piece_width, piece_height = cv2.boundingRect(piece_mask)
        if piece_height >= _LEAST_HEIGHT:
            figures.append(
                Figure(piece_mask[y : y + piece_height, x : x + piece_width], left + x, top + y)
            )
    return figures


def _odd(length: float) -> int:
    return max(3, int(length) | 1)


def _edge_sharpness(figure: Figure, pair: FrameAndBackground) -> float:
    """How sharp the figure's edges are, in grey levels.

    Below zero it is a ghost: the gap left by somebody who stood long enough to become background.
    """
    height, width = figure.mask.shape
    rows, columns = np.s_[figure.top : figure.top + height, figure.left : figure.left + width]
    outline = figure.mask - cv2.erode(figure.mask, _box(3, 1), borderValue=0)
    edges = (cv2.morphologyEx(image[0][rows], cv2.MORPH_GRADIENT, _box(3, 1)) for image in pair)
    seen, empty = (cv2.mean(image[:, columns], outline)[0] for image in edges)
    return float(seen - empty / _GHOST_EDGES)


def _filled(mask: Array) -> Array:
    """With the holes of the upper body closed, where clothes matched the background."""
    height = len(mask)
    side = _odd(_HOLES * height)
    padded = np.pad(mask, 2 * side)
    shoulders, hips = (2 * side + int(share * height) for share in (_SHOULDERS, _HIPS))
    padded[:hips] = cv2.morphologyEx(padded[:hips], cv2.MORPH_CLOSE, _box(side, 1))
    tall = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, _box(1, 2 * side + 1))
    padded[shoulders:hips] = tall[shoulders:hips]
    smooth = cv2.threshold(cv2.GaussianBlur(padded, (3, 3), 0), 127, 255, cv2.THRESH_BINARY)[1]
    return smooth[2 * side : -2 * side, 2 * side : -2 * side].copy()


@cache
def _box(width: int, height: int) -> Array:
    """A rectangle to erode or dilate with."""
    return np.ones((height, width), np.uint8)
