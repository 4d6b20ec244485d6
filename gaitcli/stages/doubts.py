"""Finding sequences that may be filed under the wrong person, for `info`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows, Subset
from gaitcli.core.arrays import Array, encode
from gaitcli.core.catalog import Catalog
from gaitcli.core.duplicates import CAMERA_LABELS
from gaitcli.core.errors import some
from gaitcli.evaluation.folds import Fold
from gaitcli.evaluation.matching import Keep, MatchOptions, match
from gaitcli.methods.base import Raw
from gaitcli.reports.contents import Doubt
from gaitcli.store.data import Data
from gaitcli.store.spool import computed_once
from gaitcli.templates import descriptor
from gaitcli.templates.kinds import kind_of

# A walk is doubted if its subject's other walks are this many times as far as another subject...
_FAR_NEARER = 3
# ...and that subject leads by this factor. A walk with a large bag is near to everybody with one.
_CLEAR_LEAD = 1.5


def doubts_about(data: Data, machine: Machine, compare_walks: bool = True) -> list[Doubt]:
    """Recordings filed under two people and, with `compare_walks`, walks like another person's."""
    doubts = list(_filed_twice(data.catalog))
    compare_walks &= data.kind != "distances"  # No protocol says here which pairs were computed.
    if compare_walks and len(data) and data.catalog.labels["subject"].all():
        doubted = {path for doubt in doubts for path in doubt.sequences}
        nearer = _nearer_to_another(data, machine)
        doubts += [doubt for doubt in nearer if doubt.sequences[0] not in doubted]
    return doubts


def _filed_twice(catalog: Catalog) -> Iterator[Doubt]:
    copies = defaultdict(list)
    for index in np.flatnonzero(catalog.recordings != np.arange(len(catalog))).tolist():
        copies[catalog.recordings[index]].append(index)
    for first, others in copies.items():
        subjects = sorted(set(catalog.labels["subject"][[first, *others]]))
        paths = catalog.paths[[first, *others]].tolist()
        if len(subjects) > 1:
            message = f"one recording is filed under {' and '.join(subjects)}: {some(paths, 4)}"
            yield Doubt("copy", paths, subjects, message)


def _nearer_to_another(data: Data, machine: Machine) -> Iterator[Doubt]:
    """Matches each walk with the others at its view. Nothing is learned from the labels."""
    usable = np.flatnonzero(data.catalog.row_counts)
    catalog = data.catalog.take(usable)
    rows = _described(data, catalog.row_counts, machine)
    catalog = replace(catalog, facts=catalog.facts | {"rows": np.ones(len(usable), np.int32)})
    cameras = [catalog.label(name) for name in CAMERA_LABELS]
    views = encode(next((labels for labels in cameras if labels.any()), cameras[0]))[1]

    options = MatchOptions("nearest", "cosine", keep=Keep(top=2))
    for view in machine.console.progress(range(views.max() + 1), views.max() + 1, "views"):
        sequences = np.flatnonzero(views == view)
        features = Subset(_centred(rows.take(sequences), machine), sequences)
        fold = Fold(sequences[:0], {0: sequences}, sequences, catalog.walks)
        for scored in match(features, catalog, fold, {}, Raw(), options, machine):
            for trial, (_, distances) in zip(scored.trials, scored.best):
                is_far = trial["mate_distance"] > _FAR_NEARER * trial["best_distance"]
                if is_far and distances[-1] > _CLEAR_LEAD * distances[0]:
                    yield _nearer_doubt(catalog, trial)


def _described(data: Data, row_counts: Array, machine: Machine) -> Rows:
    """A row for each sequence. Pictures are described as `robust` does, which evens out noise."""
    rows = data.inputs(data.card.branches[0]).rows if data.card else data.unfiltered
    means = rows.means(row_counts, machine)
    if data.card or not kind_of(data.settings).is_picture:
        return means
    return means.then(descriptor.describe, descriptor.SHAPE)


def _centred(rows: Rows, machine: Machine) -> Rows:
    """`rows` less their mean."""
    rows = computed_once(rows, machine)
    mean = rows.means(np.array([len(rows)]), machine).load(machine)[0]
    return rows.then(partial(np.add, -mean), rows.shape).cached(machine, machine.memory.features)


def _nearer_doubt(catalog: Catalog, trial: Any) -> Doubt:
    path, subject = catalog.paths[trial["sequence"]], catalog.labels["subject"][trial["sequence"]]
    other = catalog.subjects[0][trial["best_subject"]]
    distances = f"{trial['best_distance']:.2f} against {trial['mate_distance']:.2f}"
    message = f"{path} is far nearer to {other} than to the other walks of {subject} ({distances})"
    return Doubt("nearer", [path], [subject, other], message)
