"""The walker in each frame of a sequence, cut out and aligned, before any frame is judged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import cv2
import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GREY, GaitError, UnusableFrameError
from gaitcli.core.frames import Frames
from gaitcli.core.settings import TemplateSettings, shown
from gaitcli.silhouettes.align import align, reframed, resize
from gaitcli.silhouettes.hashes import mask_hashes, patch_hashes
from gaitcli.silhouettes.isolate import isolate
from gaitcli.silhouettes.masks import NOT_A_MASK, Patch, foreground, plain_masks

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
