"""Energy images: one picture from many silhouettes."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.arrays import Array, flat
from gaitcli.settings import TemplateSettings
from gaitcli.silhouettes.cycles import cycle_length

Passes = list[tuple[Array, Array]]


def _mean(runs: list[Array]) -> Array:
    total = sum(cv2.reduce(flat(run), 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for run in runs)
    return np.reshape(total, runs[0].shape[1:]) / (255 * sum(map(len, runs)))


def _entropy(runs: list[Array]) -> Array:
    shares = np.stack([mean := _mean(runs), 1 - mean])
    return 0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(0)


def _activity(runs: list[Array]) -> Array:
    changes = [
        cv2.absdiff(flat(run[1:]), flat(run[:-1])).reshape(-1, *run.shape[1:])
        for run in runs
        if len(run) > 1
    ]
    return _mean(changes) if changes else np.zeros(runs[0].shape[1:])


# Each takes unbroken runs of uint8 frames.
_PICTURES: dict[str, Callable[[list[Array]], Array]] = {
    "gei": _mean,
    "agi": _mean,
    "geni": _entropy,
    "aei": _activity,
}


class Energy(NamedTuple):
    templates: Array
    frame_counts: list[int]
    cycle_frames: float  # 0 when the one template covers the whole sequence.


def energy_images(passes: Passes, settings: TemplateSettings) -> Energy:
    length = 0.0
    if settings.kind != "agi":
        length = settings.cycle_frames or cycle_length(passes) or 0.0
    groups = [[cycle] for cycle in _cycles(passes, round(length), settings.cycle_overlap)]
    if not groups:
        groups, length = [[frames for frames, _ in passes]], 0.0
    templates = np.array([_PICTURES[settings.kind](runs) for runs in groups], np.float32)
    return Energy(templates, [sum(map(len, runs)) for runs in groups], float(length))


def _cycles(passes: Passes, length: int, overlap: float) -> list[Array]:
    """Windows of time from each pass's first frame; a dropped frame does not stretch one."""
    cycles = []
    step = max(1, round(length * (1 - overlap)))
    for frames, times in passes if length else []:
        for start in range(times[0], times[-1] + 2 - length, step):
            first, end = np.searchsorted(times, [start, start + length])
            if end > first:
                cycles.append(frames[first:end])
    return cycles
