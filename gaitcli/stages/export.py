"""The silhouettes stage: each sequence's frames, written as PNG files or as a pickle."""

import pickle
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.exports import Export
from gaitcli.datasets.layouts import Layout, opengait_folders
from gaitcli.datasets.sequences import Original, SourceSequence, with_archived_files
from gaitcli.silhouettes.align import resize
from gaitcli.silhouettes.passes import spaced_apart
from gaitcli.silhouettes.threshold import foreground, isolate
from gaitcli.stages.skips import report_skips
from gaitcli.stages.templates import Inventory
from gaitcli.stages.walks import (
    Files,
    Recipe,
    Recording,
    is_too_short,
    recording_of,
    require_room,
    signature_of,
    skips_of,
    walk_of,
    why_unusable,
)
from gaitcli.store.data import Data
from gaitcli.store.export_folder import frame_folder


class Pickles(NamedTuple):
    """How to write OpenGait's pickles."""

    size: tuple[int, int]
    layout: Layout | None  # The one that the user named, which may say what the folders are called.


class _Encoded(NamedTuple):
    """What one sequence gives."""

    original: Original
    times: list[int]
    contents: list[bytes]  # A PNG file for each frame, or one pickle.
    skips: list[Skip]


def export_silhouettes(
    found: Inventory,
    recipe: Recipe,
    output: Path,
    pickles: Pickles | None,
    strict: bool,
    machine: Machine,
) -> None:
    """Writes PNG files unless `pickles` is given. Without `align`, the frames are whole masks."""
    sequences, facts, skips = found.sequences, found.catalog.facts, list(found.unmatched)
    recipe = recipe._replace(memory=machine.memory)
    columns, settings = found.catalog.labels, recipe.settings
    labels = [dict(zip(columns, row)) for row in zip(*columns.values())]
    paths = [sequence.path for sequence in sequences]
    if pickles:
        folders = opengait_folders(paths, labels, pickles.layout)
        settings = replace(settings, size=pickles.size, window=pickles.size)
        # Raw frames are drawn at the size at once. Aligned ones would be stretched to it.
        recipe = recipe._replace(
            settings=replace(settings, size=None, window=None) if settings.aligned else settings
        )
    else:
        folders = [path.split("/") for path in paths]

    items = ((place, sequences[place], files) for place, files in with_archived_files(sequences))
    encode = partial(_encoded, recipe, pickles.size if pickles else None)
    results = machine.units(encode, items, len(sequences) < 50)
    with frame_folder(Export(output, settings, settings.align, bool(pickles))) as folder:
        for place, walk in machine.console.progress(results, len(sequences), "sequences", True):
            facts["skipped"][place], facts["rows"][place] = walk.original.skipped, bool(walk.times)
            skips += walk.skips
            folder.add(folders[place], labels[place], walk.original, walk.times, walk.contents)

        none = Rows.of(np.zeros((0, 0), np.float32))
        tally = Data(found.name, found.catalog, none, none, np.zeros(0), settings, None, skips)
        report_skips(tally, strict, machine.console)
        folder.finish(found.protocol)


def _encoded(
    recipe: Recipe,
    pickle_size: tuple[int, int] | None,
    item: tuple[int, SourceSequence, list[bytes] | None],
) -> tuple[int, _Encoded]:
    place, sequence, archived = item
    if sequence.original and sequence.original.skipped:
        return place, _Encoded(sequence.original, [], [], [])
    files, settings = Files(sequence, archived), recipe.settings
    fingerprint = sequence.original.fingerprint if sequence.original else files.fingerprint()
    try:
        recording = recording_of(files, recipe)
        require_room(recording, recipe)
        walk = walk_of(sequence, recording, settings)
        if settings.align:
            frames = [frame for stack, _ in walk.passes for frame in stack]
            times, skipped = spaced_apart([times for _, times in walk.passes]), walk.skipped
            contents = [_pickled(frames, pickle_size)] if pickle_size else list(map(_png, frames))
        else:
            times, contents, skipped = _whole_masks(recording, recipe)
    except UnusableFrameError as unusable:
        return place, _Encoded(Original(fingerprint, b"", str(unusable)), [], [], [])
    except GaitError as error:
        raise type(error)(f"{sequence.where}: {error.args[0]}", *error.args[1:]) from error
    if not pickle_size:  # A picture's time is its name, so no two may share one.
        times = list(accumulate(times, lambda last, time: max(time, last + 1)))
    skips = skips_of(files, recording, skipped)
    if is_too_short(len(times), settings):
        reason = why_unusable(files, recording, skips, len(times))
        return place, _Encoded(Original(fingerprint, b"", reason), [], [], skips)
    # Whole masks are written even if cleaning would leave none of them.
    signature = signature_of(sequence, recording, walk) if walk.passes else b""
    return place, _Encoded(Original(fingerprint, signature), times, contents, skips)


def _whole_masks(
    recording: Recording, recipe: Recipe
) -> tuple[list[int], list[bytes], list[tuple[int, str]]]:
    """The times and the PNG files of all frames that show anything, and the others' reasons."""
    times: list[int] = []
    contents, skipped = [], []
    for place, time in enumerate(recording.times.tolist()):
        try:
            patch = foreground(recording.frames[place], recipe.settings.mask_level)
        except UnusableFrameError as unusable:
            skipped.append((place, str(unusable)))
            continue
        times.append(time)
        contents.append(_png((isolate(patch) if recipe.settings.isolate else patch).whole()))
    return times, contents, skipped


def _png(frame: Array) -> bytes:
    return bytes(cv2.imencode(".png", frame)[1])


def _pickled(frames: list[Array], size: tuple[int, int]) -> bytes:
    """As numpy 1 would name its classes, since OpenGait often runs on that."""
    stack = np.array([_in_proportion(frame, size) for frame in frames], np.uint8)
    content = pickle.dumps(stack, protocol=3)
    return content.replace(b"cnumpy._core.multiarray\n", b"cnumpy.core.multiarray\n", 1)


def _in_proportion(frame: Array, size: tuple[int, int]) -> Array:
    """`frame` scaled to the height of `size`, and cut or padded on both sides to its width."""
    if frame.shape == size:
        return frame
    height, width = size
    scaled = resize(frame, (height, max(1, round(frame.shape[1] * height / frame.shape[0]))))
    left = (scaled.shape[1] + width) // 2
    return np.pad(scaled, ((0, 0), (width, width)))[:, left : left + width]
