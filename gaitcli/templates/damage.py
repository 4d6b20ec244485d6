"""Synthetic bags, coats and segmentation faults, drawn on standardised templates."""

from collections.abc import Callable

import cv2
import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.templates.descriptor import HEIGHT, WIDTH

Uniform = Callable[[float, float], float]

# In body heights, from the middle column and from the top.
_X = ((np.arange(WIDTH) - (WIDTH - 1) / 2) / HEIGHT).astype(np.float32)[None, :]
_Y = ((np.arange(HEIGHT) + 0.5) / HEIGHT).astype(np.float32)[:, None]


def _sampled(template: Array, x: Array, y: Array) -> Array:
    places = np.empty((HEIGHT, WIDTH, 2), np.float32)
    places[..., 0], places[..., 1] = x * HEIGHT + (WIDTH - 1) / 2, y * HEIGHT - 0.5
    return cv2.remap(template, places, None, cv2.INTER_LINEAR)


def _ellipse(x: float, y: float, half_width: float, half_height: float) -> Array:
    """1 on the outline, 0 at the centre."""
    return np.sqrt(((_X - x) / half_width) ** 2 + ((_Y - y) / half_height) ** 2)


def _realigned(changed: Array, original: Array) -> Array:
    """Alignment keeps the upper half's centroid in place, so a bag shifts the whole body."""
    masses = [template[: HEIGHT // 2].sum(0) for template in (changed, original)]
    new, old = (mass @ _X[0] / (mass.sum() + 1e-6) for mass in masses)
    return _sampled(changed, _X + new - old, _Y)


def bag(template: Array, draw: Uniform) -> Array:
    """The template (64, 44) with a bag somewhere between the chest and the knees."""
    radius = _ellipse(draw(-0.15, 0.15), draw(0.25, 0.65), draw(0.04, 0.1), draw(0.06, 0.13))
    return _realigned(np.maximum(template, (3.5 - 3 * radius).clip(0, 1)), template)


def coat(template: Array, draw: Uniform) -> Array:
    """Wider on each side, from the shoulders to a hem."""
    cover = ((_Y - draw(0.08, 0.18)) / 0.06).clip(0, 1) * ((draw(0.5, 0.75) - _Y) / 0.05).clip(0, 1)
    left, right = (_sampled(template, _X + side * draw(0, 0.045) * cover, _Y) for side in (1, -1))
    return _realigned(np.maximum(template, np.maximum(left, right)), template)


def lost_feet(template: Array, draw: Uniform) -> Array:
    """Without the lowest few rows, and scaled back to the full height."""
    share = draw(0.9, 0.98)
    return _sampled(template, _X * share, _Y * share)


def tight_outline(template: Array, draw: Uniform) -> Array:
    """Thinner all round, as a stricter segmenter would leave it."""
    return template + draw(0.3, 1) * (cv2.erode(template, None) - template)


def hole(template: Array, draw: Uniform) -> Array:
    """Darker in one patch, where clothes matched the background."""
    radius = _ellipse(draw(-0.1, 0.1), draw(0.1, 1), draw(0.05, 0.2), draw(0.03, 0.15))
    return np.asarray(template * (1 - draw(0.2, 0.7) * (1.5 - radius).clip(0, 1)))
