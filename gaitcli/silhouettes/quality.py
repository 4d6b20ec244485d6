"""A number from 0 to 1 that says how sound a sequence's silhouettes are.

It is a product of shares, so that one bad fault is enough to lower it.
"""

from gaitcli.core.arrays import Array

LOW_QUALITY = 0.6
# Bands of rows, in body heights from the top.
_UPPER_BODY, _TRUNK, _KNEES = (0, 0.45), (0.2, 0.6), (0.65, 0.8)
# Each measure's value in a ruined sequence, and in a sound one.
_STEADINESS = (0.45, 0.85)
_TRUNK_WIDTH = (0.46, 0.31)
_SOLID_KNEE_WIDTH = (0.34, 0.2)
_ENOUGH_FRAMES = 20


def quality(mean: Array, used: int, spoiled: int) -> float:
    """From the `mean` (height, width) in 0..1 of the `used` frames, and the frames `spoiled`."""
    upper, trunk, knees = (_band(mean, *ends) for ends in (_UPPER_BODY, _TRUNK, _KNEES))
    # Head and trunk hardly move in aligned frames, so holes and shadows show there as grey.
    steadiness = float(upper @ upper) / max(float(upper.sum()), 1e-9)
    # A walker without legs, scaled to the full height, is too wide, and solid where legs swing.
    aspect = mean.shape[1] / mean.shape[0]
    trunk_width = float(trunk.sum()) / len(trunk) * aspect
    knee_width = float(knees @ knees) / len(knees) * aspect

    shape = _share(trunk_width, *_TRUNK_WIDTH) * _share(knee_width, *_SOLID_KNEE_WIDTH)
    frames = used / (used + spoiled) * min(1, used / _ENOUGH_FRAMES)
    return _share(steadiness, *_STEADINESS) * shape * frames


def _band(image: Array, top: float, bottom: float) -> Array:
    """The pixels of at least one row, as a vector."""
    return image[int(top * len(image)) : int(bottom * len(image)) + 1].ravel()


def _share(value: float, ruined: float, sound: float) -> float:
    return min(max((value - ruined) / (sound - ruined), 0), 1)
