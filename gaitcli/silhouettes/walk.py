"""The walker in each frame of a sequence, cut out and aligned, before any frame is judged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, takewhile

import cv2
import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array, Frames
from gaitcli.core.errors import CUT, FRAGMENT, GREY, GaitError, UnusableFrameError
from gaitcli.core.settings import TemplateSettings, shown
from gaitcli.silhouettes.align import align, mirrored, reframed, resize
from gaitcli.silhouettes.fragments import find_fragments, median
from gaitcli.silhouettes.hashes import mask_hashes, patch_hashes
from gaitcli.silhouettes.passes import (
    Boxes,
    are_crops,
    facing,
    moves_right,
    split_at_gaps,
    split_at_turns,
    split_tracks,
    touches_side,
)
from gaitcli.silhouettes.threshold import BLANK, NOT_A_MASK, Patch, foreground, isolate, plain_masks

_GREY_BEFORE_SAMPLING = 8
_SAMPLE_FRAMES = 24
_GREY_SAMPLE_SHARE = 0.8  # Well over half, because a sample is not the whole sequence.
_ODD_SHARE = 0.25
# Taking many frames through one step at a time keeps that step's code in the processor's cache.
_BATCH_BYTES = 1 << 20
_STACK_BYTES = 16 << 20


@dataclass
class Cutouts:
    """The frames that hold any foreground."""

    indices: list[int] = field(default_factory=list)  # Their places in the sequence.
    frames: Array = field(default_factory=lambda: np.zeros((0, 0, 0), np.uint8))  # Aligned.
    unaligned: list[Array] = field(default_factory=list)  # Only without `align`.
    boxes: list[tuple[float, ...]] = field(default_factory=list)  # As in `Boxes`, of raw frames.
    hashes: list[tuple[int, int]] = field(default_factory=list)
    grounds: Counter[bool] = field(default_factory=Counter)  # Frames by `Patch.on_light`.
    skipped: list[tuple[int, str]] = field(default_factory=list)


def cut_out(frames: Frames, settings: TemplateSettings, soft: bool) -> Cutouts:
    """With `soft`, frames that came aligned keep their grey edges."""
    found = _all_at_once(frames, settings, soft) or _one_by_one(frames, settings, soft)
    # A flash or a wide shadow can cover most of a frame's border, and turn it inside out.
    light, dark = found.grounds[True], found.grounds[False]
    if 0 < min(light, dark) < _ODD_SHARE * (light + dark):
        return _one_by_one(frames, settings, soft, on_light=light > dark)
    return found


def _all_at_once(frames: Frames, settings: TemplateSettings, soft: bool) -> Cutouts | None:
    """Aligned frames of which most are plain masks, and all are on black. None for any others."""
    if not settings.aligned or settings.mask_level or not len(frames):
        return None
    stack = _as_stack(frames[:: settings.frame_step])
    if stack is None:
        return None
    doubtful = np.flatnonzero(~plain_masks(stack)).tolist()
    if 2 * len(doubtful) > len(stack):
        return None
    found = Cutouts(list(range(0, len(frames), settings.frame_step)))
    stack = stack.copy() if doubtful else stack
    for place in doubtful:
        try:
            patch = foreground(stack[place], None, soft)
        except UnusableFrameError as unusable:
            found.skipped.append((found.indices[place], str(unusable)))
            continue
        if patch.on_light:
            return None
        stack[place] = patch.whole()
    if found.skipped:
        kept = ~np.isin(found.indices, [index for index, _ in found.skipped])
        stack, found.indices = stack[kept], np.array(found.indices)[kept].tolist()
    _check_room(len(stack), settings.size or stack.shape[1:])
    found.frames, found.hashes = _as_aligned(stack, settings, soft)
    return found


def _as_stack(frames: Frames) -> Array | None:
    """uint8 (frames, height, width), if they are alike in that, and few enough."""
    try:
        first = frames[0]
        if first.dtype != np.uint8 or first.ndim != 2 or first.size * len(frames) > _STACK_BYTES:
            return None
        if isinstance(frames, np.ndarray):
            return np.ascontiguousarray(frames)
        decoded = list(takewhile(lambda f: f.shape == first.shape, frames))
    except UnusableFrameError:
        return None
    stack = np.array(decoded)
    return stack if len(stack) == len(frames) and stack.dtype == np.uint8 else None


def _one_by_one(
    frames: Frames, settings: TemplateSettings, soft: bool, on_light: bool | None = None
) -> Cutouts:
    """Decodes and aligns each frame by itself. `on_light` fixes the ground."""
    found = Cutouts()
    chosen = range(0, len(frames), settings.frame_step)
    batch: list[Patch] = []
    grey = batch_bytes = 0
    for index in chosen:
        try:
            patch = foreground(frames[index], settings.mask_level, soft)
            found.grounds[patch.on_light] += 1
            if on_light is not None and patch.on_light != on_light:
                patch = patch.inverted()
        except UnusableFrameError as unusable:
            found.skipped.append((index, str(unusable)))
            if str(unusable) == NOT_A_MASK:
                grey += 1
                if grey == _GREY_BEFORE_SAMPLING and _sample_is_grey(frames, chosen):
                    raise UnusableFrameError(GREY) from None
            continue
        if not found.indices:
            size = settings.size or patch.frame_shape
            _check_room(len(chosen), size)
            found.frames = np.zeros((len(chosen), *size), np.uint8)
        found.indices.append(index)
        batch.append(patch)
        batch_bytes += patch.pixels.size
        if batch_bytes > _BATCH_BYTES:
            _add(found, batch, settings)
            batch, batch_bytes = [], 0
    _add(found, batch, settings)
    if grey > len(found.indices):
        raise UnusableFrameError(GREY)
    found.frames = found.frames[: len(found.indices)]
    return found


def _sample_is_grey(frames: Frames, chosen: range) -> bool:
    """Looks at frames from all over a long sequence, to spare decoding every photograph."""
    if len(chosen) < 2 * _SAMPLE_FRAMES:
        return False
    grey = 0
    for place in np.linspace(0, len(chosen) - 1, _SAMPLE_FRAMES).astype(int):
        try:
            foreground(frames[chosen[place]])
        except UnusableFrameError as unusable:
            grey += str(unusable) == NOT_A_MASK
    return grey >= _GREY_SAMPLE_SHARE * _SAMPLE_FRAMES


def _check_room(count: int, size: Sequence[int]) -> None:
    if count * size[0] * size[1] > limits.SEQUENCE_BYTES or max(size) > limits.TEMPLATE_SIDE:
        raise GaitError(
            f"{count:,} frames of {size[0]}x{size[1]} are past the limit of {limits.TEMPLATE_SIDE} "
            f"pixels a side and {limits.SEQUENCE_BYTES >> 30} GiB a sequence; use a smaller `size`"
        )


def _add(found: Cutouts, patches: list[Patch], settings: TemplateSettings) -> None:
    """Isolates and aligns `patches` into the next rows of `found.frames`."""
    out = found.frames[len(found.hashes) :][: len(patches)]
    if settings.aligned:
        for patch, room in zip(patches, out):
            [frame], hashes = _as_aligned(patch.whole()[None], settings, soft=True)
            if frame.shape != room.shape:
                sizes = f"{shown(room.shape)} and {shown(frame.shape)}"
                raise GaitError(f"aligned frames differ in size, {sizes}; give `size`")
            room[:] = frame
            found.hashes += hashes
        return
    found.hashes += [patch_hashes(patch.pixels, patch.left, patch.top) for patch in patches]
    if settings.isolate:
        patches = [isolate(patch) for patch in patches]
    bodies = [patch.pixels for patch in patches]
    centres = align(bodies, out, settings.centre or "upper", settings.stretch() or 1)
    if not settings.align:
        found.unaligned += [resize(patch.whole(), out.shape[1:]) for patch in patches]
    for patch, centre in zip(patches, centres):
        height, width = patch.pixels.shape
        found.boxes.append((patch.left, width, height, patch.left + centre, *patch.frame_shape))


def _as_aligned(
    frames: Array, settings: TemplateSettings, soft: bool
) -> tuple[Array, list[tuple[int, int]]]:
    """uint8 `frames` (frames, height, width) that came aligned, as they are used, and hashes."""
    masks = thresholded(frames)
    return reframed(frames if soft else masks, settings), mask_hashes(masks)


def thresholded(frames: Array) -> Array:
    """uint8 `frames` (frames, height, width) as masks of 0 and 255."""
    masks = cv2.threshold(frames.reshape(len(frames), -1), 127, 255, cv2.THRESH_BINARY)[1]
    return np.asarray(masks.reshape(frames.shape))


# A sequence's frames, cleaned, aligned and split into passes.


@dataclass
class Walk:
    """A sequence's passes, each as frames (frames, height, width) and times (frames,)."""

    passes: list[tuple[Array, Array]] = field(default_factory=list)  # uint8 frames, and times.
    mirrored: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)  # Frame index and reason.
    frame_hashes: list[tuple[int, int]] = field(default_factory=list)  # Of each frame used.
    # (frames,): the place of each of the passes' frames among those that were given.
    indices: Array = field(default_factory=lambda: np.zeros(0, int))

    @property
    def frame_count(self) -> int:
        """The frames in all passes together."""
        return sum(len(times) for _, times in self.passes)


def read_walk(frames: Frames, times: Array, settings: TemplateSettings, soft: bool = False) -> Walk:
    """The usable `frames` of a sequence, as passes of uint8 (frames, height, width).

    `times` (frames,) say when each was taken. A sequence that is mostly grey pictures raises
    `UnusableFrameError`. With `soft`, frames that came aligned keep their grey edges.
    """
    found = cut_out(frames, settings, soft and settings.aligned)
    walk = Walk(skipped=found.skipped, frame_hashes=found.hashes)
    if not found.indices:
        return walk
    indices = np.array(found.indices)
    boxes = None if settings.aligned else Boxes(*np.array(found.boxes, float).T)
    # Only in a scene does the walker's place in the picture mean anything.
    scene = None if boxes is None or are_crops(boxes) else boxes
    cut, fragments = _unusable(found.frames, boxes, scene is not None, settings)

    kept = np.array(found.unaligned) if found.unaligned else found.frames
    fragment_indices, usable = indices[fragments], ~(cut | fragments)
    if not usable.all():
        walk.skipped += [(index, CUT) for index in indices[cut].tolist()]
        walk.skipped += [(index, FRAGMENT) for index in fragment_indices.tolist()]
        walk.skipped.sort()
        walk.frame_hashes = list(compress(found.hashes, usable.tolist()))
        kept, indices, scene = kept[usable], indices[usable], scene and scene.of(usable)
    if not len(indices):
        return walk
    if settings.keep_blank:
        kept, indices, next_walker = _with_blank_frames(walk, kept, indices)
        scene = scene and scene.of(next_walker)

    walk.indices, times = indices, times[indices] // settings.frame_step
    if scene:
        hidden = np.searchsorted(fragment_indices, indices)
        _add_scene_passes(walk, kept, times, hidden, scene, settings)
    else:
        walk.passes = _passes(kept, times)
        _turn_by_feet(walk, settings)
    return walk


def finished_walk(frames: Frames, times: Array, framing: TemplateSettings | None = None) -> Walk:
    """The passes of `frames` that `read_walk` has given before, and that need no more cleaning.

    `framing` has another centre, window, size and side to bring the frames to.
    """
    walk, kept = Walk(), dict[int, Array]()
    for place in range(len(frames)):
        try:
            frame = frames[place]
        except UnusableFrameError as unusable:
            walk.skipped.append((place, str(unusable)))
            continue
        shape = next(iter(kept.values()), frame).shape[:2]
        if frame.dtype != np.uint8 or frame.shape != shape:
            raise GaitError(f"frame {place + 1} is not as silhouettes wrote it; keep it 8-bit grey")
        kept[place] = frame
    if kept:
        walk.indices, stack = np.array(list(kept)), np.array(list(kept.values()))
        walk.passes = _passes(reframed(stack, framing) if framing else stack, times[walk.indices])
        walk.frame_hashes = mask_hashes(thresholded(stack))
        if framing:
            _turn_by_feet(walk, framing)
    return walk


def _unusable(
    frames: Array, boxes: Boxes | None, is_scene: bool, settings: TemplateSettings
) -> tuple[Array, Array]:
    """Which frames to skip as cut by the side, and which as fragments: (frames,) booleans."""
    none = np.zeros(len(frames), bool)
    cut = touches_side(boxes) if boxes and is_scene else none
    if not settings.isolate:
        fragments = none
    elif not cut.any():
        fragments = find_fragments(frames, boxes.height if boxes else None)
    else:
        # Cut walkers are no measure for the others, and `keep_cut` keeps them whatever their shape.
        fragments, inside = none.copy(), np.flatnonzero(~cut)
        if boxes and len(inside):
            fragments[inside] = find_fragments(frames[inside], boxes.height[inside])
    return none if settings.keep_cut else cut, fragments


def _with_blank_frames(walk: Walk, frames: Array, indices: Array) -> tuple[Array, Array, Array]:
    """Takes the blank frames back from `walk.skipped`.

    Returns all frames, their indices, and for each the place in `frames` of the next walker.
    """
    blank = [index for index, reason in walk.skipped if reason == BLANK]
    walk.skipped = [(index, reason) for index, reason in walk.skipped if reason != BLANK]
    all_indices = np.sort([*indices, *blank])
    all_frames = np.zeros((len(all_indices), *frames.shape[1:]), np.uint8)
    all_frames[np.searchsorted(all_indices, indices)] = frames
    next_walker = np.searchsorted(indices, all_indices).clip(max=len(indices) - 1)
    return all_frames, all_indices, next_walker


def _passes(frames: Array, times: Array) -> list[tuple[Array, Array]]:
    return [(frames[span], times[span]) for span in split_at_gaps(times)]


def _turn_by_feet(walk: Walk, settings: TemplateSettings) -> None:
    """Mirrors the passes that face the wrong side, where the frames show no travel to go by."""
    side = settings.mirror_to
    for place, (frames, times) in enumerate(walk.passes if side else []):
        if facing(frames) not in (None, side):
            walk.passes[place] = mirrored(frames, settings.centred_on()), times
            walk.mirrored += 1


def _add_scene_passes(
    walk: Walk, frames: Array, times: Array, hidden: Array, boxes: Boxes, settings: TemplateSettings
) -> None:
    """Splits at turns as well as at gaps, and mirrors what moves to the wrong side."""
    side = settings.facing()
    columns = boxes.centre - median(boxes.frame_width) / 2
    # The direction is taken over the whole track: a pass between fragments is too short to show it.
    for track in split_tracks(times, hidden, columns, boxes.height):
        for span in split_at_turns(track, columns, boxes.height):
            passes = _passes(frames[span], times[span])
            travel = -columns[span] if side == "right" else columns[span]
            if side and moves_right(travel, boxes.height[span], times[span]):
                frames[span] = mirrored(frames[span], settings.centre)
                walk.mirrored += len(passes)
            walk.passes += passes
