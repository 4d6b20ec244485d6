"""The motion template: how the outline at each place of the body varies over a walk.

Every frame's edges are measured in 12 directions and pooled on a grid. So are the edges of what
changes between frames, and thin ridges and gaps. The template holds statistics of these values
over time, with a row for each band of the grid, from the head down.
"""

from functools import cache

import cv2
import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.silhouettes.align import centred, resize
from gaitcli.templates.descriptor import GRID, HEIGHT, WIDTH, pooling

_EDGE_BLUR, _RIDGE_BLUR = 1.4, 1.6  # Deviations of the Gaussians, in pixels.
_SHORT_LAG, _LONG_LAG = 2, 5  # In frames.
_PHASES = 4

_LEAST_OVERLAP = 0.75  # Of the usual one, between a frame's upper body and the walk's.
_HIPS, _SHINS = 36, 44  # Rows.
_MOST_FRAMES = 1000  # Over 30 cycles. A longer walk gives its middle, which bounds the memory.


def _steering(angles: int, order: int) -> Array:
    """(angles, order + 1): from a picture's partial derivatives to those along each angle."""
    turns = np.arange(angles) * np.pi / angles
    x, y = np.cos(turns), np.sin(turns)
    return np.array([x, y] if order == 1 else [x * x, 2 * x * y, y * y], np.float32).T


_EDGES, _RIDGES = _steering(6, order=1), 1.5 * _steering(4, order=2)


def motion_template(runs: list[Array]) -> Array:
    """From runs of aligned uint8 frames (frames, height, width) to a template (20, 1176)."""
    frames = np.concatenate(runs)
    frames = frames[max(0, len(frames) - _MOST_FRAMES) // 2 :][:_MOST_FRAMES]
    frames = _typical(_standardised(frames))
    # With time as the last axis, every filter and every statistic is one long pass over memory.
    columns = cv2.transpose(flat(frames)).reshape(HEIGHT, WIDTH, -1)
    slopes = _derivatives(columns, _EDGE_BLUR, order=1)
    edges = _pooled(slopes, _EDGES)
    moving = _pooled(_changes(slopes, _SHORT_LAG), _EDGES)
    ridges = _pooled(_derivatives(columns[..., ::2].copy(), _RIDGE_BLUR, order=2), _RIDGES)

    short, long = _changes(edges, _SHORT_LAG), _changes(edges, _LONG_LAG)
    statistics = [
        *_mean_and_deviation(edges, 1, 2),
        *np.moveaxis(np.tensordot(edges, _phase_weights(frames), (3, 1)), 3, 0),
        *_quantiles(edges, (0.1, 0.5, 0.9)),
        *(1.5 * _quantiles(short, (0.1, 0.9))),
        2 * _mean(np.abs(short, out=short)),
        2 * _mean(np.abs(long, out=long)),
        *_mean_and_deviation(moving, 2, 3),
        *_mean_and_deviation(ridges, 2, 3),
    ]
    # Each is (directions, columns, bands).
    return np.concatenate(statistics).reshape(-1, GRID[0]).T


def _standardised(frames: Array) -> Array:
    """Float32 frames (frames, 64, 44) in 0..1, centred on the head, which a bag does not move."""
    _, height, width = frames.shape
    if height != HEIGHT:
        size = (HEIGHT, max(1, round(width * HEIGHT / height)))
        frames = np.array([resize(frame, size) for frame in frames])
    return centred(frames, "head", WIDTH) * np.float32(1 / 255)


def _typical(frames: Array) -> Array:
    """Without the frames whose upper body is unlike the others', as when the head was lost."""
    upper = flat(frames)[:, : _HIPS * WIDTH]
    usual = (np.ones(len(upper), np.float32) @ upper > len(upper) / 2).astype(np.float32)
    shared = upper @ usual
    overlaps = shared / (upper @ np.ones_like(usual) + usual.sum() - shared + 1)
    typical = overlaps >= _LEAST_OVERLAP * np.sort(overlaps)[len(overlaps) // 2]
    return frames if typical.all() else frames[typical]


@cache
def _filters(pixels: int, blur: float) -> Array:
    """(3, pixels / 2, pixels): a Gaussian and its first two derivatives, at every second pixel."""
    offsets = (np.arange(pixels) - (np.arange(0, pixels, 2)[:, None] + 0.5)) / blur
    bell = np.exp(-0.5 * offsets**2) * (abs(offsets) <= 3.5) / (blur * np.sqrt(2 * np.pi))
    # The first derivative is scaled so that a sharp edge from 0 to 1 has a slope of 1.
    return np.array([bell, np.sqrt(2 * np.pi) * offsets * bell, (offsets**2 - 1) * bell], "f4")


def _derivatives(pixels: Array, blur: float, order: int) -> Array:
    """From (64, 44, frames) to partial derivatives (order + 1, 22, 32, frames), those in x first."""
    down, across = _filters(HEIGHT, blur), _filters(WIDTH, blur)
    out = np.empty((order + 1, WIDTH // 2, HEIGHT // 2, pixels.shape[2]), np.float32)
    for along_y in range(order + 1):
        halved = (down[along_y] @ flat(pixels)).reshape(HEIGHT // 2, WIDTH, -1)
        np.matmul(across[order - along_y], halved, out=out[along_y].swapaxes(0, 1))
    if order == 2:
        out[1] /= 2 * np.pi  # The mixed derivative has the slopes' scale twice.
    return out


def _pooled(derivatives: Array, steering: Array) -> Array:
    """(2 · angles, columns, bands, frames): each cell's 4-norm of the responses of each sign."""
    down, across = pooling(HEIGHT // 2, GRID[0]), pooling(WIDTH // 2, GRID[1])
    powers = np.empty((len(steering), 2, GRID[1], derivatives[0, 0].size), np.float32)
    responses, signed = maps = np.empty((2, derivatives[0].size), np.float32)
    # One angle at a time stays in the processor's cache.
    for weights, out in zip(steering, powers):
        np.matmul(weights, flat(derivatives), out=responses)
        responses *= np.abs(responses, out=signed)
        np.multiply(responses, np.abs(responses, out=signed), out=signed)
        np.square(responses, out=responses)
        np.matmul(across, maps.reshape(2, WIDTH // 2, -1), out=out)
    # For a response r these are r⁴ and r³|r|. Their sum keeps the positive responses alone.
    total, signed = (down / 2 @ powers.reshape(*powers.shape[:3], HEIGHT // 2, -1)).swapaxes(0, 1)
    strengths = np.concatenate([total + signed, total - signed])
    np.abs(strengths, out=strengths)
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


def _mean_and_deviation(values: Array, *weights: float) -> tuple[Array, Array]:
    mean = _mean(values)
    variance = np.vecdot(values, values) / values.shape[-1] - mean**2
    return weights[0] * mean, weights[1] * np.sqrt(variance.clip(0))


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
    legs = flat(frames)[:, _HIPS * WIDTH :]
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
