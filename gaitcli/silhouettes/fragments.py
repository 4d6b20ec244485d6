"""Medians of the few values that one sequence has."""

from itertools import pairwise

import cv2
import numpy as np

from gaitcli.core.arrays import Array, flat


def median(values: Array) -> Array:
    """The median of `values` (count, ...) along the first axis, as (...).

    It equals `np.median`, whose checks take ten times as long as sorting so few values.
    """
    ordered = np.sort(values, axis=0)
    return np.asarray((ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2)


def despiked(values: Array) -> Array:
    """A running median of five over `values` (frames,), mirrored at both ends."""
    if len(values) < 5:
        return values
    padded = np.concatenate([values[2:0:-1], values, values[-2:-4:-1]])
    return median(np.array([padded[shift : shift + len(values)] for shift in range(5)]))


# Finding the frames that hold a speck or a part of the walker instead of the walker.
#
# Shapes are compared by their profiles: the foreground's width in each row of the aligned frame, in
# body heights. A profile does not change with the walker's distance or direction, and little with
# Finding the frames that show only a fragment of the walker.

_ROWS = 32  # Of a profile.
_HEAD_ROWS = _ROWS // 8
# A profile's mean is the area in square body heights. Most walkers have 0.13 to 0.25.
_HUMAN_AREA = (0.06, 0.3)
_LARGE_AREA = 0.23
_HUMAN_HEAD = (0.15, 0.8)  # The head's width, as a share of the widest row.

# One frame against the usual profile. Only shape speaks here, so these are generous.
_SWOLLEN_AREA, _SWOLLEN_HEAD = 1.4, 1.5
_DEVIATIONS = 7
_BLOB_AREA = 2.3
_SCRAP_AREA = 0.25

# A run of frames against the frames beside it. These are ratios of heights.
_JUMP = 1.15  # Nobody approaches this fast from one frame to the next.
_OTHER_HEIGHT = 1.3
_NEIGHBOURS = 5
_LASTING = 20  # Frames.
# What a run of another height needs to count as the walker at another distance.
_SHORTEST_PASS = 4
_LEAST_OVERLAP = 0.62
_SAME_HEAD = 1.3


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
    usual = median(walker)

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
    """Then `_is_misshapen` finds nothing, whichever frames it trusts. Most sequences end here."""
    sums = cv2.reduce(flat(frames), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
    least, most = (own / (255 * frames.shape[1] ** 2) for own in cv2.minMaxLoc(sums)[:2])
    return bool(most <= max(_SWOLLEN_AREA * least, _LARGE_AREA) and least >= _SCRAP_AREA * most)


def _main_run(pixel_counts: Array, is_human: Array, starts: list[int]) -> int:
    """The run that is most surely the walker: the largest figure that lasts.

    Fragments may outnumber the walker, so length counts only up to a point.
    """
    lengths = np.add.reduceat(is_human.astype(int), starts)
    sizes = np.add.reduceat(is_human * pixel_counts, starts) / np.maximum(lengths, 1)
    return int(np.argmax(sizes * np.minimum(lengths, _LASTING)))


def _ratio(one: Array, other: Array) -> Array:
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
    """`walker` (frames, _ROWS) holds the profiles that are trusted."""
    areas, walker_areas = profiles.mean(1), walker.mean(1)
    usual_area = median(walker_areas)
    swollen = areas > _upper_limit(walker_areas, _SWOLLEN_AREA)
    # Turning towards the camera widens the body as well, but not the head.
    swollen &= _head_width(profiles) > _upper_limit(_head_width(walker), _SWOLLEN_HEAD)
    blob = areas > _BLOB_AREA * usual_area
    # Where most frames are full of holes, the few sound ones are larger too, yet not large.
    too_large = (swollen | blob) & (areas > _LARGE_AREA)
    return np.asarray(too_large | (areas < _SCRAP_AREA * usual_area))


def _upper_limit(values: Array, ratio: float) -> float:
    """`ratio` times the median, or more where ragged masks make the values vary."""
    usual = median(values)
    deviation = median(np.abs(values - usual))
    return float(max(ratio * usual, usual + _DEVIATIONS * deviation))


def _stray_runs(runs: list[Array], heights: Array, profiles: Array, usual: Array) -> list[Array]:
    """Follows the walker's height away from the main run, which is the first of `runs`."""
    strays = []
    last_seen = runs[0][-_NEIGHBOURS:]
    for run in runs[1:]:
        change = _ratio(median(heights[run[:_NEIGHBOURS]]), median(heights[last_seen]))
        if change <= _OTHER_HEIGHT or _is_another_pass(profiles[run], usual):
            last_seen = np.concatenate([last_seen, run])[-_NEIGHBOURS:]
        else:
            strays.append(run)
    return strays


def _is_another_pass(profiles: Array, usual: Array) -> bool:
    if len(profiles) < _SHORTEST_PASS:
        return False
    profile = median(profiles)
    shared, either = np.minimum(profile, usual).sum(), np.maximum(profile, usual).sum()
    same_head = _ratio(_head_width(profile), _head_width(usual)) <= _SAME_HEAD
    return bool(same_head and shared >= _LEAST_OVERLAP * either)


# A number from 0 to 1 that says how sound a sequence's silhouettes are.
#
# It is a product of shares, so that one bad fault is enough to lower it.

LOW_QUALITY = 0.6
# Bands of rows, in body heights from the top.
_UPPER_BODY, _TRUNK, _KNEES = (0, 0.45), (0.2, 0.6), (0.65, 0.8)
# Each measure's value in a ruined sequence, and in a sound one.
_STEADINESS = (0.45, 0.85)
_TRUNK_WIDTH = (0.46, 0.31)
_SOLID_KNEE_WIDTH = (0.34, 0.2)
_ENOUGH_FRAMES = 20


def quality(mean: Array, used: int, spoiled: int) -> float:
    """From the `mean` (height, width) in 0..1 of the `used` frames, and the frames `spoiled`."""
    upper, trunk, knees = (_band(mean, *ends) for ends in (_UPPER_BODY, _TRUNK, _KNEES))
    # Head and trunk hardly move in aligned frames, so holes and shadows show there as grey.
    steadiness = float(upper @ upper) / max(float(upper.sum()), 1e-9)
    # A walker without legs, scaled to the full height, is too wide, and solid where legs swing.
    aspect = mean.shape[1] / mean.shape[0]
    trunk_width = float(trunk.sum()) / len(trunk) * aspect
    knee_width = float(knees @ knees) / len(knees) * aspect

    shape = _share(trunk_width, *_TRUNK_WIDTH) * _share(knee_width, *_SOLID_KNEE_WIDTH)
    frames = used / (used + spoiled) * min(1, used / _ENOUGH_FRAMES)
    return _share(steadiness, *_STEADINESS) * shape * frames


def _band(image: Array, top: float, bottom: float) -> Array:
    """The pixels of at least one row, as a vector."""
    return image[int(top * len(image)) : int(bottom * len(image)) + 1].ravel()


def _share(value: float, ruined: float, sound: float) -> float:
    return min(max((value - ruined) / (sound - ruined), 0), 1)
