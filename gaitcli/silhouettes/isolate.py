"""Keeping the walker and nothing else."""

from operator import itemgetter

import cv2

from gaitcli.core.arrays import Array
from gaitcli.silhouettes.masks import Patch

# Distances and sizes are shares of the body found so far.
_NEAR = 0.04  # Anything this close belongs to the body: a hand, a shoe.
_SPLIT = 0.3  # A limb or a head lies at most this far above or below...
_LIMB_AREA = 0.015  # ...and is at least this large.
_BESIDE = 0.12
_MOST_PIECES = 32

Box = tuple[int, int, int, int]  # Left, top, right, bottom.
Piece = tuple[float, Box, Array]  # Its area, box and outline.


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
    across = max(box[0] - body[2], body[0] - box[2], 0) / height
    along = max(box[1] - body[3], body[1] - box[3], 0) / height
    if area_share >= _LIMB_AREA:
        return across <= _BESIDE and along <= _SPLIT
    return max(across, along) <= _NEAR
