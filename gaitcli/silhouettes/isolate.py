"""Keeping the walker and nothing else."""

import cv2

from gaitcli.silhouettes.masks import Patch

# Distances and sizes are shares of the body found so far.
_NEAR = 0.04  # Anything this close belongs to the body: a hand, a shoe.
_SPLIT = 0.3  # A limb or a head lies at most this far above or below...
_LIMB_AREA = 0.015  # ...and is at least this large.
_BESIDE = 0.12
_MOST_PIECES = 32

Box = tuple[int, int, int, int]  # Left, top, right, bottom.


def isolate(patch: Patch) -> Patch:
    """The largest connected piece, and the pieces that bad segmentation split from it."""
    outlines, _ = cv2.findContours(patch.pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if len(outlines) == 1:
        return patch
    pieces = []
    for index, outline in enumerate(outlines):
        left, top, width, height = cv2.boundingRect(outline)
        # The outline runs through pixel centres, so it misses half a pixel all round.
        area = cv2.contourArea(outline) + width + height - 1
        pieces.append((area, (left, top, left + width, top + height), index))
    pieces.sort(key=lambda piece: -piece[0])

    body_area, body, largest = pieces[0]
    kept, loose = {largest}, pieces[1:_MOST_PIECES]
    while joining := [p for p in loose if _belongs(p[1], p[0] / body_area, body)]:
        for _, box, index in joining:
            body = (*map(min, body[:2], box[:2]), *map(max, body[2:], box[2:]))
            kept.add(index)
        # Only limbs join later, or a trail of specks would lead away from the body.
        loose = [p for p in loose if p[2] not in kept and p[0] >= _LIMB_AREA * body_area]
    if len(kept) == len(outlines):
        return patch

    pixels = patch.pixels.copy()
    specks = [outline for index, outline in enumerate(outlines) if index not in kept]
    cv2.drawContours(pixels, specks, -1, 0, cv2.FILLED)
    left, top, right, bottom = body
    return patch._replace(
        pixels=pixels[top:bottom, left:right], left=patch.left + left, top=patch.top + top
    )


def _belongs(box: Box, area_share: float, body: Box) -> bool:
    height = body[3] - body[1]
    across = max(box[0] - body[2], body[0] - box[2], 0) / height
    along = max(box[1] - body[3], body[1] - box[3], 0) / height
    if area_share >= _LIMB_AREA:
        return across <= _BESIDE and along <= _SPLIT
    return area_share >= _LIMB_AREA / 4 and max(across, along) <= _NEAR
