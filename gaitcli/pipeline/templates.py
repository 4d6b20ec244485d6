"""The templates stage: every sequence through the workers, into a spool."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gaitcli.data import Data, Skip
from gaitcli.datasets.sequences import Sequence, labels_of, with_archived_files
from gaitcli.errors import GaitError, plural
from gaitcli.pipeline.building import MADE_WITH, Task, build_all
from gaitcli.pipeline.reuse import EarlierWork
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.messages import note, progress
from gaitcli.settings import TemplateSettings
from gaitcli.store.spool import Spool, temporary_spool

_FRAMES_PER_TASK = 150
_FRAMES_PER_PICTURE = 6  # What a finished image costs to read, by comparison.
_FRAMES_WORTH_WORKERS = 3000


def build_templates(
    name: str,
    sequences: list[Sequence],
    settings: TemplateSettings,
    machine: Machine,
    spool: Spool | None,
    earlier: EarlierWork,
) -> Data:
    spool = spool or temporary_spool()
    catalog = labels_of(sequences)
    offsets = np.zeros(len(sequences), np.int64)
    frame_counts: list[list[int]] = [[] for _ in sequences]
    skips: list[Skip] = []
    shape, shaped_by, reused = settings.size, "", 0

    small = sum(map(_cost, sequences)) < _FRAMES_WORTH_WORKERS
    batches = machine.units(partial(build_all, settings), _tasks(sequences, earlier), small)
    for place, result in progress(
        (r for batch in batches for r in batch), len(sequences), "sequences"
    ):
        built = earlier.take(result) if isinstance(result, str) else result
        reused += isinstance(result, str)
        if len(built.templates):
            if shape and built.templates.shape[1:] != shape:
                mine, theirs = ("{}x{}".format(*s) for s in (built.templates.shape[1:], shape))
                raise GaitError(
                    f"{sequences[place].where} is {mine}, but {shaped_by} is {theirs}; give --size"
                )
            shape, shaped_by = built.templates.shape[1:], sequences[place].path
        offsets[place] = spool.append(built)
        for fact, value in (built.facts | {"rows": len(built.templates)}).items():
            catalog.facts[fact][place] = value
        frame_counts[place] = built.frame_counts
        skips += built.skips
    machine.release_workers()
    earlier.close()
    if earlier.keys:
        note(f"reused {reused:,} of {plural(len(sequences), 'sequence')}")

    height, width = shape or (0, 0)
    owners = catalog.sequence_of_rows(np.arange(len(catalog)))
    within = np.arange(len(owners)) - np.searchsorted(owners, owners)
    rows = spool.rows(offsets[owners] + 4 * height * width * within, (height, width))
    counts = np.array([count for own in frame_counts for count in own], np.int32)
    unfiltered = replace(settings, gabor=False)
    return Data(name, catalog, rows, rows, counts, unfiltered, None, skips, made_with=MADE_WITH)


def _cost(sequence: Sequence) -> int:
    if sequence.pickled:
        return _FRAMES_PER_TASK // 4
    return _FRAMES_PER_PICTURE if sequence.single else sequence.folder.frame_count


def _tasks(sequences: list[Sequence], earlier: EarlierWork) -> Iterator[list[Task]]:
    batch, cost = [], 0
    for place, contents in with_archived_files(sequences):
        sequence = sequences[place]
        batch.append(Task(place, sequence, contents, earlier.keys.get(sequence.path, ())))
        cost += _cost(sequence)
        if cost >= _FRAMES_PER_TASK:
            yield batch
            batch, cost = [], 0
    if batch:
        yield batch
