"""Judging a figure by how it moves, from the frame in which it appears until it is gone."""

from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import NOT_CROSSING
from gaitcli.video.camera import CAMERA_MOVES
from gaitcli.video.figures import SEVERAL

NOT_WALKING = "something other than a walker"

# A reason that holds for this share of the frames spoils the rest: the background is smeared by
# the camera's motion, or the people overlap.
_SPOILING_SHARES = {CAMERA_MOVES: 0.5, SEVERAL: 0.15}
_STEP_SECONDS = 0.5
_LEAST_SPEED = 0.15  # Heights a second. People walk at about 0.8.
_LEAST_SWING = 0.02  # The deviation of the figure's width, in heights.


class Sighting(NamedTuple):
    """A frame in which the scene is not empty. It has a figure, or else a `reason`."""

    number: int  # Counted from 1.
    seconds: float
    reason: str = ""
    mask: bytes = b""  # Of the whole frame, as PNG.
    centre: float = 0  # The column of the upper half.
    width: int = 0
    height: int = 0
    is_cut: bool = False  # By the side of the picture.
    picture_hash: int = 0  # Of the decoded picture.


def judged(sightings: list[Sighting]) -> list[Sighting]:
    """An unbroken run of sightings, in which those that are not of one walker have a reason."""
    for reason, share in _SPOILING_SHARES.items():
        if sum(own.reason == reason for own in sightings) > share * len(sightings):
            return [_refused(own, reason) for own in sightings]
    # Figures cut by the side say nothing about their speed or shape, and are dropped later.
    whole = [own for own in sightings if not own.reason and not own.is_cut]
    if not whole:
        return sightings
    seconds, centres, widths, heights = np.array(
        [(own.seconds, own.centre, own.width, own.height) for own in whole]
    ).T
    moving = _speeds(seconds, centres) >= _LEAST_SPEED * np.median(heights)
    if 2 * moving.sum() < min(len(moving), 20):
        return [_refused(own, NOT_CROSSING) for own in sightings]
    shapes = (widths / heights)[moving]
    if np.median(shapes) > 1 or shapes.std() < _LEAST_SWING:
        return [_refused(own, NOT_WALKING) for own in sightings]
    still = {own.number for own, is_moving in zip(whole, moving) if not is_moving}
    return [_refused(own, NOT_CROSSING) if own.number in still else own for own in sightings]


def _refused(sighting: Sighting, reason: str) -> Sighting:
    return Sighting(sighting.number, sighting.seconds, sighting.reason or reason)


def _speeds(seconds: Array, centres: Array) -> Array:
    """(frames,), in pixels a second, between the mean place in the steps before and after."""
    here = np.arange(len(seconds))
    first = np.searchsorted(seconds, seconds - _STEP_SECONDS)
    end = np.searchsorted(seconds, seconds + _STEP_SECONDS, "right")

    def change(values: Array) -> Array:
        sums = np.concatenate([[0], np.cumsum(values)])
        before = (sums[here + 1] - sums[first]) / (here + 1 - first)
        return np.asarray((sums[end] - sums[here]) / (end - here) - before)

    return np.asarray(np.abs(change(centres)) / change(seconds).clip(1e-6))
