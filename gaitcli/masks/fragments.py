"""Judging silhouettes: which frames show only a fragment of the walker, and a sequence's quality.

Shapes are compared by their profiles: the foreground's width in each row of the aligned frame, in
body heights. A profile does not change with the walker's distance or direction.
"""

from itertools import pairwise

import cv2
import numpy as np

from gaitcli.core.arrays import Array, flat

_ROWS = 32  # Of a profile.
_HEAD_ROWS = _ROWS // 8
# A profile's mean is the area in square body heights. Most walkers have 0.13 to 0.25.
_HUMAN_AREA = (0.06, 0.3)
_LARGE_AREA = 0.23  # No smaller figure counts as too large.
_HUMAN_HEAD = (0.15, 0.8)  # The head's width, as a share of the widest row.

# One frame against the usual profile. The ratios are generous, as only shape is compared.
_SWOLLEN_AREA, _SWOLLEN_HEAD = 1.4, 1.5
_BLOB_AREA, _SCRAP_AREA = 2.3, 0.25
_DEVIATIONS = 7  # Median absolute deviations, by which ragged masks may vary.

# A run of frames against the frames beside it. These are ratios of heights.
_JUMP = 1.15  # Nobody approaches this fast from one frame to the next.
_OTHER_HEIGHT = 1.3
_NEIGHBOURS = 5  # The frames on each side of a jump whose heights are compared.
_LASTING = 20  # Frames. A longer run is no more likely to be the walker.
# What a run of another height needs to count as the walker at another distance.
_SHORTEST_PASS = 4  # Frames.
_LEAST_OVERLAP = 0.62  # Intersection over union, with the usual profile.
_SAME_HEAD = 1.3  # The largest ratio of the heads' widths.

# Bands of rows, in body heights from the top.
_UPPER_BODY, _TRUNK, _KNEES = (0, 0.45), (0.2, 0.6), (0.65, 0.8)
# Each measure's value in a ruined sequence, and in a sound one.
_STEADINESS = (0.45, 0.85)
_TRUNK_WIDTH = (0.46, 0.31)
_SOLID_KNEE_WIDTH = (0.34, 0.2)
_ENOUGH_FRAMES = 20  # Fewer lower the quality in proportion.


def find_fragments(frames: Array, heights: Array | None) -> Array:
    """Which of the aligned uint8 `frames` (frames, height, width) are not the walker.

    `heights` (frames,) are those of the foreground before it was scaled, or None for frames that
    came aligned. The result is (frames,) booleans.
    """
    jumps: list[int] = []
    if heights is not None:
        jumps = (np.flatnonzero(_ratio(heights[1:], heights[:-1]) > _JUMP) + 1).tolist()
    if not jumps and _are_alike_in_area(frames):
        return np.zeros(len(frames), bool)
    profiles = _profiles(frames)
    heights = np.ones(len(frames)) if heights is None else heights
    starts = [0, *jumps]
    runs = [np.arange(start, end) for start, end in pairwise([*starts, len(frames)])]

    is_human = _looks_human(profiles)
    if not is_human.any():
        is_human[:] = True
    main = _main_run(profiles.mean(1) * heights**2, is_human, starts)
    walker = profiles[runs[main][is_human[runs[main]]]]
    usual = np.median(walker, axis=0)

    fragments = _is_misshapen(profiles, walker)
    later = runs[main:]
    earlier = [run[::-1] for run in runs[main::-1]]
    for outward in (later, earlier):
        for run in _stray_runs(outward, heights, profiles, usual):
            fragments[run] = True
    return fragments


def _profiles(frames: Array) -> Array:
    """The foreground's width in each band of rows, in frame heights: (frames, _ROWS)."""
    count, height, width = frames.shape
    sums = cv2.reduce(frames.reshape(-1, width), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
    widths = sums.reshape(count, height).astype(np.float32) / (255 * height)
    return cv2.resize(widths, (_ROWS, count), interpolation=cv2.INTER_AREA)


def _are_alike_in_area(frames: Array) -> bool:
    """A quick test, which most sequences pass. If it holds, `_is_misshapen` would find nothing."""
    sums = cv2.reduce(flat(frames), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
    least, most = (total / (255 * frames.shape[1] ** 2) for total in cv2.minMaxLoc(sums)[:2])
    return bool(most <= max(_SWOLLEN_AREA * least, _LARGE_AREA) and least >= _SCRAP_AREA * most)


def _main_run(pixel_counts: Array, is_human: Array, starts: list[int]) -> int:
    """The index of the run that is most surely the walker: the largest figure that lasts.

    Fragments may outnumber the walker, so length counts only up to a point.
    """
    lengths = np.add.reduceat(is_human.astype(int), starts)
    sizes = np.add.reduceat(is_human * pixel_counts, starts) / np.maximum(lengths, 1)
    return int(np.argmax(sizes * np.minimum(lengths, _LASTING)))


def _ratio(one: Array | float, other: Array | float) -> Array:
    """The larger over the smaller."""
    return np.asarray(np.maximum(one, other) / np.maximum(np.minimum(one, other), 1e-6))


def _head_width(profiles: Array) -> Array:
    return np.asarray(profiles[..., :_HEAD_ROWS].mean(-1))


def is_human_shape(body: Array) -> bool:
    """Whether a uint8 mask (height, width), cut to its bounding box, is built like a person."""
    return bool(_looks_human(_profiles(body[None]))[0])


def _looks_human(profiles: Array) -> Array:
    """A rough test that only chooses which frames the others are compared with."""
    areas = profiles.mean(1)
    heads = _head_width(profiles) / np.maximum(profiles.max(1), 1e-6)
    has_head = (heads > _HUMAN_HEAD[0]) & (heads < _HUMAN_HEAD[1])
    return np.asarray(has_head & (areas > _HUMAN_AREA[0]) & (areas < _HUMAN_AREA[1]))


def _is_misshapen(profiles: Array, walker: Array) -> Array:
    """Which `profiles` are far larger or smaller than the trusted ones in `walker`."""
    areas, walker_areas = profiles.mean(1), walker.mean(1)
    usual_area = np.median(walker_areas)
    swollen = areas > _upper_limit(walker_areas, _SWOLLEN_AREA)
    # Turning towards the camera widens the body as well, but not the head.
    swollen &= _head_width(profiles) > _upper_limit(_head_width(walker), _SWOLLEN_HEAD)
    blob = areas > _BLOB_AREA * usual_area
    # Where most frames are full of holes, the few sound ones are larger too, yet not large.
    too_large = (swollen | blob) & (areas > _LARGE_AREA)
    return np.asarray(too_large | (areas < _SCRAP_AREA * usual_area))


def _upper_limit(values: Array, ratio: float) -> float:
    """`ratio` times the median, or more where ragged masks make the values vary."""
    usual = np.median(values)
    deviation = np.median(np.abs(values - usual))
    return float(max(ratio * usual, usual + _DEVIATIONS * deviation))


def _stray_runs(runs: list[Array], heights: Array, profiles: Array, usual: Array) -> list[Array]:
    """The runs whose height does not continue the walker's. `runs` lead away from the main run."""
    strays = []
    last_seen = runs[0][-_NEIGHBOURS:]
    for run in runs[1:]:
        change = _ratio(np.median(heights[run[:_NEIGHBOURS]]), np.median(heights[last_seen]))
        if change <= _OTHER_HEIGHT or _is_another_pass(profiles[run], usual):
            last_seen = np.concatenate([last_seen, run])[-_NEIGHBOURS:]
        else:
            strays.append(run)
    return strays


def _is_another_pass(profiles: Array, usual: Array) -> bool:
    if len(profiles) < _SHORTEST_PASS:
        return False
    profile = np.median(profiles, axis=0)
    shared, either = np.minimum(profile, usual).sum(), np.maximum(profile, usual).sum()
    same_head = _ratio(_head_width(profile), _head_width(usual)) <= _SAME_HEAD
    return bool(same_head and shared >= _LEAST_OVERLAP * either)


def quality(mean: Array, used: int, spoiled: int) -> float:
    """How sound a sequence's silhouettes are, from 0 to 1.

    `mean` (height, width), in 0..1, is that of the `used` frames; `spoiled` frames were dropped.
    The result is a product of scores, so that one bad fault is enough to lower it.
    """
    upper, trunk, knees = (_band(mean, *ends) for ends in (_UPPER_BODY, _TRUNK, _KNEES))
    # Head and trunk hardly move in aligned frames, so holes and shadows show there as grey.
    steadiness = float(upper @ upper) / max(float(upper.sum()), 1e-9)
    # A walker without legs, scaled to the full height, is too wide, and solid where legs swing.
    aspect = mean.shape[1] / mean.shape[0]
    trunk_width = float(trunk.sum()) / len(trunk) * aspect
    knee_width = float(knees @ knees) / len(knees) * aspect

    shape_score = _score(trunk_width, *_TRUNK_WIDTH) * _score(knee_width, *_SOLID_KNEE_WIDTH)
    frames_score = used / (used + spoiled) * min(1, used / _ENOUGH_FRAMES)
    return _score(steadiness, *_STEADINESS) * shape_score * frames_score


def _band(image: Array, top: float, bottom: float) -> Array:
    """The pixels of at least one row, as a vector."""
    return image[int(top * len(image)) : int(bottom * len(image)) + 1].ravel()


def _score(value: float, ruined: float, sound: float) -> float:
    return min(max((value - ruined) / (sound - ruined), 0), 1)
