"""What the method `robust` sees of a template: pooled Gabor magnitudes in horizontal strips."""

from functools import cache

import numpy as np

from gaitcli.core.arrays import Array, slices
from gaitcli.templates.gabor import ORIENTATIONS, Bank, gabor

HEIGHT, WIDTH = 64, 44  # Every template is brought to this size first.
GRID = (20, 6)  # The rows and columns of cells over which magnitudes are pooled.
STRIPS = 5  # Each holds four rows of cells.
# Half as wide an envelope as the standard bank has, so that a bag spoils only its own strip.
BANK = Bank(tuple(2 * np.pi / wavelength for wavelength in (5, 10, 20)), np.pi, 0.5)
SHAPE = (STRIPS, GRID[0] // STRIPS * GRID[1] * len(BANK.wavenumbers) * ORIENTATIONS)
# The shape of a motion template: 13 statistics of 12 edges, and 2 of 12 edges of change.
MOTION_SHAPE = (GRID[0], (13 + 2) * 12 * GRID[1])


def standardised(templates: Array) -> Array:
    """(n, H, W) to (n, 64, 44): scaled to that height, then cut or stretched to that width."""
    import cv2

    _, height, width = templates.shape
    width = max(WIDTH, round(width * HEIGHT / height))
    interpolation = cv2.INTER_AREA if height > HEIGHT else cv2.INTER_CUBIC
    middle = slice((width - WIDTH) // 2, (width + WIDTH) // 2)
    scaled = [cv2.resize(t, (width, HEIGHT), interpolation=interpolation) for t in templates]
    return np.clip([template[:, middle] for template in scaled], 0, 1)


@cache
def pooling(pixels: int, cells: int) -> Array:
    """(cells, pixels): Gaussian averages with a deviation of 0.4 cells."""
    offsets = (np.arange(cells)[:, None] + 0.5) - (np.arange(pixels) + 0.5) * cells / pixels
    weights = np.exp(-0.5 * (offsets / 0.4) ** 2)
    weights[weights < 1e-12] = 0  # Denormal numbers would slow the products down.
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def describe(templates: Array) -> Array:
    """(n, H, W) to (n, strips, values); a strip's values run by cell row, filter, cell column."""
    pooled = np.empty((len(templates), GRID[0], len(BANK.wavenumbers), ORIENTATIONS, GRID[1]), "f4")
    for batch in slices(len(templates), 32):
        tiles = gabor(standardised(templates[batch]), BANK)
        across = tiles.reshape(-1, WIDTH // 2) @ pooling(WIDTH // 2, GRID[1]).T
        across = across.reshape(-1, HEIGHT // 2, ORIENTATIONS * GRID[1])
        down = pooling(HEIGHT // 2, GRID[0]) @ across
        pooled[batch] = down.reshape(len(tiles), -1, GRID[0], ORIENTATIONS, GRID[1]).swapaxes(1, 2)
    return np.sqrt(pooled, out=pooled).reshape(len(templates), *SHAPE)
