"""The templates stage: every sequence through the workers, into a spool."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gaitcli.data import Data, Skip
from gaitcli.datasets.sequences import Sequence, labels_of, with_archived_files
from gaitcli.errors import GaitError, plural, some
from gaitcli.pipeline.building import Task, build_all
from gaitcli.pipeline.reuse import EarlierWork
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.messages import note, progress
from gaitcli.settings import TemplateSettings
from gaitcli.silhouettes.walk import CUT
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
    return Data(name, catalog, rows, rows, counts, replace(settings, gabor=False), None, skips)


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


def report_skips(data: Data, strict: bool) -> None:
    """Dropping walkers at the picture's side is cleaning, not damage, so `strict` allows it."""
    catalog = data.catalog
    lost = np.flatnonzero(catalog.row_counts == 0)
    faults = [f"{catalog.paths[i]}: {catalog.facts['skipped'][i]}" for i in lost[:1]]
    faults += [
        f"{skip.path}{skip.files and '/'}{skip.files.partition(', ')[0]}: {skip.reason}"
        for skip in data.skips
        if skip.reason != CUT
    ][:1]
    summary = skip_summary(data)
    if len(catalog) and len(lost) == len(catalog) and not data.shards:
        raise GaitError(f"{data.name}: nothing usable; skipped {summary}")
    if strict and faults:
        raise GaitError(f"{data.name}: {faults[0]}, and --strict allows no skip; found {summary}")
    if summary:
        note(f"skipped {summary}")


def skip_summary(data: Data) -> str:
    sequences = Counter(filter(None, data.catalog.facts["skipped"].tolist()))
    frames: Counter[str] = Counter()
    for skip in data.skips:
        frames[skip.reason] += skip.frames
    pieces = []
    for noun, counts in (("sequence", sequences), ("frame", frames)):
        if reasons := ", ".join(f"{count:,} {why}" for why, count in counts.most_common()):
            pieces.append(f"{plural(counts.total(), noun)} ({reasons})")
    strays = [skip.path for skip in data.skips if not skip.files]
    return " and ".join(pieces) + (f", in no sequence: {some(strays, 2)}" if strays else "")
