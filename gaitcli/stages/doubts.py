"""Sequences that may be filed under the wrong person."""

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
from gaitcli.evaluation.matching import MatchOptions, match
from gaitcli.methods.base import Raw
from gaitcli.store.data import Data
from gaitcli.store.spool import reusable
from gaitcli.templates import descriptor
from gaitcli.templates.kinds import kind_of

Doubt = dict[str, Any]
_FAR_NEARER, _CLEAR_LEAD = 3, 1.5  # How many times as far its own subject is, and any third one.


def doubts_about(data: Data, machine: Machine, look_closely: bool = True) -> list[Doubt]:
    """Each has a `kind`, the `sequences` and `subjects` concerned, and a `message`.

    Only with `look_closely` are the sequences compared with each other.
    """
    doubts = list(_filed_twice(data.catalog))
    if look_closely and len(data) and data.catalog.labels["subject"].all():
        known = {path for doubt in doubts for path in doubt["sequences"]}
        doubts += [own for own in _misplaced(data, machine) if own["sequences"][0] not in known]
    return doubts


def _filed_twice(catalog: Catalog) -> Iterator[Doubt]:
    copies = defaultdict(list)
    for place in np.flatnonzero(catalog.recordings != np.arange(len(catalog))).tolist():
        copies[catalog.recordings[place]].append(place)
    for first, others in copies.items():
        subjects = sorted(set(catalog.labels["subject"][[first, *others]]))
        paths = catalog.paths[[first, *others]].tolist()
        if len(subjects) > 1:
            message = f"one recording is filed under {' and '.join(subjects)}: {some(paths, 4)}"
            yield {"kind": "copy", "sequences": paths, "subjects": subjects, "message": message}


def _misplaced(data: Data, machine: Machine) -> Iterator[Doubt]:
    """Each walk is matched with the others at its view. Nothing is learned from the labels."""
    usable = data.catalog.usable(np.arange(len(data.catalog)))
    catalog = data.catalog.take(usable)
    rows = _described(data, catalog.row_counts, machine)
    catalog = replace(catalog, facts=catalog.facts | {"rows": np.ones(len(usable), np.int32)})
    cameras = [catalog.label(name) for name in CAMERA_LABELS]
    views = encode(next((labels for labels in cameras if labels.any()), cameras[0]))[1]

    for view in machine.console.progress(range(views.max() + 1), views.max() + 1, "views"):
        places = np.flatnonzero(views == view)
        own = reusable(rows.take(places), machine)
        mean = own.means(np.array([len(own)]), machine).load(machine)[0]
        centred = own.then(partial(_less, mean), own.shape).cached(machine, machine.memory.features)
        fold = Fold(places[:0], {0: places}, places, catalog.walks)
        options = MatchOptions("nearest", "cosine", top=2)
        for scored in match(Subset(centred, places), catalog, fold, {}, Raw(), options, machine):
            for trial, (_, distances) in zip(scored.trials, scored.best):
                is_far = trial["mate_distance"] > _FAR_NEARER * trial["best_distance"]
                # A walk with a large bag is near to everybody else who has one.
                if is_far and distances[-1] > _CLEAR_LEAD * distances[0]:
                    yield _nearer_doubt(catalog, trial)


def _described(data: Data, row_counts: Array, machine: Machine) -> Rows:
    """A row for each sequence. Pictures are described as `robust` does, which evens out noise."""
    rows = data.inputs(data.card.branches[0]).rows if data.card else data.unfiltered
    means = rows.means(row_counts, machine)
    if data.card or not kind_of(data.settings).is_picture:
        return means
    return means.then(descriptor.describe, descriptor.SHAPE)


def _less(mean: Array, block: Array) -> Array:
    return np.asarray(block - mean)


def _nearer_doubt(catalog: Catalog, trial: Any) -> Doubt:
    path, own = catalog.paths[trial["sequence"]], catalog.labels["subject"][trial["sequence"]]
    other = catalog.subjects[0][trial["best_subject"]]
    distances = f"{trial['best_distance']:.2f} against {trial['mate_distance']:.2f}"
    message = f"{path} is far nearer to {other} than to the other walks of {own} ({distances})"
    return {"kind": "nearer", "sequences": [path], "subjects": [own, other], "message": message}
