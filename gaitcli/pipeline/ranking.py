"""Ranking the enrolled subjects for new sequences."""

from collections import defaultdict
from dataclasses import replace
from operator import itemgetter

import numpy as np

from gaitcli.core.catalog import Catalog
from gaitcli.evaluation.matching import MatchOptions, match
from gaitcli.pipeline.projecting import features_of
from gaitcli.protocols.folds import Fold
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows, Subset
from gaitcli.store.data import Data, Model, card_of

Ranking = list[tuple[str, float]]  # Subjects and their distances, the nearest first.


def rankings(
    new: Data, enrolled: Data, model: Model | None, options: MatchOptions, machine: Machine
) -> list[Ranking]:
    """For each new sequence, its `options.top` nearest subjects, over all the model's branches."""
    if not len(new):
        return [[] for _ in range(len(new.catalog))]
    card = card_of(enrolled, model)
    assert card
    catalog = Catalog.joined([enrolled.catalog, replace(new.catalog, labels={})])
    known = enrolled.catalog.usable(np.arange(len(enrolled.catalog)))
    probes = np.arange(len(enrolled.catalog), len(catalog))
    branches = catalog.label(card.axis)[known]
    nearest: dict[int, dict[str, float]] = defaultdict(dict)
    for branch in sorted(set(branches.tolist())):
        pieces = [features_of(data, model, branch, machine) for data in (enrolled, new)]
        rows = Rows.joined([piece.cached(machine, machine.memory.features) for piece in pieces])
        # Each sequence is a group of its own, so an enrolled walk that is asked about finds itself.
        fold = Fold(known[:0], {0: known[branches == branch]}, probes, np.arange(len(catalog)))
        features = Subset(rows, np.arange(len(rows)))
        for scored in match(features, catalog, fold, {}, card.method, options, machine):
            for probe, (subjects, distances) in zip(
                scored.trials["sequence"].tolist(), scored.best
            ):
                for subject, distance in zip(subjects.tolist(), distances.tolist()):
                    name = catalog.subjects[0][subject]
                    nearest[probe][name] = min(distance, nearest[probe].get(name, np.inf))
    ranked = (sorted(nearest[probe].items(), key=itemgetter(1)) for probe in probes.tolist())
    return [ranking[: options.top] for ranking in ranked]
