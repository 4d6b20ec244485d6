"""The motion template: how the outline at each place of the body varies over a walk.

Every frame's edges are measured in 12 directions and pooled on a grid. So are the edges of what
changes between frames. The template holds statistics of these values over time, with a row for
each band of the grid, from the head down.

OpenCV and `silhouettes.align` are imported inside the functions, for the reason given in `energy`.
"""

from functools import cache

import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.templates.descriptor import GRID, HEIGHT, WIDTH, pooling

_BLUR = 1.4  # The Gaussian's deviation, in pixels.
_ANGLES = np.arange(6) * np.pi / 6  # With two signs each, these give the 12 directions.
_STEERING = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32).T
_SHORT_LAG, _LONG_LAG = 2, 5  # In frames.
_PHASES = 4  # Of a step: the legs are open, closing, closed or opening.

_LEAST_OVERLAP = 0.75  # A frame's upper body must fit the walk's, relative to the median fit.
_HIPS, _SHINS = 36, 44  # Rows.
_MOST_FRAMES = 1000  # Over 30 cycles. A longer walk gives its middle, which bounds the memory.


def motion_template(runs: list[Array]) -> Array:
    """From runs of aligned uint8 frames (frames, height, width) to a template (20, 1080)."""
    import cv2

    frames = np.concatenate(runs)
    start = max(0, len(frames) - _MOST_FRAMES) // 2
    frames = _typical_frames(_standardised(frames[start : start + _MOST_FRAMES]))
    # With time as the last axis, every filter and every statistic is one long pass over memory.
    slopes = _slopes(cv2.transpose(flat(frames)).reshape(HEIGHT, WIDTH, -1))
    edges = _pooled(slopes)
    # Only a mean and a deviation are taken of these, for which half of the frames are enough.
    moving = _pooled(_changes(slopes[..., ::_SHORT_LAG], 1))

    short, long = _changes(edges, _SHORT_LAG), _changes(edges, _LONG_LAG)
    # The factors weigh the statistics against each other. Each is (directions, columns, bands).
    statistics = [
        *_mean_and_deviation(edges, factors=(1, 2)),
        *np.moveaxis(np.tensordot(edges, _phase_weights(frames), (3, 1)), 3, 0),
        *_quantiles(edges, (0.1, 0.5, 0.9)),
        *(1.5 * _quantiles(short, (0.1, 0.9))),
        2 * _mean(np.abs(short, out=short)),
        2 * _mean(np.abs(long, out=long)),
        *_mean_and_deviation(moving, factors=(2, 3)),
    ]
    return np.concatenate(statistics).reshape(-1, GRID[0]).T


def outlines(templates: Array) -> Array:
    """From templates (n, 20, 1080) to pictures (n, 64, 44) of their mean edges, to look at."""
    from gaitcli.masks.align import resize

    means = templates.reshape(len(templates), GRID[0], -1, 2 * len(_ANGLES), GRID[1])[:, :, 0]
    return np.array([resize(cells, (HEIGHT, WIDTH)) for cells in means.mean(2)])


def _standardised(frames: Array) -> Array:
    """Float32 frames (frames, 64, 44) in 0..1, centred on the head, which a bag does not move."""
    from gaitcli.masks.align import centred, resize

    _, height, width = frames.shape
    if height != HEIGHT:
        size = (HEIGHT, max(1, round(width * HEIGHT / height)))
        frames = np.array([resize(frame, size) for frame in frames])
    return centred(frames, "head", WIDTH) * np.float32(1 / 255)


def _typical_frames(frames: Array) -> Array:
    """Without the frames whose upper body is unlike the others', as when the head was lost."""
    upper = flat(frames)[:, : _HIPS * WIDTH]
    usual = (np.ones(len(upper), np.float32) @ upper > len(upper) / 2).astype(np.float32)
    intersections = upper @ usual
    overlaps = intersections / (upper @ np.ones_like(usual) + usual.sum() - intersections + 1)
    typical = overlaps >= _LEAST_OVERLAP * np.sort(overlaps)[len(overlaps) // 2]
    return frames if typical.all() else frames[typical]


@cache
def _filters(pixels: int) -> Array:
    """(2, pixels / 2, pixels): a Gaussian and its derivative, at every second pixel."""
    offsets = (np.arange(pixels) - (np.arange(0, pixels, 2)[:, None] + 0.5)) / _BLUR
    bell = np.exp(-0.5 * offsets**2) * (abs(offsets) <= 3.5) / (_BLUR * np.sqrt(2 * np.pi))
    # The derivative is scaled so that a sharp edge from 0 to 1 has a slope of 1.
    return np.array([bell, np.sqrt(2 * np.pi) * offsets * bell], np.float32)


def _slopes(pixels: Array) -> Array:
    """From (64, 44, frames) to the slopes along x and along y, (2, 22, 32, frames)."""
    slopes = np.empty((2, WIDTH // 2, HEIGHT // 2, pixels.shape[2]), np.float32)
    for down, across, along_axis in zip(_filters(HEIGHT), _filters(WIDTH)[::-1], slopes):
        halved = (down @ flat(pixels)).reshape(HEIGHT // 2, WIDTH, -1)
        np.matmul(across, halved, out=along_axis.swapaxes(0, 1))
    return slopes


def _pooled(slopes: Array) -> Array:
    """(12, columns, bands, frames): each cell's 4-norm of the slopes of each sign and angle."""
    import cv2

    down, across = pooling(HEIGHT // 2, GRID[0]), pooling(WIDTH // 2, GRID[1])
    powers = np.empty((2, len(_STEERING), GRID[1], slopes[0, 0].size), np.float32)
    responses = np.empty((WIDTH // 2, powers.shape[3]), np.float32)
    signs = np.empty((2, *responses.shape), np.float32)
    # One angle at a time stays in the processor's cache, where OpenCV is quicker than numpy.
    for weights, out in zip(_STEERING, powers.swapaxes(0, 1)):
        np.matmul(weights, flat(slopes), out=responses.reshape(-1))
        for keep_sign, one_sign in zip((cv2.THRESH_TOZERO, cv2.THRESH_TOZERO_INV), signs):
            cv2.threshold(responses, 0, 0, keep_sign, one_sign)
            cv2.pow(one_sign, 4, one_sign)
        np.matmul(across, signs, out=out)
    strengths = down @ powers.reshape(-1, GRID[1], HEIGHT // 2, slopes.shape[3])
    return np.sqrt(np.sqrt(strengths, out=strengths), out=strengths)


def _changes(values: Array, lag: int) -> Array:
    """The differences between frames `lag` apart, or nearer ones in a very short walk."""
    count = values.shape[-1]
    lag = min(lag, count - 1)
    return values[..., lag:] - values[..., : count - lag]


def _mean(values: Array) -> Array:
    """Over the last axis, as a matrix product, which is several times as fast as `mean`."""
    count = values.shape[-1]
    return (values.reshape(-1, count) @ np.full(count, 1 / count, "f4")).reshape(values.shape[:-1])


def _mean_and_deviation(values: Array, factors: tuple[float, float]) -> tuple[Array, Array]:
    mean = _mean(values)
    variance = np.vecdot(values, values) / values.shape[-1] - mean**2
    return factors[0] * mean, factors[1] * np.sqrt(variance.clip(0))


def _quantiles(values: Array, shares: tuple[float, ...]) -> Array:
    """(shares, ...): the value that each share of the frames lie below. It sorts `values`."""
    values.sort()
    return np.array([values[..., int(share * values.shape[-1])] for share in shares])


def _phase_weights(frames: Array) -> Array:
    """(4, frames): how much each frame shows the legs open, closing, closed and opening.

    The legs' swing is their first principal component, so no cycle length is needed.
    """
    shins = flat(frames)[:, _SHINS * WIDTH :]
    offsets = np.tile(np.arange(WIDTH, dtype=np.float32) - (WIDTH - 1) / 2, HEIGHT - _SHINS)
    spread = shins @ offsets**2 / (shins @ np.ones_like(offsets) + 0.01)
    legs = flat(frames[:, _HIPS::2])
    # Power iteration from the shins' spread, which settles the sign: a high swing is open legs.
    swing = spread - spread.mean()
    for _ in range(6):
        swing = legs @ (swing @ legs)
        swing -= swing.sum() / len(swing)
        swing /= np.sqrt(swing @ swing) + 1e-20
    speed = np.gradient(swing) if len(swing) > 1 else swing
    phase = np.arctan2(speed / (np.sqrt(speed @ speed) + 1e-20), swing)
    weights = np.exp(2.5 * np.cos(phase - np.arange(_PHASES)[:, None] * 2 * np.pi / _PHASES))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
