"""A sequence's frames, cleaned, aligned and split into passes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from gaitcli import limits
from gaitcli.arrays import Array
from gaitcli.copies import frame_hash
from gaitcli.errors import GaitError, UnusableFrameError
from gaitcli.settings import TemplateSettings
from gaitcli.silhouettes.align import align, resize
from gaitcli.silhouettes.isolate import isolate, touches_side
from gaitcli.silhouettes.masks import NOT_A_MASK, Patch, foreground
from gaitcli.silhouettes.passes import moves_right, split_at_gaps, split_at_turns

CUT = "cut by the side"
_ENOUGH_TO_REFUSE = 8
_ODD_SHARE = 0.25


@dataclass
class Walk:
    passes: list[tuple[Array, Array]] = field(default_factory=list)  # uint8 frames, and times.
    mirrored: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)  # Frame index and reason.
    frame_hashes: list[int] = field(default_factory=list)  # Of the walker in each frame used.

    @property
    def frame_count(self) -> int:
        return sum(len(times) for _, times in self.passes)


def read_walk(
    pixels_of: Callable[[int], Array],
    times: Array,
    settings: TemplateSettings,
    on_light: bool | None = None,
) -> Walk:
    """`pixels_of(i)` decodes the frame taken at `times[i]`. `on_light` fixes the ground."""
    walk = Walk()
    frames: Array | None = None
    used: list[int] = []
    places = []
    grounds: Counter[bool] = Counter()
    chosen = range(0, len(times), settings.frame_step)
    for index in chosen:
        try:
            pixels = pixels_of(index)
            if frames is None:
                frames = _room_for(len(chosen), settings.size or pixels.shape[:2])
            if patch := _patch(pixels, settings):
                grounds[patch.on_light] += 1
                if on_light is not None and patch.on_light != on_light:
                    patch = patch.inverted()
            places.append(_draw(patch, frames[len(used)], settings) if patch else (np.nan,) * 3)
            used.append(index)
            if patch:
                walk.frame_hashes.append(frame_hash(patch.pixels, patch.left, patch.top))
        except UnusableFrameError as unusable:
            walk.skipped.append((index, str(unusable)))
            _refuse_grey(walk, len(used), _ENOUGH_TO_REFUSE)
    _refuse_grey(walk, len(used), 1)
    # A flash or a wide shadow can cover most of a frame's border, and turn it inside out.
    if on_light is None and 0 < min(grounds[True], grounds[False]) < _ODD_SHARE * grounds.total():
        return read_walk(pixels_of, times, settings, grounds[True] > grounds[False])
    if frames is None or not used:
        return walk

    times = times[used] // settings.frame_step
    columns, heights, widths = _filled(places).T
    columns -= np.median(widths) / 2
    for unbroken in split_at_gaps(times):
        for span in split_at_turns(unbroken, columns, heights):
            flip = settings.mirror and moves_right(columns[span], heights[span], times[span])
            if flip:
                stacked = frames[span].reshape(-1, frames.shape[2])
                cv2.flip(stacked, 1, stacked)
            walk.passes.append((frames[span], times[span]))
            walk.mirrored += flip
    return walk


def _room_for(count: int, size: Sequence[int]) -> Array:
    if count * size[0] * size[1] > limits.SEQUENCE_BYTES or max(size) > limits.TEMPLATE_SIDE:
        raise GaitError(
            f"{count:,} frames of {size[0]}x{size[1]} are past the limit of {limits.TEMPLATE_SIDE} "
            f"pixels a side and {limits.SEQUENCE_BYTES >> 30} GiB a sequence; use a smaller --size"
        )
    return np.zeros((count, *size), np.uint8)


def _patch(pixels: Array, settings: TemplateSettings) -> Patch | None:
    """None for a blank frame that is kept."""
    try:
        return foreground(pixels, settings.mask_level)
    except UnusableFrameError as unusable:
        if settings.keep_blank and str(unusable) == "blank":
            return None
        raise


def _draw(patch: Patch, out: Array, settings: TemplateSettings) -> tuple[float, float, float]:
    """Fills `out`, and returns the walker's column and height, and the frame's width."""
    if settings.aligned:
        if settings.size is None and patch.frame_shape != out.shape:
            sizes = " and ".join("{}x{}".format(*shape) for shape in (out.shape, patch.frame_shape))
            raise GaitError(f"aligned frames differ in size, {sizes}; give --size")
        out[:] = resize(patch.whole(), out.shape)
        return (0, 1, 0)
    if settings.isolate:
        patch = isolate(patch)
    if not settings.keep_cut and touches_side(patch):
        raise UnusableFrameError(CUT)
    centre = align(patch.pixels, out)
    if not settings.align:
        out[:] = resize(patch.whole(), out.shape)
    return (patch.left + centre, len(patch.pixels), patch.frame_shape[1])


def _filled(places: list[tuple[float, float, float]]) -> Array:
    """Blank frames that were kept take the place of the nearest walker after them."""
    table = np.array(places, float)
    known = np.flatnonzero(~np.isnan(table[:, 0]))
    if not len(known):
        return np.ones_like(table)
    return table[known[np.searchsorted(known, np.arange(len(table))).clip(max=len(known) - 1)]]


def _refuse_grey(walk: Walk, masks: int, enough: int) -> None:
    """One photograph among masks is a stray; mostly grey frames are the wrong kind of data."""
    if len(walk.skipped) < max(enough, masks + 1):
        return
    if sum(reason == NOT_A_MASK for _, reason in walk.skipped) >= max(enough, masks + 1):
        raise GaitError(
            "the frames are grey pictures, not masks; use --kind image for photographs and "
            "ready-made GEIs, or --mask-level for soft masks"
        )
