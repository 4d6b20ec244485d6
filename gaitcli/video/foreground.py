"""The pixels in which a frame differs from its background by more than noise and shadow."""

from functools import cache

import cv2
import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.video.background import Explained, middle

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


@cache
def box(width: int, height: int) -> Array:
    """A rectangle to erode or dilate with."""
    return np.ones((height, width), np.uint8)


def changed_pixels(explained: Explained, sensitivity: float) -> Array | None:
    """uint8 (height, width), 1 where something has come into the scene; None if nothing has.

    A higher `sensitivity` lowers all thresholds in proportion.
    """
    frame, background = (_blurred(planes) for planes in explained)
    seen, empty = frame[0] + _BLACK, cv2.max(background[0], 0) + _BLACK
    colour = _colour_change(frame, background)
    plain_difference = cv2.absdiff(seen, empty)
    noise = max(1.48 * middle(plain_difference[_SPARSE]), _LEAST_NOISE)
    # Most frames of a long video show nobody, and end here.
    largest = plain_difference if colour is None else cv2.max(plain_difference, colour)
    least = _SURE * min(noise, 3) / sensitivity
    if cv2.countNonZero(cv2.compare(largest, least, cv2.CMP_GT)) < 4 * _LEAST_SEED_PIXELS:
        return None

    lit = empty * _lighting(cv2.log(cv2.divide(seen, empty)), colour)
    difference = cv2.absdiff(seen, lit)
    if colour is not None:
        difference = cv2.magnitude(difference, colour)
    noise = max(1.48 * middle(difference[_SPARSE]), _LEAST_NOISE)
    deviations = difference / cv2.max((lit - _BLACK) * _LEAST_RELATIVE_NOISE, noise) * sensitivity

    within_edge = difference > _EDGE_LEVEL * cv2.dilate(difference, box(3, 3))
    likely = ((deviations > _LIKELY) & within_edge).view(np.uint8)
    sure = likely & (deviations > _SURE)
    places = np.flatnonzero(sure.view(bool))
    pieces = cv2.connectedComponents(sure)[1].take(places)
    seeds = places[np.bincount(pieces)[pieces] >= _LEAST_SEED_PIXELS]
    if not len(seeds):
        return None
    mask = np.zeros_like(sure)
    mask.put(seeds, 1)
    for _ in range(_REACH):
        mask = cv2.dilate(mask, box(3, 3)) & likely
    return mask


def _blurred(planes: Array) -> list[Array]:
    return [cv2.GaussianBlur(own.astype(np.float32, copy=False), (5, 5), _BLUR) for own in planes]


def _colour_change(frame: list[Array], background: list[Array]) -> Array | None:
    """(height, width), in grey levels; None for a video without colour."""
    if len(frame) == 1:
        return None
    # A shadow fades a colour as much as it darkens it, which is no change.
    fading = cv2.min(cv2.divide(frame[0] + _BLACK, cv2.max(background[0], 0) + _BLACK), 1)
    changes = [own - 128 - (old - 128) * fading for own, old in zip(frame[1:], background[1:])]
    return np.asarray(_COLOUR_WEIGHT * cv2.magnitude(*changes))


def _lighting(ratio: Array, colour: Array | None) -> Array:
    """How much brighter each place of the scene is than usual: (height, width), around 1.

    `ratio` is the logarithm of the frame over the background. A shadow is what can be reached from
    the picture's border without crossing an edge, since a walker has an outline and it has none.
    Its depth is carried on from there to the pixels that the walker hides.
    """
    across = cv2.Sobel(ratio, -1, 1, 0, scale=1 / 8)
    slope = cv2.magnitude(across, cv2.Sobel(ratio, -1, 0, 1, scale=_VERTICAL_WEIGHT / 8))
    steepest = max(_STEEPEST_IN_NOISE * middle(slope[_SPARSE]), _STEEPEST_SHADOW)
    calm = cv2.inRange(ratio, _DARKEST_SHADOW, _BRIGHTEST_LIGHT) & (slope < steepest)
    if colour is not None:
        calm &= colour < max(4 * middle(colour[_SPARSE]), 8)
    # Narrowing it closes the small gaps in an outline, through which a coat would become shadow.
    framed = cv2.copyMakeBorder(
        cv2.erode(calm, box(5, 1)), 1, 1, 1, 1, cv2.BORDER_CONSTANT, None, 1
    )
    cv2.floodFill(framed, None, (0, 0), 2)
    ground = cv2.dilate(framed[1:-1, 1:-1] >> 1, box(3, 3)).astype(np.float32)

    sums, weights = cv2.blur(ratio * ground, (7, 3)), cv2.blur(ground, (7, 3))
    sums, weights = (cv2.scaleAdd(cv2.blur(own, (15, 15)), 0.1, own) for own in (sums, weights))
    return np.asarray(cv2.exp(sums / (weights + 0.004)))
