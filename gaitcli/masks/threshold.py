"""From a frame's pixels, however the mask was saved, to a walker of 255 on a ground of 0.

`foreground` thresholds the frame, and `isolate` removes all that is not part of the walker.
"""

from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import UnusableFrameError

BLANK = "blank"
NOT_A_MASK = "not a mask"
_GREY_BAND = (0.15, 0.85)  # Shares of the contrast. JPEG ringing stays outside.
_MOST_GREY = 0.04  # Grey areas (soft edges aside) that a mask may have, per walker pixel.
_NOISE_LEVELS = 16  # A picture of many values and less contrast than this is only noise.

# Which pieces belong to the body. Distances and areas are shares of its height and area so far.
_LIMB_AREA = 0.015  # A piece this large is a limb or the head...
_LIMB_ABOVE_OR_BELOW, _LIMB_BESIDE = 0.3, 0.12  # ...if it lies no further away than this.
_NEAR = 0.04  # A smaller piece, such as a hand or a shoe, must be this close.
_MOST_PIECES = 32  # All smaller ones are specks. This bounds the time for a noisy frame.

Box = tuple[int, int, int, int]  # Left, top, right, bottom.
Piece = tuple[float, Box, Array]  # Area, box and outline.


class Patch(NamedTuple):
    """The foreground's bounding box within a frame."""

    pixels: Array  # uint8 (height, width), 0 or 255 but for soft edges.
    left: int
    top: int
    frame_shape: tuple[int, int]
    on_light: bool = False  # Whether the ground was the lighter colour.

    def whole(self) -> Array:
        """The mask of the whole frame, as uint8 (height, width)."""
        frame = np.zeros(self.frame_shape, np.uint8)
        height, width = self.pixels.shape
        frame[self.top : self.top + height, self.left : self.left + width] = self.pixels
        return frame

    def inverted(self) -> "Patch":
        """The patch with walker and ground exchanged."""
        return _bounding_patch(~self.whole(), not self.on_light)


def foreground(pixels: Array, threshold: float | None = None, soft: bool = False) -> Patch:
    """The foreground of a frame (height, width) or (height, width, channels).

    `threshold` is a share of the contrast; without one, grey pictures are refused. With `soft`,
    edges between ground and walker keep their shades. A frame that is blank or is refused raises
    `UnusableFrameError`.
    """
    if pixels.ndim == 2 and pixels.dtype == np.uint8:
        # Two fast paths for the usual white on black, which need not look for the ground.
        patch = _bounding_patch(pixels)
        (height, width), (frame_height, frame_width) = patch.pixels.shape, pixels.shape
        free_sides = (patch.left > 0) + (patch.left + width < frame_width)
        free_ends = (patch.top > 0) + (patch.top + height < frame_height)
        # A light ground reaches three edges at least, even with a dark shadow along the fourth.
        if free_sides + free_ends >= 2 and _is_binary(patch.pixels):
            return patch
        # These black sides are over a third of the border, so the ground is black.
        if free_sides == 2 and frame_width < 2 * frame_height:
            return _bounding_patch(_mask_of(pixels, threshold, soft))
    contrast, on_light = _contrast(pixels)
    return _bounding_patch(_mask_of(contrast, threshold, soft), on_light)


def _mask_of(contrast: Array, threshold: float | None, soft: bool) -> Array:
    mask = _binarise(contrast, threshold)
    if not soft or threshold is not None:
        return mask
    return cv2.convertScaleAbs(contrast, alpha=255 / float(contrast.max()))


def _bounding_patch(mask: Array, on_light: bool = False) -> Patch:
    left, top, width, height = cv2.boundingRect(mask)
    if height == 0:
        raise UnusableFrameError(BLANK)
    # A copy lets go of the frame, and is faster to work on than a view with gaps between its rows.
    pixels = mask[top : top + height, left : left + width].copy()
    return Patch(pixels, left, top, mask.shape, on_light)


def _is_binary(pixels: Array) -> bool:
    return bool(cv2.norm(pixels, cv2.NORM_L1) == 255 * cv2.countNonZero(pixels))


def _contrast(pixels: Array) -> tuple[Array, bool]:
    """Each pixel's distance from the colour of the ground, and whether that is light."""
    if pixels.dtype == bool:
        pixels = np.where(pixels, np.uint8(255), np.uint8(0))
    elif pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32))
    planes = list(cv2.split(pixels))
    if len(planes) in (2, 4):
        *planes, alpha = planes
        if alpha.min() != alpha.max():
            planes = [alpha]
    grounds = [_ground(plane) for plane in planes]
    contrast = cv2.absdiff(planes[0], grounds[0])
    for plane, ground in zip(planes[1:], grounds[1:]):
        contrast = cv2.max(contrast, cv2.absdiff(plane, ground))
    if not contrast.any():
        raise UnusableFrameError("all white" if min(grounds) > 0 else BLANK)
    return contrast, sum(grounds) > sum(cv2.mean(plane)[0] for plane in planes)


def _ground(plane: Array) -> float:
    """The value of the ground in one colour plane, read from the border."""
    border = np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])
    # Below the median, so that a light ground has to cover two thirds of the border.
    ground = float(np.partition(border, len(border) // 3)[len(border) // 3])
    # In a tight crop the walker can cover much of the border, but not the corners by the head.
    if plane.shape[0] >= plane.shape[1]:
        corners = float(plane[0, 0]), float(plane[0, -1])
        difference = min(abs(corners[0] - ground), abs(corners[1] - ground))
        if difference > 0 and difference > np.ptp(border) / 2:
            return corners[0]
    return ground


def _binarise(contrast: Array, threshold: float | None) -> Array:
    peak = float(contrast.flat[contrast.argmax()])  # On a small frame, much faster than `max`.
    _, mask = cv2.threshold(contrast, (threshold or 0.5) * peak, 255, cv2.THRESH_BINARY)
    mask = mask.astype(np.uint8, copy=False)
    walker_pixels = cv2.countNonZero(mask)
    if threshold is not None or walker_pixels == cv2.countNonZero(contrast):
        return mask
    if contrast.dtype == np.uint8 and peak < _NOISE_LEVELS:
        raise UnusableFrameError(BLANK)
    grey = cv2.inRange(contrast, _GREY_BAND[0] * peak, _GREY_BAND[1] * peak)
    # Edges softened by resizing or JPEG are thin; the grey of a GEI or a photograph is not.
    side = max(2, round(walker_pixels**0.5 / 16))
    if cv2.countNonZero(cv2.erode(grey, _square(side))) > _MOST_GREY * walker_pixels:
        raise UnusableFrameError(NOT_A_MASK)
    return mask


@lru_cache(maxsize=64)
def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


def plain_masks(frames: Array) -> Array:
    """Which of the uint8 `frames` (frames, height, width) `foreground` would leave unchanged.

    That needs a white walker between black sides, with grey at its edges only. This test of a whole
    stack is many times as fast as `foreground`, and leaves all doubtful cases to it.
    """
    count, height, width = frames.shape
    if width >= 2 * height:
        return np.zeros(count, bool)
    # With each frame as one long row, a pixel's neighbours lie 1 and `width` further on.
    rows = frames.reshape(count, -1)
    sides = rows[:, ::width] | rows[:, width - 1 :: width]
    plain = (rows.max(1) == 255) & (sides.max(1) == 0)
    # As bits, 64 to a word, the squares of 2x2 grey pixels are found in a few short steps.
    grey = cv2.inRange(rows, _GREY_BAND[0] * 255, _GREY_BAND[1] * 255)
    bits = np.packbits(grey, axis=1, bitorder="little")
    if bits.shape[1] % 8:
        bits = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))
    pairs = _and_later(bits.view("<u8").ravel(), width)
    grey_areas = np.bitwise_count(_and_later(pairs, 1)).reshape(count, -1).sum(1)
    white = cv2.reduce(rows, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
    return np.asarray(plain & (grey_areas <= 0.9 * _MOST_GREY / 255 * white))


def _and_later(words: Array, offset: int) -> Array:
    """The bits of `words` (n,) that are set together with the bit `offset` further on."""
    whole, part = divmod(offset, 64)
    later = np.concatenate([words[whole:], np.zeros(whole + 1, words.dtype)])
    if not part:
        return np.asarray(words & later[:-1])
    return np.asarray(words & (later[:-1] >> part | later[1:] << (64 - part)))


def isolate(patch: Patch) -> Patch:
    """The largest connected piece, and the pieces that bad segmentation split from it."""
    outlines, _ = cv2.findContours(patch.pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if len(outlines) == 1:
        return patch
    pieces = []
    for outline in outlines:
        left, top, width, height = cv2.boundingRect(outline)
        # The outline runs through pixel centres, so it misses half a pixel all round.
        area = cv2.contourArea(outline) + width + height - 1
        pieces.append((area, (left, top, left + width, top + height), outline))
    pieces.sort(key=itemgetter(0), reverse=True)

    (left, top, right, bottom), specks = _grow_body(pieces)
    if not specks:
        return patch
    pixels = patch.pixels.copy()
    cv2.drawContours(pixels, specks, -1, 0, cv2.FILLED)
    pixels = pixels[top:bottom, left:right]
    return Patch(pixels, patch.left + left, patch.top + top, patch.frame_shape, patch.on_light)


def _grow_body(pieces: list[Piece]) -> tuple[Box, list[Array]]:
    """The box of the first piece with all that join it, and the outlines of the others."""
    body_area, body, _ = pieces[0]
    loose = pieces[1:_MOST_PIECES]
    specks = [outline for _, _, outline in pieces[_MOST_PIECES:]]
    while loose:
        grown, far_limbs = body, []
        for area, box, outline in loose:
            if _belongs(box, area / body_area, body):
                grown = _enclosing(grown, box)
            elif area >= _LIMB_AREA * body_area:
                far_limbs.append((area, box, outline))
            else:  # Only limbs join later, or a trail of specks would lead away from the body.
                specks.append(outline)
        loose = far_limbs
        if grown == body:
            break
        body = grown
    return body, specks + [outline for _, _, outline in loose]


def _enclosing(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def _belongs(box: Box, area_share: float, body: Box) -> bool:
    if area_share < _LIMB_AREA / 4:
        return False
    height = body[3] - body[1]
    gap_x = max(box[0] - body[2], body[0] - box[2], 0) / height
    gap_y = max(box[1] - body[3], body[1] - box[3], 0) / height
    if area_share >= _LIMB_AREA:
        return gap_x <= _LIMB_BESIDE and gap_y <= _LIMB_ABOVE_OR_BELOW
    return max(gap_x, gap_y) <= _NEAR
