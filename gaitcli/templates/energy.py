"""Energy images: one picture from many silhouettes."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.core.settings import TemplateSettings
from gaitcli.silhouettes.cycles import cycle_length
from gaitcli.silhouettes.walk import Walk
from gaitcli.templates.kinds import kind_of

Passes = list[tuple[Array, Array]]


def mean_image(runs: list[Array]) -> Array:
    """The mean (height, width), in 0..1, of `runs` of uint8 frames (frames, height, width)."""
    sums = (cv2.reduce(flat(run), 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for run in runs)
    total = reduce(np.add, sums).reshape(runs[0].shape[1:])
    return np.divide(total, 255 * sum(map(len, runs)), dtype=np.float32)


def entropy_image(runs: list[Array]) -> Array:
    """The entropy of each pixel, in bits."""
    shares = np.stack([mean := mean_image(runs).astype(float), 1 - mean])
    return 0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(0)


def activity_image(runs: list[Array]) -> Array:
    """The mean change of each pixel from one frame to the next."""
    changes = [
        cv2.absdiff(flat(run[1:]), flat(run[:-1])).reshape(-1, *run.shape[1:])
        for run in runs
        if len(run) > 1
    ]
    return mean_image(changes) if changes else np.zeros(runs[0].shape[1:])


class WalkTemplates(NamedTuple):
    """What one sequence gives."""

    templates: Array  # float32 (count, height, width)
    frame_counts: list[int]
    cycle_frames: float  # 0 when the one template covers the whole sequence.
    mean: Array  # (height, width): of all the frames.
    cycle_starts: list[int]  # As times.


def templates_of(
    passes: Passes, settings: TemplateSettings, function: Callable[[list[Array]], Array]
) -> WalkTemplates:
    """`function` of each gait cycle or of the whole sequence, as the kind of template has it."""
    length = 0.0
    if kind_of(settings).per_cycle:
        length = settings.cycle_frames or cycle_length(passes) or 0.0
    cycles = _cycles(passes, round(length), settings.cycle_overlap)
    whole = [frames for frames, _ in passes]
    groups = [[frames] for frames in cycles.values()] or [whole]
    templates = np.array([function(runs) for runs in groups], np.float32)
    mean = templates[0] if function is mean_image and not cycles else mean_image(whole)
    counts = [sum(map(len, runs)) for runs in groups]
    return WalkTemplates(templates, counts, float(length) if cycles else 0.0, mean, list(cycles))


def _cycles(passes: Passes, length: int, overlap: float) -> dict[int, Array]:
    """Windows of time from each pass's first frame, by the time at which they begin.

    A dropped frame does not stretch a window.
    """
    cycles = {}
    step = max(1, round(length * (1 - overlap)))
    for frames, times in passes if length else []:
        for start in range(times[0], times[-1] + 2 - length, step):
            first, end = times.searchsorted([start, start + length]).tolist()
            if end > first:
                cycles[start] = frames[first:end]
    return cycles


# A frame as it came, if it can be read, and the mask that was found in it, if it is of a video.
FrameAndMask = tuple[Array | None, Array | None]


class Trace(NamedTuple):
    """One sequence at each step."""

    path: str
    settings: TemplateSettings
    names: list[str]  # Of its frames; of a video, those in which something is seen.
    found: int
    times: Array  # (frames,), in frames used.
    originals: Callable[[list[int]], list[FrameAndMask]]  # For the frames at some places.
    walk: Walk
    made: WalkTemplates | None  # None if too few frames were usable.
    quality: float | None
