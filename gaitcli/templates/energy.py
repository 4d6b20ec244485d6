"""Energy images: one picture from the silhouettes of a gait cycle, or of a whole walk.

OpenCV is imported inside the functions, because `kinds.KINDS` names them, and commands that only
read stored features should not wait for it.
"""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gaitcli.core.arrays import Array, flat
from gaitcli.core.settings import TemplateSettings

if TYPE_CHECKING:
    from gaitcli.masks.walk import Walk
    from gaitcli.templates.kinds import UserKind

# From unbroken runs of aligned frames, each uint8 (frames, height, width), to one 2D template.
TemplateFunction = Callable[[list[Array]], Array]
# A frame before cleaning (None if it is unreadable), and its mask if the frame is from a video.
FrameAndMask = tuple[Array | None, Array | None]


class WalkTemplates(NamedTuple):
    """The templates of one sequence."""

    templates: Array  # float32 (count, height, width), or (count, channels, height, width).
    frame_counts: list[int]  # For each template.
    cycle_frames: float  # 0 when the one template covers the whole sequence.
    mean: Array  # (height, width): of all the frames.
    cycle_starts: list[int]  # The time at which each cycle begins.


def cycle_templates(
    passes: list[tuple[Array, Array]],
    function: "TemplateFunction | UserKind",
    cycle_frames: float | None,
    overlap: float,
) -> WalkTemplates:
    """`function` of each gait cycle, or of the whole walk if that holds no complete cycle.

    A pass is its aligned uint8 frames (frames, height, width) and their times (frames,). A user's
    function is called once, and decides itself how many templates there are.
    """
    whole_walk = [frames for frames, _ in passes]
    mean = mean_image(whole_walk)
    cycles = _cycles(passes, round(cycle_frames), overlap) if cycle_frames else {}
    if not callable(function):
        templates = function.templates(whole_walk, list(cycles.values()))
    elif cycles:
        templates = np.array([function([frames]) for frames in cycles.values()], np.float32)
    else:
        templates = np.array([mean if function is mean_image else function(whole_walk)], np.float32)
    counts = [len(frames) for frames in cycles.values()]
    if len(templates) != len(cycles):
        counts = [sum(map(len, whole_walk))] * len(templates)
    length = float(cycle_frames) if cycle_frames and cycles else 0.0
    return WalkTemplates(templates, counts, length, mean, list(cycles))


def _cycles(passes: list[tuple[Array, Array]], length: int, overlap: float) -> dict[int, Array]:
    """Each cycle's frames, by the time at which it begins.

    Cycles are windows of time from each pass's first frame, so a dropped frame stretches none.
    """
    cycles = {}
    step = max(1, round(length * (1 - overlap)))
    for frames, times in passes:
        last_start = times[-1] + 1 - length
        for start in range(times[0], last_start + 1, step):
            first, end = times.searchsorted([start, start + length]).tolist()
            if end > first:
                cycles[start] = frames[first:end]
    return cycles


def mean_image(runs: list[Array]) -> Array:
    """The GEI, which is the mean (height, width) of all frames, in 0..1.

    Each of `runs` is a cycle or a pass, as uint8 (frames, height, width).
    """
    import cv2

    sums = (cv2.reduce(flat(run), 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for run in runs)
    total = reduce(np.add, sums).reshape(runs[0].shape[1:])
    return np.divide(total, 255 * sum(map(len, runs)), dtype=np.float32)


def entropy_image(runs: list[Array]) -> Array:
    """The GEnI (height, width): the entropy of each pixel, in bits."""
    mean = mean_image(runs).astype(float)
    shares = np.stack([mean, 1 - mean])
    terms = shares * np.log2(np.where(shares > 0, shares, 1))
    return np.asarray(0 - terms.sum(0))  # A plain minus would turn 0 into -0.


def activity_image(runs: list[Array]) -> Array:
    """The AEI (height, width): the mean change of each pixel from one frame to the next."""
    import cv2

    changes = [
        cv2.absdiff(flat(run[1:]), flat(run[:-1])).reshape(-1, *run.shape[1:])
        for run in runs
        if len(run) > 1
    ]
    return mean_image(changes) if changes else np.zeros(runs[0].shape[1:])


class Trace(NamedTuple):
    """One sequence at each step from its frames to its templates, for the plot of a walk."""

    path: str
    settings: TemplateSettings
    names: list[str]  # Of its frames, without a video's empty ones.
    frames_found: int  # How many frames its files hold.
    times: Array  # (frames,), in steps of `frame_step`.
    originals: Callable[[list[int]], list[FrameAndMask]]  # Decodes the frames at these indices.
    walk: "Walk"
    made: WalkTemplates | None  # None if too few frames were usable.
    quality: float | None
