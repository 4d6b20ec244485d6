"""Hashes of frames, by which `core.duplicates` tells that two sequences are one recording.

A frame's exact hash changes with any pixel. Its shape hash survives mirroring and shifting.
"""

import cv2
import numpy as np
import xxhash

from gaitcli.core.arrays import Array


def shape_hashes(frames: Array) -> list[int]:
    """The shape hash of each of the uint8 `frames` (frames, height, width).

    It is taken from two sums along each row: of the pixels, and of their overlap with the row
    below. Mirroring or shifting a frame changes neither, and empty rows at the ends are ignored.
    """
    _, height, width = frames.shape
    rows = frames.reshape(-1, width)
    totals = _row_sums(rows)
    overlaps = _row_sums(np.minimum(rows[:-1], rows[1:])) if height > 1 else b""
    step = 4 * height  # Each sum takes four bytes.
    return [
        xxhash.xxh3_64_intdigest(
            totals[start : start + step].strip(b"\0")
            + overlaps[start : start + step - 4].strip(b"\0")
        )
        for start in range(0, len(totals), step)
    ]


def _row_sums(rows: Array) -> bytes:
    return bytes(cv2.reduce(rows, 1, cv2.REDUCE_SUM, None, cv2.CV_32S).tobytes())


def patch_hashes(pixels: Array, left: int = 0, top: int = 0) -> tuple[int, int]:
    """The shape hash and the exact hash of uint8 `pixels` (height, width) at (`left`, `top`)."""
    seed = (left << 32) + (top << 16) + pixels.shape[1]
    exact = xxhash.xxh3_64_intdigest(np.ascontiguousarray(pixels).data, seed)
    return shape_hashes(pixels[None])[0], exact


def mask_hashes(masks: Array) -> list[tuple[int, int]]:
    """The shape hash and the exact hash of each mask (frames, height, width) of 0 and 255."""
    bits = np.packbits(masks.reshape(len(masks), -1), axis=1)
    exact = map(xxhash.xxh3_64_intdigest, bits.view(f"V{bits.shape[1]}").ravel().tolist())
    return list(zip(shape_hashes(masks), exact))
