"""The templates stage: every sequence through the workers, into a spool."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError, plural
from gaitcli.core.settings import shown
from gaitcli.datasets.sequences import SourceSequence, labels_of, with_archived_files
from gaitcli.stages.reading import TemplateSpec
from gaitcli.stages.update import EarlierWork
from gaitcli.stages.walks import MADE_WITH, Recipe, Task, build_all
from gaitcli.store.data import Data
from gaitcli.store.spool import Spool

_FRAMES_PER_TASK = 150
_FRAMES_PER_PICTURE = 6  # What a finished image costs to read, by comparison.
_FRAMES_PER_STACK = 3  # Likewise for a file that holds an array of frames.
_FRAMES_WORTH_WORKERS = 3000


def build_templates(
    name: str,
    sequences: list[SourceSequence],
    recipe: Recipe,
    machine: Machine,
    spool: Spool | None,
    earlier: EarlierWork,
) -> Data:
    """The templates of `sequences`, kept in `spool`. What `earlier` has is not built again."""
    settings, spool = recipe.settings, spool or Spool()
    recipe = recipe._replace(memory=machine.memory)
    catalog = labels_of(sequences)
    offsets = np.zeros(len(sequences), np.int64)
    frame_counts: list[list[int]] = [[] for _ in sequences]
    skips: list[Skip] = []
    shape, shaped_by, reused = TemplateSpec.planned(name, settings).shape, "", 0

    small = sum(map(_cost, sequences)) < _FRAMES_WORTH_WORKERS
    batches = machine.units(partial(build_all, recipe), _tasks(sequences, earlier), small)
    results = (result for batch in batches for result in batch)
    shown_results = machine.console.progress(results, len(sequences), "sequences", at_once=True)
    for place, result in shown_results:
        built = earlier.take(result) if isinstance(result, str) else result
        reused += isinstance(result, str)
        if len(built.templates):
            if shape and built.templates.shape[1:] != shape:
                remedy = "a kind must give one shape" if recipe.own_kind else "give `size`"
                raise GaitError(
                    f"{sequences[place].where} is {shown(built.templates.shape[1:])}, "
                    f"but {shaped_by} is {shown(shape)}; {remedy}"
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
        machine.console.note(f"reused {reused:,} of {plural(len(sequences), 'sequence')}")

    height, width = shape or (0, 0)
    owners = catalog.row_owners
    within = np.arange(len(owners)) - np.searchsorted(owners, owners)
    rows = spool.rows((height, width), offsets[owners] + 4 * height * width * within)
    counts = np.array([count for own in frame_counts for count in own], np.int32)
    unfiltered = replace(settings, gabor=False)
    return Data(name, catalog, rows, rows, counts, unfiltered, None, skips, made_with=MADE_WITH)


def _cost(sequence: SourceSequence) -> int:
    if sequence.reader.is_video:
        return _FRAMES_WORTH_WORKERS // 4
    if sequence.reader.whole_sequence:
        return _FRAMES_PER_STACK
    return _FRAMES_PER_PICTURE if sequence.single else sequence.folder.frame_count


def _tasks(sequences: list[SourceSequence], earlier: EarlierWork) -> Iterator[list[Task]]:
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
