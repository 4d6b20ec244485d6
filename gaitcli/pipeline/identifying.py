"""Ranking the enrolled subjects for new sequences."""

from collections import defaultdict
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from gaitcli import __version__
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.evaluation.matching import MatchOptions, match
from gaitcli.pipeline.projecting import features_of
from gaitcli.protocols.folds import Fold
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows, Subset
from gaitcli.store.data import Data, Model, card_of

# LDA has one axis fewer than there are subjects. On so few, strangers land among them by chance.
_TOO_FEW_VALUES = 3


def identify(
    new: Data,
    enrolled: Data,
    model: Model | None,
    machine: Machine,
    top: int = 5,
    threshold: float | None = None,
    classifier: str | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """The `top` candidates for each new sequence. Without `model`, both must hold features."""
    if model is None and not (new.card and enrolled.card):
        raise UsageError("features are compared with templates only through `model`")
    card = card_of(enrolled, model)
    assert card
    if model is None and new.card and new.card.digest != card.digest:
        raise GaitError(f"{new.name} and {enrolled.name} do not go with the same model")
    method, length = card.method, min(map(prod, card.feature_shapes))
    if threshold is not None and length <= _TOO_FEW_VALUES and method.learns:
        raise GaitError(
            f"{method.name} describes a walk by {plural(length, 'value')} here, so a stranger "
            "may lie as near as anyone, and no `threshold` can turn them away; use "
            "`method='robust'`, or a `model` fitted to more people"
        )
    # The cosine of one value is only its sign.
    metric = metric or card.metric or (method.metric if length > 1 else "euclidean")
    options = MatchOptions(classifier or method.classifier, metric, top=top)

    records = []
    for place, nearest in enumerate(_nearest(new, enrolled, model, options, machine)):
        ranked = sorted(nearest, key=nearest.__getitem__)[:top]
        accepted = ranked and (threshold is None or nearest[ranked[0]] <= threshold)
        records.append(
            {
                "sequence": new.catalog.paths[place],
                "match": ranked[0] if accepted else None,
                "skipped": new.catalog.facts["skipped"][place] or None,
                "candidates": [
                    {"rank": rank, "subject": subject, "distance": nearest[subject]}
                    for rank, subject in enumerate(ranked, 1)
                ],
            }
        )
    return {
        "sequences": records,
        "method": method.name,
        "classifier": options.classifier,
        "metric": options.metric,
        "threshold": threshold,
        "gaitcli_version": __version__,
        "input_digest": new.catalog.digest,
        "enrolled_digest": enrolled.catalog.digest,
        "enrolled_subjects": len(set(enrolled.labels["subject"])),
    }


def _nearest(
    new: Data, enrolled: Data, model: Model | None, options: MatchOptions, machine: Machine
) -> list[dict[str, float]]:
    """For each new sequence, its nearest subjects' distances: the least over the branches."""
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
    return [nearest[probe] for probe in probes.tolist()]
