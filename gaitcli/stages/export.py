"""The command `silhouettes`: each sequence's frames, written as PNG files or as a pickle."""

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
from gaitcli.core.errors import UnusableFrameError
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.exports import Export
from gaitcli.datasets.layouts import Layout, opengait_folders
from gaitcli.datasets.sequences import Original, SourceSequence, read_archived_files
from gaitcli.masks.align import resize
from gaitcli.masks.passes import spaced_apart
from gaitcli.masks.threshold import foreground, isolate
from gaitcli.stages.skips import report_skips
from gaitcli.stages.templates import Inventory
from gaitcli.stages.walks import (
    Files,
    Recipe,
    Recording,
    count_skips,
    errors_naming,
    extract_walk,
    walk_signature,
)
from gaitcli.store.data import Data
from gaitcli.store.export_folder import frame_folder

_SEQUENCES_WORTH_WORKERS = 50  # Fewer are done before the workers have started.


class Pickles(NamedTuple):
    """How to write OpenGait's pickles."""

    size: tuple[int, int]
    layout: Layout | None  # If the user named one, it may say what the folders are called.


class _Encoded(NamedTuple):
    """One sequence, ready to be written."""

    original: Original
    times: list[int]
    contents: list[bytes]  # A PNG file for each frame, or one pickle.
    skips: list[Skip]


def export_silhouettes(
    inventory: Inventory,
    recipe: Recipe,
    output: Path,
    pickles: Pickles | None,
    strict: bool,
    machine: Machine,
) -> None:
    """Writes PNG files unless `pickles` is given. Without `align`, the frames are whole masks."""
    sequences, catalog, settings = inventory.sequences, inventory.catalog, recipe.settings
    labels = [dict(zip(catalog.labels, row)) for row in zip(*catalog.labels.values())]
    paths = [sequence.path for sequence in sequences]
    recipe = recipe._replace(memory=machine.memory)
    if pickles:
        folders = opengait_folders(paths, labels, pickles.layout)
        settings = replace(settings, size=pickles.size, window=pickles.size)
        # Raw frames are drawn at the size at once. That would stretch aligned ones, so those keep
        # their size until `_in_proportion`.
        size = None if settings.aligned else pickles.size
        recipe = recipe._replace(settings=replace(settings, size=size, window=size))
    else:
        folders = [path.split("/") for path in paths]

    tasks = ((index, sequences[index], files) for index, files in read_archived_files(sequences))
    run_task = partial(_run_task, recipe, pickles)
    results = machine.map_in_workers(run_task, tasks, len(sequences) < _SEQUENCES_WORTH_WORKERS)
    skips = list(inventory.unmatched)
    with frame_folder(Export(output, settings, settings.align, bool(pickles))) as folder:
        for index, walk in machine.console.progress(results, len(sequences), "sequences", True):
            catalog.facts["skipped"][index] = walk.original.skipped
            catalog.facts["rows"][index] = bool(walk.times)
            skips += walk.skips
            folder.add(folders[index], labels[index], walk.original, walk.times, walk.contents)

        no_rows = Rows.of(np.zeros((0, 0), np.float32))
        tally = Data(inventory.name, catalog, no_rows, no_rows, np.zeros(0), settings, None, skips)
        report_skips(tally, strict, machine.console)
        folder.finish(inventory.protocol)


def _run_task(
    recipe: Recipe, pickles: Pickles | None, task: tuple[int, SourceSequence, list[bytes] | None]
) -> tuple[int, _Encoded]:
    index, sequence, archived = task
    if sequence.original and sequence.original.skipped:
        return index, _Encoded(sequence.original, [], [], [])
    files = Files(sequence, archived)
    with errors_naming(sequence):
        return index, _encode(files, recipe, pickles)


def _encode(files: Files, recipe: Recipe, pickles: Pickles | None) -> _Encoded:
    sequence, settings = files.sequence, recipe.settings
    fingerprint = sequence.original.fingerprint if sequence.original else files.fingerprint()
    recording, walk, frames_found, skips, skip_reason = extract_walk(files, recipe)
    if recording and frames_found and not settings.align:
        # Whole masks are written even if cleaning would leave none of them.
        times, contents, dropped = _whole_masks(recording, settings)
        skips, skip_reason = count_skips(files, recording, dropped, len(times), settings)
    elif not skip_reason:
        frames = [frame for pass_frames, _ in walk.passes for frame in pass_frames]
        times = spaced_apart([pass_times for _, pass_times in walk.passes])
        contents = [_pickled(frames, pickles.size)] if pickles else list(map(_png, frames))
    if recording is None or skip_reason:
        return _Encoded(Original(fingerprint, b"", skip_reason), [], [], skips)
    if not pickles:  # A picture's time is its name, so no two may share one.
        times = list(accumulate(times, lambda last, time: max(time, last + 1)))
    signature = walk_signature(sequence, recording, walk) if walk.passes else b""
    return _Encoded(Original(fingerprint, signature), times, contents, skips)


def _whole_masks(
    recording: Recording, settings: TemplateSettings
) -> tuple[list[int], list[bytes], list[tuple[int, str]]]:
    """The times and PNG files of the frames that show anything, and why the rest were dropped."""
    times, contents, dropped = [], [], []
    for index, time in enumerate(recording.times.tolist()):
        try:
            patch = foreground(recording.frames[index], settings.mask_level)
        except UnusableFrameError as unusable:
            dropped.append((index, str(unusable)))
            continue
        if settings.isolate:
            patch = isolate(patch)
        times.append(time)
        contents.append(_png(patch.whole()))
    return times, contents, dropped


def _png(frame: Array) -> bytes:
    return bytes(cv2.imencode(".png", frame)[1])


def _pickled(frames: list[Array], size: tuple[int, int]) -> bytes:
    """A pickle that numpy 1 can load too, since OpenGait often runs on that version."""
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
