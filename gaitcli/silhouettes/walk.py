"""A sequence's frames, cleaned, aligned and split into passes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import cv2
import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.copies import frame_hash
from gaitcli.core.errors import CUT, FRAGMENT, GREY, GaitError, UnusableFrameError
from gaitcli.core.settings import TemplateSettings, shown
from gaitcli.silhouettes.align import align, centred, resize
from gaitcli.silhouettes.fragments import find_fragments
from gaitcli.silhouettes.framing import Boxes, are_crops, touches_side
from gaitcli.silhouettes.isolate import isolate
from gaitcli.silhouettes.masks import BLANK, NOT_A_MASK, Patch, are_plain_masks, foreground
from gaitcli.silhouettes.medians import median
from gaitcli.silhouettes.passes import moves_right, split_at_gaps, split_at_turns, split_tracks

_GREY_BEFORE_SAMPLING = 8
_SAMPLE_FRAMES = 24
_GREY_SAMPLE_SHARE = 0.8  # Well over half, because a sample is not the whole sequence.
_ODD_SHARE = 0.25
# Taking many frames through one step at a time keeps that step's code in the processor's cache.
_BATCH_BYTES = 1 << 20
_STACK_BYTES = 16 << 20


@dataclass
class Walk:
    """A sequence's passes, each as frames (frames, height, width) and times (frames,)."""

    passes: list[tuple[Array, Array]] = field(default_factory=list)  # uint8 frames, and times.
    mirrored: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)  # Frame index and reason.
    frame_hashes: list[int] = field(default_factory=list)  # Of the walker in each frame used.

    @property
    def frame_count(self) -> int:
        """The frames in all passes together."""
        return sum(len(times) for _, times in self.passes)


@dataclass
class _Silhouettes:
    """The frames that hold any foreground, before they are judged against each other."""

    indices: list[int] = field(default_factory=list)
    frames: Array = field(default_factory=lambda: np.zeros((0, 0, 0), np.uint8))  # Aligned.
    unaligned: list[Array] = field(default_factory=list)  # Only without `align`.
    boxes: list[tuple[float, ...]] = field(default_factory=list)  # The fields of `Boxes`.
    hashes: list[int] = field(default_factory=list)
    grounds: Counter[bool] = field(default_factory=Counter)  # Frames by `Patch.on_light`.
    skipped: list[tuple[int, str]] = field(default_factory=list)


def read_walk(
    pixels_of: Callable[[int], Array], times: Array, settings: TemplateSettings, soft: bool = False
) -> Walk:
    """The usable frames of a sequence, as passes of uint8 (frames, height, width).

    `pixels_of(i)` decodes the frame taken at `times[i]`. A sequence that is mostly grey pictures
    raises `UnusableFrameError`. With `soft`, frames that came aligned keep their grey edges.
    """
    soft = soft and settings.aligned
    found = _read_stack(pixels_of, len(times), settings, soft)
    found = found or _read_silhouettes(pixels_of, len(times), settings, soft)
    # A flash or a wide shadow can cover most of a frame's border, and turn it inside out.
    light, dark = found.grounds[True], found.grounds[False]
    if 0 < min(light, dark) < _ODD_SHARE * (light + dark):
        found = _read_silhouettes(pixels_of, len(times), settings, soft, on_light=light > dark)
    if not found.indices:
        return Walk(skipped=found.skipped)

    indices = np.array(found.indices)
    times = times // settings.frame_step
    boxes = Boxes(*np.array(found.boxes, float).T)
    # Only in a scene does the walker's place in the picture mean anything.
    is_scene = not settings.aligned and not are_crops(boxes)
    cut, fragments = _unusable(found.frames, boxes, is_scene, settings)
    usable = ~(cut | fragments)

    skipped = found.skipped + [(index, CUT) for index in indices[cut].tolist()]
    fragment_indices = indices[fragments]
    skipped += [(index, FRAGMENT) for index in fragment_indices.tolist()]
    walk = Walk(skipped=sorted(skipped))
    if not usable.any():
        return walk
    walk.frame_hashes = np.array(found.hashes, np.uint64)[usable].tolist()
    frames = np.array(found.unaligned) if found.unaligned else found.frames
    if not usable.all():
        frames, indices, boxes = frames[usable], indices[usable], boxes.of(usable)
    if settings.keep_blank:
        frames, indices, boxes = _with_blank_frames(walk, frames, indices, boxes)
    times = times[indices]
    if is_scene:
        hidden = np.searchsorted(fragment_indices, indices)
        _add_scene_passes(walk, frames, times, hidden, boxes, settings.mirror)
    else:
        walk.passes = _passes(frames, times)
    return walk


def _read_stack(
    pixels_of: Callable[[int], Array], count: int, settings: TemplateSettings, soft: bool
) -> _Silhouettes | None:
    """Aligned frames that are all plain masks, taken at once. None for any others."""
    chosen = range(0, count, settings.frame_step)
    if not settings.aligned or settings.mask_level or not count:
        return None
    try:
        first = pixels_of(0)
        if first.dtype != np.uint8 or first.ndim != 2 or first.size * len(chosen) > _STACK_BYTES:
            return None
        frames = list(takewhile(lambda f: f.shape == first.shape, map(pixels_of, chosen)))
    except UnusableFrameError:
        return None
    stack = np.array(frames)
    if len(stack) < len(chosen) or stack.dtype != np.uint8 or not are_plain_masks(stack):
        return None
    found = _Silhouettes(list(chosen), _room_for(len(chosen), settings.size or first.shape))
    _add_aligned(found, stack, settings, soft)
    return found


def _read_silhouettes(
    pixels_of: Callable[[int], Array],
    count: int,
    settings: TemplateSettings,
    soft: bool,
    on_light: bool | None = None,
) -> _Silhouettes:
    """Decodes and aligns each frame by itself. `on_light` fixes the ground."""
    found = _Silhouettes()
    chosen = range(0, count, settings.frame_step)
    batch: list[Patch] = []
    grey = batch_bytes = 0
    for index in chosen:
        try:
            patch = foreground(pixels_of(index), settings.mask_level, soft)
            found.grounds[patch.on_light] += 1
            if on_light is not None and patch.on_light != on_light:
                patch = patch.inverted()
        except UnusableFrameError as unusable:
            found.skipped.append((index, str(unusable)))
            if str(unusable) == NOT_A_MASK:
                grey += 1
                if grey == _GREY_BEFORE_SAMPLING and _sample_is_grey(pixels_of, chosen):
                    raise UnusableFrameError(GREY) from None
            continue
        if not found.indices:
            found.frames = _room_for(len(chosen), settings.size or patch.frame_shape)
        found.indices.append(index)
        batch.append(patch)
        batch_bytes += patch.pixels.size
        if batch_bytes > _BATCH_BYTES:
            _add_silhouettes(found, batch, settings)
            batch, batch_bytes = [], 0
    _add_silhouettes(found, batch, settings)
    if grey > len(found.indices):
        raise UnusableFrameError(GREY)
    found.frames = found.frames[: len(found.indices)]
    return found


def _sample_is_grey(pixels_of: Callable[[int], Array], chosen: range) -> bool:
    """Looks at frames from all over a long sequence, to spare decoding every photograph."""
    if len(chosen) < 2 * _SAMPLE_FRAMES:
        return False
    grey = 0
    for place in np.linspace(0, len(chosen) - 1, _SAMPLE_FRAMES).astype(int):
        try:
            foreground(pixels_of(chosen[place]))
        except UnusableFrameError as unusable:
            grey += str(unusable) == NOT_A_MASK
    return grey >= _GREY_SAMPLE_SHARE * _SAMPLE_FRAMES


def _room_for(count: int, size: Sequence[int]) -> Array:
    if count * size[0] * size[1] > limits.SEQUENCE_BYTES or max(size) > limits.TEMPLATE_SIDE:
        raise GaitError(
            f"{count:,} frames of {size[0]}x{size[1]} are past the limit of {limits.TEMPLATE_SIDE} "
            f"pixels a side and {limits.SEQUENCE_BYTES >> 30} GiB a sequence; use a smaller `size`"
        )
    return np.zeros((count, *size), np.uint8)


def _add_silhouettes(found: _Silhouettes, patches: list[Patch], settings: TemplateSettings) -> None:
    """Isolates and aligns `patches` into the next rows of `found.frames`."""
    if settings.aligned:
        for patch in patches:
            _add_aligned(found, patch.whole()[None], settings, soft=True)
        return
    out = found.frames[len(found.hashes) :][: len(patches)]
    found.hashes += [frame_hash(patch.pixels, patch.left, patch.top) for patch in patches]
    if settings.isolate:
        patches = [isolate(patch) for patch in patches]
    centres = align([patch.pixels for patch in patches], out, settings.centre or "upper")
    if not settings.align:
        found.unaligned += [resize(patch.whole(), out.shape[1:]) for patch in patches]
    for patch, centre in zip(patches, centres):
        height, width = patch.pixels.shape
        found.boxes.append((patch.left, width, height, patch.left + centre, *patch.frame_shape))


def _add_aligned(
    found: _Silhouettes, frames: Array, settings: TemplateSettings, soft: bool
) -> None:
    """Puts uint8 `frames` (frames, height, width) into the next rows of `found.frames`."""
    count, height, width = frames.shape
    out = found.frames[len(found.hashes) :][:count]
    masks = cv2.compare(frames.reshape(-1, width), 127, cv2.CMP_GT).reshape(frames.shape)
    found.hashes += map(frame_hash, masks)
    found.boxes += [(0, width, height, width / 2, height, width)] * count
    frames = frames if soft else masks
    if settings.centre:
        frames = np.rint(centred(frames, settings.centre, width)).astype(np.uint8)
    if out.shape == frames.shape:
        out[:] = frames
    elif settings.size:
        out[:] = [resize(frame, settings.size) for frame in frames]
    else:
        sizes = f"{shown(out.shape[1:])} and {shown(frames.shape[1:])}"
        raise GaitError(f"aligned frames differ in size, {sizes}; give `size`")


def _unusable(
    frames: Array, boxes: Boxes, is_scene: bool, settings: TemplateSettings
) -> tuple[Array, Array]:
    """Which frames to skip as cut by the side, and which as fragments: (frames,) booleans."""
    cut = touches_side(boxes) & is_scene
    fragments = np.zeros(len(frames), bool)
    # Cut walkers are no measure for the others, and `keep_cut` keeps them whatever their shape.
    inside = np.flatnonzero(~cut)
    if settings.isolate and len(inside):
        heights = None if settings.aligned else boxes.height[inside]
        judged = frames[inside] if cut.any() else frames
        fragments[inside] = find_fragments(judged, heights)
    return cut & (not settings.keep_cut), fragments


def _with_blank_frames(
    walk: Walk, frames: Array, indices: Array, boxes: Boxes
) -> tuple[Array, Array, Boxes]:
    """Takes the blank frames back from `walk.skipped`. Each gets the box of the next walker."""
    blank = [index for index, reason in walk.skipped if reason == BLANK]
    walk.skipped = [(index, reason) for index, reason in walk.skipped if reason != BLANK]
    all_indices = np.sort([*indices, *blank])
    all_frames = np.zeros((len(all_indices), *frames.shape[1:]), np.uint8)
    all_frames[np.searchsorted(all_indices, indices)] = frames
    next_walker = np.searchsorted(indices, all_indices).clip(max=len(indices) - 1)
    return all_frames, all_indices, boxes.of(next_walker)


def _passes(frames: Array, times: Array) -> list[tuple[Array, Array]]:
    return [(frames[span], times[span]) for span in split_at_gaps(times)]


def _add_scene_passes(
    walk: Walk, frames: Array, times: Array, hidden: Array, boxes: Boxes, mirror: bool
) -> None:
    """Splits at turns as well as at gaps, and mirrors what moves to the right."""
    columns = boxes.centre - median(boxes.frame_width) / 2
    # The direction is taken over the whole track: a pass between fragments is too short to show it.
    for track in split_tracks(times, hidden, columns, boxes.height):
        for span in split_at_turns(track, columns, boxes.height):
            passes = _passes(frames[span], times[span])
            if mirror and moves_right(columns[span], boxes.height[span], times[span]):
                stacked = frames[span].reshape(-1, frames.shape[2])
                cv2.flip(stacked, 1, stacked)
                walk.mirrored += len(passes)
            walk.passes += passes
