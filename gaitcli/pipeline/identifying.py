"""Ranking the enrolled subjects for new sequences."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from gaitcli import __version__
from gaitcli.catalog import Catalog
from gaitcli.data import Data, Model
from gaitcli.errors import GaitError, UsageError, plural
from gaitcli.evaluation.folds import Fold
from gaitcli.evaluation.matching import Wanted, match
from gaitcli.pipeline.fitting import Learner
from gaitcli.pipeline.projecting import features_of
from gaitcli.rows import Rows, Subset
from gaitcli.runtime.machine import Machine
from gaitcli.settings import MatchSettings, MethodSettings

# LDA has one axis fewer than there are subjects. On so few, strangers land among them by chance.
_TOO_FEW_VALUES = 3


def identify(
    new: Data,
    enrolled: Data,
    model: Model | None,
    method: MethodSettings,
    machine: Machine,
    top: int,
    threshold: float | None = None,
    classifier: str | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """Without a model or features, `method` is fitted to the enrolled sequences."""
    cards = [card for card in (new.card, enrolled.card, model and model.card) if card]
    if len({card.digest for card in cards}) > 1:
        raise GaitError(f"{new.name} and {enrolled.name} do not go with the same model")
    if cards and not model and not (new.card and enrolled.card):
        raise UsageError("features are compared with templates only through --model")
    asked = replace(new.catalog, labels={})
    catalog = Catalog.joined([enrolled.catalog, asked])
    known = enrolled.catalog.usable(np.arange(len(enrolled.catalog)))
    probes = np.arange(len(enrolled.catalog), len(catalog))
    views = catalog.label(cards[0].axis if cards else "")[known]

    nearest: dict[int, dict[int, float]] = defaultdict(dict)
    length = _TOO_FEW_VALUES + 1
    for branch in sorted(set(views.tolist())):
        if cards:
            pieces = [features_of(data, model, branch) for data in (enrolled, new)]
        else:
            learner = Learner(enrolled, method, (method.components,), known)
            parts = learner.keep(learner.fit(known, machine), method.components, known)
            pieces = [
                learner.method.features(parts, d.inputs_for(learner.method))
                for d in (enrolled, new)
            ]
        rows = Rows.joined([piece.cached(machine, 0.2) for piece in pieces])
        # Each sequence is a group of its own, so an enrolled walk that is asked about finds itself.
        fold = Fold(known[:0], {0: known[views == branch]}, probes, np.arange(len(catalog)))
        length = min(length, rows.width)
        if length == 1 and not metric:
            metric = "euclidean"  # The cosine of one value is only its sign.
        matching = MatchSettings.for_method(method.method, classifier, metric)
        features = Subset(rows, np.arange(len(rows)))
        for scored in match(
            features, catalog, fold, {}, method.method, matching, Wanted(top=top), machine
        ):
            for sequence, (subjects, distances) in zip(
                scored.trials["sequence"].tolist(), scored.best
            ):
                for subject, distance in zip(subjects.tolist(), distances.tolist()):
                    nearest[sequence][subject] = min(
                        distance, nearest[sequence].get(subject, np.inf)
                    )

    if threshold is not None and length <= _TOO_FEW_VALUES:
        raise GaitError(
            f"{method.method} describes a walk by {plural(length, 'value')} here, so a stranger "
            "may lie as near as anyone, and no --threshold can turn them away; use --method "
            "robust, or a --model fitted to more people"
        )

    records = []
    for sequence in probes.tolist():
        ranked = sorted(nearest[sequence].items(), key=lambda item: item[::-1])[:top]
        candidates = [
            {"rank": rank, "subject": catalog.subjects[0][subject], "distance": distance}
            for rank, (subject, distance) in enumerate(ranked, 1)
        ]
        accepted = ranked and (threshold is None or ranked[0][1] <= threshold)
        records.append(
            {
                "sequence": catalog.paths[sequence],
                "match": candidates[0]["subject"] if accepted else None,
                "skipped": catalog.facts["skipped"][sequence] or None,
                "candidates": candidates,
            }
        )
    return {
        "sequences": records,
        "method": method.method,
        "classifier": matching.classifier,
        "metric": matching.metric,
        "threshold": threshold,
        "gaitcli_version": __version__,
        "input_digest": new.catalog.digest,
        "enrolled_digest": enrolled.catalog.digest,
        "enrolled_subjects": len(set(catalog.labels["subject"][known].tolist())),
    }
