"""A sequence's frames, cleaned, aligned and split into passes."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import CUT, FRAGMENT, GaitError, UnusableFrameError
from gaitcli.core.frames import Frames
from gaitcli.core.settings import TemplateSettings
from gaitcli.silhouettes.align import mirrored, reframed
from gaitcli.silhouettes.cutouts import cut_out, thresholded
from gaitcli.silhouettes.fragments import find_fragments
from gaitcli.silhouettes.framing import Boxes, are_crops, touches_side
from gaitcli.silhouettes.hashes import mask_hashes
from gaitcli.silhouettes.masks import BLANK
from gaitcli.silhouettes.medians import median
from gaitcli.silhouettes.passes import (
    facing,
    moves_right,
    split_at_gaps,
    split_at_turns,
    split_tracks,
)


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
