"""The silhouettes stage: each sequence's frames, written as PNG files or as a pickle."""

import pickle
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gaitcli.core.arrays import Array, run_starts
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.exported import Export
from gaitcli.datasets.sequences import Sequence, with_archived_files
from gaitcli.pipeline.accounting import report_skips
from gaitcli.pipeline.finding import Found
from gaitcli.pipeline.loading import (
    Files,
    Recipe,
    Recording,
    is_too_short,
    recording_of,
    skips_of,
    walk_of,
    why_unusable,
)
from gaitcli.protocols.protocol import built_in_protocols
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows
from gaitcli.silhouettes.isolate import isolate
from gaitcli.silhouettes.masks import foreground
from gaitcli.silhouettes.passes import spaced_apart
from gaitcli.store.data import Data
from gaitcli.store.frame_folder import FrameFolder, frame_folder


class _Encoded(NamedTuple):
    """What one sequence gives."""

    times: list[int]
    contents: list[bytes]  # A PNG file for each frame, or one pickle.
    skips: list[Skip]
    skipped: str = ""


def export_silhouettes(
    found: Found, recipe: Recipe, output: Path, as_pickles: bool, strict: bool, machine: Machine
) -> None:
    """Without the setting `align`, the frames are whole masks."""
    sequences, facts, skips = found.sequences, found.catalog.facts, list(found.unmatched)
    items = ((place, sequences[place], own) for place, own in with_archived_files(sequences))
    results = machine.units(partial(_encoded, recipe, as_pickles), items, len(sequences) < 50)
    with frame_folder(output) as folder:
        for place, own in machine.console.progress(results, len(sequences), "sequences", True):
            facts["skipped"][place], facts["rows"][place] = own.skipped, not own.skipped
            skips += own.skips
            if not own.skipped:
                labels = {name: column[place] for name, column in found.catalog.labels.items()}
                _write(folder, sequences[place].path, labels, own, as_pickles)

        none = Rows.of(np.zeros((0, 0), np.float32))
        tally = Data(
            found.name, found.catalog, none, none, np.zeros(0), found.settings, None, skips
        )
        report_skips(tally, strict, machine.console)
        name = found.protocol.name if found.protocol else None
        protocol = name if name in built_in_protocols() else None
        folder.finish(Export(found.settings, recipe.settings.align, protocol, folder.runs))


def _write(
    folder: FrameFolder, path: str, labels: dict[str, str], own: _Encoded, as_pickles: bool
) -> None:
    if not as_pickles:
        folder.add_pictures(path, labels, dict(zip(own.times, own.contents)))
        return
    times = np.array(own.times)
    starts = run_starts(times - np.arange(len(times)))
    runs = np.column_stack([times[starts], np.diff(starts, append=len(times))])
    folder.add_pickle(path, labels, own.contents[0], runs.tolist())


def _encoded(
    recipe: Recipe, as_pickles: bool, item: tuple[int, Sequence, list[bytes] | None]
) -> tuple[int, _Encoded]:
    place, sequence, archived = item
    files, settings = Files(sequence, archived), recipe.settings
    try:
        recording = recording_of(files, recipe)
        if settings.align:
            walk = walk_of(sequence, recording, settings)
            frames = [frame for own, _ in walk.passes for frame in own]
            times, skipped = spaced_apart([own for _, own in walk.passes]), walk.skipped
            contents = [_pickled(frames)] if as_pickles else list(map(_png, frames))
        else:
            times, contents, skipped = _whole_masks(recording, recipe)
    except UnusableFrameError as unusable:
        return place, _Encoded([], [], [], str(unusable))
    except GaitError as error:
        raise type(error)(f"{sequence.where}: {error.args[0]}", *error.args[1:]) from error
    skips = skips_of(files, recording, skipped)
    if is_too_short(len(times), settings):
        return place, _Encoded([], [], skips, why_unusable(files, recording, skips, len(times)))
    return place, _Encoded(times, contents, skips)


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
        # Where numbering starts over, times are far apart, so no two frames share one.
        times.append(max(time, times[-1] + 1) if times else time)
        contents.append(_png((isolate(patch) if recipe.settings.isolate else patch).whole()))
    return times, contents, skipped


def _png(frame: Array) -> bytes:
    return bytes(cv2.imencode(".png", frame)[1])


def _pickled(frames: list[Array]) -> bytes:
    """As numpy 1 would name its classes, since OpenGait often runs on that."""
    content = pickle.dumps(np.array(frames, np.uint8), protocol=3)
    return content.replace(b"cnumpy._core.multiarray\n", b"cnumpy.core.multiarray\n", 1)
