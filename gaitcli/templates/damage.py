"""Synthetic bags, coats, changes of pace and segmentation faults.

Each takes a standardised template (64, 44) and `draw`, which gives a random number between two
bounds, and returns a new template. The method `robust` learns to ignore these changes.
"""

from collections.abc import Callable

import cv2
import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.templates.descriptor import HEIGHT, WIDTH

Uniform = Callable[[float, float], float]

# In body heights, from the middle column and from the top.
_X = ((np.arange(WIDTH) - (WIDTH - 1) / 2) / HEIGHT).astype(np.float32)[None, :]
_Y = ((np.arange(HEIGHT) + 0.5) / HEIGHT).astype(np.float32)[:, None]
_COAT_LEVELS = np.linspace(0.1, 0.75, 6)  # The heights at which a coat's thickness is drawn.


def _sampled(template: Array, x: Array, y: Array) -> Array:
    """The template's values at the points (x, y), in body heights, interpolated linearly."""
    points = np.empty((HEIGHT, WIDTH, 2), np.float32)
    points[..., 0], points[..., 1] = x * HEIGHT + (WIDTH - 1) / 2, y * HEIGHT - 0.5
    return cv2.remap(template, points, None, cv2.INTER_LINEAR)


def _ellipse(x: float, y: float, half_width: float, half_height: float) -> Array:
    """(64, 44): each pixel's distance from the centre, scaled to be 1 on the ellipse."""
    return np.sqrt(((_X - x) / half_width) ** 2 + ((_Y - y) / half_height) ** 2)


def _row_band(top: float, bottom: float) -> Array:
    """(64, 1): 1 in the rows between two heights and 0 outside, with soft ends."""
    return np.asarray(((_Y - top) / 0.04).clip(0, 1) * ((bottom - _Y) / 0.04).clip(0, 1))


def _realigned(changed: Array, original: Array) -> Array:
    """Alignment keeps the upper half's centroid in place, so a bag shifts the whole body."""
    masses = [template[: HEIGHT // 2].sum(0) for template in (changed, original)]
    new, old = (mass @ _X[0] / (mass.sum() + 1e-6) for mass in masses)
    return _sampled(changed, _X + new - old, _Y)


def bag(template: Array, draw: Uniform) -> Array:
    """With a bag somewhere between the chest and the knees."""
    radius = _ellipse(draw(-0.15, 0.15), draw(0.25, 0.65), draw(0.04, 0.1), draw(0.06, 0.13))
    return _realigned(np.maximum(template, (3.5 - 3 * radius).clip(0, 1)), template)


def coat(template: Array, draw: Uniform) -> Array:
    """Wider from the shoulders to a hem, with a different uneven outline on each side."""
    cover = _row_band(draw(0.08, 0.18), draw(0.5, 0.75))
    dressed = template
    for side in (1, -1):
        bulges = np.interp(_Y, _COAT_LEVELS, [draw(0, 0.1) for _ in _COAT_LEVELS])
        thickness = draw(0.3, 1) * bulges * cover
        dressed = np.maximum(dressed, _sampled(template, _X + side * thickness, _Y))
    return _realigned(dressed, template)


def arm_swing(template: Array, draw: Uniform) -> Array:
    """Fainter or stronger where the arms pass, which is where the trunk's rows are grey."""
    changed = template ** np.float32(np.exp(draw(-1, 1)))
    return np.asarray(template + _row_band(0.15, 0.62) * (changed - template))


def stride(template: Array, draw: Uniform) -> Array:
    """With the legs wider apart or closer together, as at another speed."""
    legs = ((_Y - 0.4) / 0.4).clip(0, 1)
    return _sampled(template, _X * (1 + draw(-0.2, 0.2) * legs), _Y)


def lost_feet(template: Array, draw: Uniform) -> Array:
    """Without the lowest few rows, and scaled back to the full height."""
    share = draw(0.9, 0.98)
    return _sampled(template, _X * share, _Y * share)


def tight_outline(template: Array, draw: Uniform) -> Array:
    """Thinner all round, as a stricter segmenter would leave it."""
    return template + draw(0.3, 1) * (cv2.erode(template, None) - template)


def holes(template: Array, draw: Uniform) -> Array:
    """Darker in three patches of the trunk, where clothes matched the background."""
    worn = template
    for _ in range(3):
        radius = _ellipse(draw(-0.1, 0.1), draw(0.15, 0.55), draw(0.03, 0.12), draw(0.02, 0.1))
        worn = worn * (1 - draw(0.2, 1) * (1.5 - radius).clip(0, 1))
    return _realigned(worn, template)
