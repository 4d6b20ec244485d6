"""From a sequence's frames to its walk: cleaned, aligned and split into passes.

`read_walk` cuts the walker out of each frame and aligns it (`threshold`, `align`), drops the frames
that do not show the whole walker (`fragments`), then splits and mirrors the passes (`passes`).
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, takewhile

import cv2
import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array, Frames, flat
from gaitcli.core.errors import CUT, FRAGMENT, GREY, GaitError, UnusableFrameError
from gaitcli.core.settings import TemplateSettings, shown
from gaitcli.masks.align import align, mirrored, reframed, resize
from gaitcli.masks.fragments import find_fragments
from gaitcli.masks.hashes import mask_hashes, patch_hashes
from gaitcli.masks.passes import (
    Boxes,
    Pass,
    are_crops,
    facing,
    moves_right,
    split_at_gaps,
    split_at_turns,
    split_tracks,
    touches_side,
)
from gaitcli.masks.threshold import BLANK, NOT_A_MASK, Patch, foreground, isolate, plain_masks

# After so many grey frames, a sample decides whether the rest are worth decoding.
_GREY_BEFORE_SAMPLING, _SAMPLE_FRAMES = 8, 24
_GREY_SAMPLE_SHARE = 0.8  # Well over half, because a sample is not the whole sequence.
_MOST_INVERTED_SHARE = 0.25  # Fewer frames than this on the other ground colour were misread.
# Taking many frames through one step at a time keeps that step's code in the processor's cache.
_BATCH_BYTES = 1 << 20
_STACK_BYTES = 16 << 20  # Larger sequences are not decoded into one array.


@dataclass
class Walk:
    """A sequence's usable frames. Indices count all the frames that were given."""

    passes: list[Pass] = field(default_factory=list)
    mirrored: int = 0  # How many of the passes.
    skipped: list[tuple[int, str]] = field(default_factory=list)  # Index and reason.
    # For each frame of the passes: its shape hash and exact hash, and its index.
    frame_hashes: list[tuple[int, int]] = field(default_factory=list)
    indices: Array = field(default_factory=lambda: np.zeros(0, int))

    @property
    def frame_count(self) -> int:
        """The frames in all passes together."""
        return sum(len(times) for _, times in self.passes)


@dataclass
class _Cutouts:
    """The walker in each frame that has any foreground, before the frames are compared."""

    indices: list[int] = field(default_factory=list)
    frames: Array = field(default_factory=lambda: np.zeros((0, 0, 0), np.uint8))  # Aligned.
    unaligned: list[Array] = field(default_factory=list)  # Only without `align`.
    boxes: list[tuple[float, ...]] = field(default_factory=list)  # As in `Boxes`, of raw frames.
    hashes: list[tuple[int, int]] = field(default_factory=list)
    grounds: Counter[bool] = field(default_factory=Counter)  # Counts frames by `Patch.on_light`.
    skipped: list[tuple[int, str]] = field(default_factory=list)


def read_walk(frames: Frames, times: Array, settings: TemplateSettings, soft: bool = False) -> Walk:
    """The usable `frames` of a sequence, as passes of uint8 (frames, height, width).

    `times` (frames,) say when each was taken. A sequence that is mostly grey pictures raises
    `UnusableFrameError`. With `soft`, frames that came aligned keep their grey edges.
    """
    cutouts = _cut_out(frames, settings, soft and settings.aligned)
    walk = Walk(skipped=cutouts.skipped, frame_hashes=cutouts.hashes)
    if not cutouts.indices:
        return walk
    indices = np.array(cutouts.indices)
    boxes = None if settings.aligned else Boxes(*np.array(cutouts.boxes, float).T)
    # The walker's position means something in a whole scene, but not in crops that follow them.
    scene = None if boxes is None or are_crops(boxes) else boxes
    is_cut, is_fragment = _unusable_frames(cutouts.frames, boxes, scene is not None, settings)

    kept = np.array(cutouts.unaligned) if cutouts.unaligned else cutouts.frames
    fragment_indices, usable = indices[is_fragment], ~(is_cut | is_fragment)
    if not usable.all():
        walk.skipped += [(index, CUT) for index in indices[is_cut].tolist()]
        walk.skipped += [(index, FRAGMENT) for index in fragment_indices.tolist()]
        walk.skipped.sort()
        walk.frame_hashes = list(compress(cutouts.hashes, usable.tolist()))
        kept, indices = kept[usable], indices[usable]
        scene = scene.select(usable) if scene else None
    if not len(indices):
        return walk
    if settings.keep_blank:
        kept, indices, next_walker = _restore_blank_frames(walk, kept, indices)
        scene = scene.select(next_walker) if scene else None

    walk.indices, times = indices, times[indices] // settings.frame_step
    if scene:
        fragments_before = np.searchsorted(fragment_indices, indices)
        _add_scene_passes(walk, kept, times, fragments_before, scene, settings)
    else:
        walk.passes = _passes(kept, times)
        _mirror_by_feet(walk, settings)
    return walk


def exported_walk(frames: Frames, times: Array, framing: TemplateSettings | None = None) -> Walk:
    """The walk in `frames` that the command `silhouettes` wrote, which need no more cleaning.

    `framing` gives another centre, window, size and direction to bring the frames to.
    """
    walk = Walk()
    indices: list[int] = []
    decoded: list[Array] = []
    for index in range(len(frames)):
        try:
            decoded.append(frames[index])
        except UnusableFrameError as unusable:
            walk.skipped.append((index, str(unusable)))
            continue
        if decoded[-1].dtype != np.uint8 or decoded[-1].shape != decoded[0].shape[:2]:
            raise GaitError(f"frame {index + 1} is not as silhouettes wrote it; keep it 8-bit grey")
        indices.append(index)
    if decoded:
        walk.indices, stack = np.array(indices), np.array(decoded)
        walk.passes = _passes(reframed(stack, framing) if framing else stack, times[walk.indices])
        walk.frame_hashes = mask_hashes(_thresholded(stack))
        if framing:
            _mirror_by_feet(walk, framing)
    return walk


def _cut_out(frames: Frames, settings: TemplateSettings, soft: bool) -> _Cutouts:
    cutouts = _cut_out_stack(frames, settings, soft) or _cut_out_each(frames, settings, soft)
    # A flash or a wide shadow can cover most of a frame's border, and turn it inside out.
    light, dark = cutouts.grounds[True], cutouts.grounds[False]
    if 0 < min(light, dark) < _MOST_INVERTED_SHARE * (light + dark):
        return _cut_out_each(frames, settings, soft, on_light=light > dark)
    return cutouts


def _cut_out_each(
    frames: Frames, settings: TemplateSettings, soft: bool, on_light: bool | None = None
) -> _Cutouts:
    """Decodes and aligns the frames one by one. `on_light` fixes the colour of the ground."""
    cutouts = _Cutouts()
    chosen = range(0, len(frames), settings.frame_step)
    batch: list[Patch] = []
    grey_count = batch_bytes = 0
    for index in chosen:
        try:
            patch = foreground(frames[index], settings.mask_level, soft)
            cutouts.grounds[patch.on_light] += 1
            if on_light is not None and patch.on_light != on_light:
                patch = patch.inverted()
        except UnusableFrameError as unusable:
            cutouts.skipped.append((index, str(unusable)))
            if str(unusable) == NOT_A_MASK:
                grey_count += 1
                if grey_count == _GREY_BEFORE_SAMPLING and _sample_is_grey(frames, chosen):
                    raise UnusableFrameError(GREY) from None
            continue
        if not cutouts.indices:
            size = settings.size or patch.frame_shape
            _check_limits(len(chosen), size)
            cutouts.frames = np.zeros((len(chosen), *size), np.uint8)
        cutouts.indices.append(index)
        batch.append(patch)
        batch_bytes += patch.pixels.size
        if batch_bytes > _BATCH_BYTES:
            _add_batch(cutouts, batch, settings)
            batch, batch_bytes = [], 0
    _add_batch(cutouts, batch, settings)
    if grey_count > len(cutouts.indices):
        raise UnusableFrameError(GREY)
    cutouts.frames = cutouts.frames[: len(cutouts.indices)]
    return cutouts


def _add_batch(cutouts: _Cutouts, patches: list[Patch], settings: TemplateSettings) -> None:
    """Isolates and aligns `patches` into the next rows of `cutouts.frames`."""
    start = len(cutouts.hashes)
    out = cutouts.frames[start : start + len(patches)]
    if settings.aligned:
        for index, patch in enumerate(patches):
            [frame], hashes = _reframe_and_hash(patch.whole()[None], settings, soft=True)
            if frame.shape != out.shape[1:]:
                sizes = f"{shown(out.shape[1:])} and {shown(frame.shape)}"
                raise GaitError(f"aligned frames differ in size, {sizes}; give `size`")
            out[index] = frame
            cutouts.hashes += hashes
        return
    cutouts.hashes += [patch_hashes(patch.pixels, patch.left, patch.top) for patch in patches]
    if settings.isolate:
        patches = [isolate(patch) for patch in patches]
    bodies = [patch.pixels for patch in patches]
    centres = align(bodies, out, settings.centre or "upper", settings.stretch() or 1)
    if not settings.align:
        cutouts.unaligned += [resize(patch.whole(), out.shape[1:]) for patch in patches]
    for patch, centre in zip(patches, centres):
        height, width = patch.pixels.shape
        cutouts.boxes.append((patch.left, width, height, patch.left + centre, *patch.frame_shape))


def _sample_is_grey(frames: Frames, chosen: range) -> bool:
    """Looks at frames from all over a long sequence, to spare decoding every photograph."""
    if len(chosen) < 2 * _SAMPLE_FRAMES:
        return False
    grey_count = 0
    for index in np.linspace(0, len(chosen) - 1, _SAMPLE_FRAMES).astype(int):
        try:
            foreground(frames[chosen[index]])
        except UnusableFrameError as unusable:
            grey_count += str(unusable) == NOT_A_MASK
    return grey_count >= _GREY_SAMPLE_SHARE * _SAMPLE_FRAMES


def _cut_out_stack(frames: Frames, settings: TemplateSettings, soft: bool) -> _Cutouts | None:
    """A fast path for aligned frames on black that are mostly plain masks. None for any others."""
    if not settings.aligned or settings.mask_level or not len(frames):
        return None
    stack = _as_stack(frames[:: settings.frame_step])
    if stack is None:
        return None
    doubtful = np.flatnonzero(~plain_masks(stack)).tolist()
    if 2 * len(doubtful) > len(stack):
        return None
    indices = np.arange(0, len(frames), settings.frame_step)
    stack = stack.copy() if doubtful else stack  # The caller's array must not change.
    usable, skipped = np.ones(len(stack), bool), []
    for row in doubtful:
        try:
            patch = foreground(stack[row], None, soft)
        except UnusableFrameError as unusable:
            usable[row] = False
            skipped.append((int(indices[row]), str(unusable)))
            continue
        if patch.on_light:
            return None
        stack[row] = patch.whole()
    if skipped:
        stack, indices = stack[usable], indices[usable]
    _check_limits(len(stack), settings.size or stack.shape[1:])
    stack, hashes = _reframe_and_hash(stack, settings, soft)
    return _Cutouts(indices.tolist(), stack, hashes=hashes, skipped=skipped)


def _as_stack(frames: Frames) -> Array | None:
    """One uint8 array (frames, height, width). None if the frames differ, or are too many."""
    try:
        first = frames[0]
        if first.dtype != np.uint8 or first.ndim != 2 or first.size * len(frames) > _STACK_BYTES:
            return None
        if isinstance(frames, np.ndarray):
            return np.ascontiguousarray(frames)
        decoded = list(takewhile(lambda frame: frame.shape == first.shape, frames))
    except UnusableFrameError:
        return None
    stack = np.array(decoded)
    return stack if len(stack) == len(frames) and stack.dtype == np.uint8 else None


def _check_limits(count: int, size: Sequence[int]) -> None:
    if count * size[0] * size[1] > limits.SEQUENCE_BYTES or max(size) > limits.TEMPLATE_SIDE:
        raise GaitError(
            f"{count:,} frames of {size[0]}x{size[1]} are past the limit of {limits.TEMPLATE_SIDE} "
            f"pixels a side and {limits.SEQUENCE_BYTES >> 30} GiB a sequence; use a smaller `size`"
        )


def _reframe_and_hash(
    frames: Array, settings: TemplateSettings, soft: bool
) -> tuple[Array, list[tuple[int, int]]]:
    """Already aligned uint8 `frames` at the wanted centre and size, and the masks' hashes."""
    masks = _thresholded(frames)
    return reframed(frames if soft else masks, settings), mask_hashes(masks)


def _thresholded(frames: Array) -> Array:
    _, masks = cv2.threshold(flat(frames), 127, 255, cv2.THRESH_BINARY)
    return np.asarray(masks.reshape(frames.shape))


def _unusable_frames(
    frames: Array, boxes: Boxes | None, is_scene: bool, settings: TemplateSettings
) -> tuple[Array, Array]:
    """Which frames to skip as cut by the side, and which as fragments: (frames,) booleans."""
    is_cut = touches_side(boxes) if boxes and is_scene else np.zeros(len(frames), bool)
    is_fragment = np.zeros(len(frames), bool)
    if settings.isolate and not is_cut.all():
        # Cut walkers are no measure for the others, and `keep_cut` keeps them whatever their shape.
        inside = ~is_cut if is_cut.any() else slice(None)  # A slice spares a copy.
        heights = boxes.height[inside] if boxes else None
        is_fragment[inside] = find_fragments(frames[inside], heights)
    if settings.keep_cut:
        is_cut[:] = False
    return is_cut, is_fragment


def _restore_blank_frames(walk: Walk, frames: Array, indices: Array) -> tuple[Array, Array, Array]:
    """Takes the blank frames back from `walk.skipped`.

    Returns all frames, their indices, and for each the row of `frames` that shows the next walker.
    """
    blank = [index for index, reason in walk.skipped if reason == BLANK]
    walk.skipped = [(index, reason) for index, reason in walk.skipped if reason != BLANK]
    all_indices = np.sort([*indices, *blank])
    all_frames = np.zeros((len(all_indices), *frames.shape[1:]), np.uint8)
    all_frames[np.searchsorted(all_indices, indices)] = frames
    next_walker = np.searchsorted(indices, all_indices).clip(max=len(indices) - 1)
    return all_frames, all_indices, next_walker


def _passes(frames: Array, times: Array) -> list[Pass]:
    return [(frames[span], times[span]) for span in split_at_gaps(times)]


def _add_scene_passes(
    walk: Walk,
    frames: Array,
    times: Array,
    fragments_before: Array,
    boxes: Boxes,
    settings: TemplateSettings,
) -> None:
    """Splits at turns as well as at gaps, and mirrors the passes that move to the wrong side."""
    side = settings.facing()
    columns = boxes.centre - np.median(boxes.frame_width) / 2
    # The direction is taken over the whole track: a pass between fragments is too short to show it.
    for track in split_tracks(times, fragments_before, columns, boxes.height):
        for span in split_at_turns(track, columns, boxes.height):
            passes = _passes(frames[span], times[span])  # Views, so mirroring changes them too.
            travel = -columns[span] if side == "right" else columns[span]
            if side and moves_right(travel, boxes.height[span], times[span]):
                frames[span] = mirrored(frames[span], settings.centre)
                walk.mirrored += len(passes)
            walk.passes += passes


def _mirror_by_feet(walk: Walk, settings: TemplateSettings) -> None:
    """Mirrors the passes that face away from `mirror_to`, where the frames show no travel."""
    if not settings.mirror_to:
        return
    for index, (frames, times) in enumerate(walk.passes):
        if facing(frames) not in (None, settings.mirror_to):
            walk.passes[index] = mirrored(frames, settings.centred_on()), times
            walk.mirrored += 1
