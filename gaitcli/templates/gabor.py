"""Gabor magnitudes at 8 orientations and every second pixel, as small matrix products.

A kernel is a product of a function of x and one of y, so convolving and halving is
`down @ image @ across`. The definition's term exp(−δ²/2) is 3e-9 for δ = 2π, below float32's
resolution, and is left out.
"""

from functools import cache
from math import ceil
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array, slices

ORIENTATIONS = 8
_NEGLIGIBLE = 2e-7  # Singular values below this share of the largest are lost in float32 anyway.
_BATCH_VALUES = 30_000  # Per tile; keeps the intermediate arrays in the processor's cache.


class Bank(NamedTuple):
    """Gabor kernels: a wavenumber k for each scale, and the envelope's width δ."""

    wavenumbers: tuple[float, ...]
    delta: float
    first_sample: float = 0.0  # 0.5 samples midway between each pair of pixels.


STANDARD = Bank(tuple(np.pi * 2 ** (-(scale + 2) / 2) for scale in range(5)), 2 * np.pi)


class _Axis(NamedTuple):
    """One scale's filters along one axis, on a basis for the frequencies that they pass."""

    basis: Array  # (pixels, rank)
    waves: Array  # (orientation 0..4, cosine or sine, kept pixels, rank)


def gabor_shape(shape: tuple[int, ...], bank: Bank = STANDARD) -> tuple[int, int]:
    """The shape of the tiled magnitudes of an image of `shape`."""
    return len(bank.wavenumbers) * ceil(shape[0] / 2), ORIENTATIONS * ceil(shape[1] / 2)


def gabor(images: Array, bank: Bank = STANDARD) -> Array:
    """(n, H, W) to (n, scales·⌈H/2⌉, 8·⌈W/2⌉): scales down, orientations across."""
    (height, width), scales = gabor_shape(images.shape[1:], bank), len(bank.wavenumbers)
    shape = (len(images), scales, height // scales, ORIENTATIONS, width // ORIENTATIONS)
    tiles = np.empty(shape, np.float32)
    for batch in slices(len(images), max(1, _BATCH_VALUES // (shape[2] * shape[4]))):
        side_by_side = np.ascontiguousarray(images[batch].transpose(1, 0, 2), np.float32)
        for scale in range(scales):
            down = _axis(images.shape[1], bank, scale, vertical=True)
            across = _axis(images.shape[2], bank, scale, vertical=False)
            _filter(side_by_side, down, across, tiles[batch, scale].transpose(2, 1, 0, 3))
    return tiles.reshape(len(images), height, width)


def gabor_of_channels(channels: int, templates: Array) -> Array:
    """(n, channels·H, W) to (n, channels·scales·⌈H/2⌉, 8·⌈W/2⌉): each is filtered by itself."""
    count, height, width = templates.shape
    tiled = gabor(templates.reshape(count * channels, height // channels, width))
    return tiled.reshape(count, channels * tiled.shape[1], tiled.shape[2])


@cache
def _axis(pixels: int, bank: Bank, scale: int, vertical: bool) -> _Axis:
    k = bank.wavenumbers[scale]
    angles = np.pi * np.arange(ORIENTATIONS // 2 + 1) / ORIENTATIONS
    offsets = bank.first_sample + np.arange(0, pixels, 2)[:, None] - np.arange(pixels)
    envelope = k / bank.delta * np.exp(-((k * offsets / bank.delta) ** 2) / 2)
    phases = k * (np.sin(angles) if vertical else np.cos(angles))[:, None, None] * offsets
    waves = np.stack([np.cos(phases), np.sin(phases)], 1) * envelope
    stacked = waves.reshape(-1, pixels)
    energy, directions = np.linalg.eigh(stacked.T @ stacked)
    basis = directions[:, energy > _NEGLIGIBLE**2 * energy[-1]]
    waves = waves @ basis
    # Denormal numbers would slow the products down many times over.
    return _Axis(*(np.where(abs(m) < 1e-12, 0, m).astype(np.float32) for m in (basis, waves)))


def _filter(images: Array, down: _Axis, across: _Axis, out: Array) -> None:
    """`images` is (H, n, W) and `out` is (orientation, kept rows, n, kept columns)."""
    height, _, width = images.shape
    core = (down.basis.T @ images.reshape(height, -1)).reshape(-1, width) @ across.basis
    rank = down.basis.shape[1]
    for orientation in range(ORIENTATIONS // 2 + 1):
        # A wave that is flat along an axis has no sine there.
        flat_y, flat_x = orientation == 0, orientation == ORIENTATIONS // 2
        rows = down.waves[orientation, : 1 if flat_y else 2]
        columns = across.waves[orientation, : 1 if flat_x else 2]
        halfway = (core @ columns.transpose(0, 2, 1)).reshape(len(columns), rank, -1)
        products = (rows.reshape(-1, rank) @ halfway).reshape(-1, rows.shape[1], halfway.shape[2])
        if flat_x or flat_y:
            _magnitude(products, out[orientation])
            continue
        # Orientations ν and 8−ν differ only in the sign of the sine along x.
        cos_cos, sin_cos, cos_sin, sin_sin = products
        _magnitude((cos_cos - sin_sin, sin_cos + cos_sin), out[orientation])
        cos_cos += sin_sin
        sin_cos -= cos_sin
        _magnitude(products[:2], out[-orientation])


def _magnitude(parts: Array | tuple[Array, Array], out: Array) -> None:
    """Overwrites `parts`. `cv2.magnitude` is avoided: its rounding depends on memory alignment."""
    real, imaginary = parts
    np.add(np.square(real, out=real), np.square(imaginary, out=imaginary), out=real)
    out[:] = np.sqrt(real, out=real).reshape(out.shape)
