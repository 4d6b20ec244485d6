"""The identify stage: a verdict and candidates for each new sequence."""

from math import prod
from typing import Any

import numpy as np

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UsageError, plural, some
from gaitcli.core.labels import canonical
from gaitcli.evaluation.matching import MatchOptions
from gaitcli.stages.strangers import Limit, Ranking, calibrate, peer_walks, rankings
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard
from gaitcli.templates.kinds import kind_of

MATCH, NO_MATCH, TOO_SHORT, UNUSABLE = "match", "no match", "too short to say", "unusable"
TOO_FEW = "too few enrolled to say"
# LDA has one axis fewer than there are subjects. On so few, strangers land among them by chance.
_TOO_FEW_VALUES = 3
_CYCLES_TO_FIND_ONE = 1.5  # A walk this long that shows no cycle is irregular rather than short.
_SHORT_SHARE = 1 / 3  # Of the enrolled walks' frames, where templates know nothing of cycles.


def identify(
    new: Data,
    enrolled: Data,
    model: Model | None,
    machine: Machine,
    top: int = 5,
    threshold: float | None = None,
    fpir: float | None = None,
    classifier: str | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """The `top` candidates for each new sequence. Without `model`, both must hold features."""
    card = _card_for(new, enrolled, model)
    method, length = card.method, min(map(prod, card.feature_shapes))
    if (threshold is not None or fpir) and length <= _TOO_FEW_VALUES and method.learns:
        raise GaitError(
            f"{method.name} describes a walk by {plural(length, 'value')} here, so a stranger "
            f"may lie as near as anyone, and no `{'fpir' if fpir else 'threshold'}` can turn them "
            "away; use `method='robust'`, or a `model` fitted to more people"
        )
    if gone := _no_longer_enrolled(enrolled, card):
        machine.console.warn(
            f"{model.name if model else enrolled.name} was trained on {some(gone)}, who "
            f"{'is' if len(gone) == 1 else 'are'} not enrolled, and still holds their data; "
            "if they were removed, fit the model again"
        )
    shortest = min(card.feature_shapes, key=prod)
    metric, _, signs_only = method.metric_for(metric, card.metric or method.metric, shortest)
    if signs_only:
        machine.console.warn(
            "the cosine of a single value is only its sign, so many distances tie; keep more axes"
        )
    options = MatchOptions(classifier or method.classifier, metric, top=max(top, 2))

    ranked = rankings(new, enrolled, model, options, machine)
    about: dict[str, Any] = {"threshold": threshold, "fpir": fpir, "calibration": None}
    about["threshold_on"] = "ratio" if fpir else "distance"
    limits: dict[int, Limit] = {}
    if fpir and len(new):
        gallery = enrolled.take(np.flatnonzero(enrolled.catalog.row_counts))
        calibration = calibrate(gallery, model, options, fpir, machine)
        probes = np.flatnonzero(new.catalog.row_counts)
        nearest = [ranked[place][0][0] for place in probes]
        peers = peer_walks(new.take(probes), nearest, gallery, model, machine)
        limits = dict(zip(probes.tolist(), calibration.limits_among(peers)))
        overall, measured = calibration.limit(), calibration.measured()
        about["threshold"] = overall.ratio
        about["calibration"] = {
            "people": len(np.unique(calibration.subjects[measured])),
            "walks": len(measured),
            "too_few": overall.ratio is None,
            "smallest_fpir": overall.smallest_fpir,
        }

    is_short = _too_short(new, enrolled).tolist()
    records = [
        _record(new, place, ranking, top, threshold, limits.get(place), is_short[place])
        for place, ranking in enumerate(ranked)
    ]
    return {
        "sequences": records,
        "method": method.name,
        "trained_on": list(card.trained_on),
        "classifier": options.classifier,
        "metric": options.metric,
        **about,
        "gaitcli_version": __version__,
        "input_digest": new.catalog.digest,
        "enrolled_digest": enrolled.catalog.digest,
        "enrolled_subjects": len(set(enrolled.labels["subject"])),
    }


def _card_for(new: Data, enrolled: Data, model: Model | None) -> ModelCard:
    if model is None and len(new) and not (new.card and enrolled.card):
        raise UsageError("features are compared with templates only through `model`")
    card = card_of(enrolled, model)
    assert card
    if model is None and new.card and new.card.digest != card.digest:
        raise GaitError(f"{new.name} and {enrolled.name} do not go with the same model")
    return card


def _no_longer_enrolled(enrolled: Data, card: ModelCard) -> list[str]:
    """Training subjects who are no longer enrolled. Empty if the model is of separate data."""
    is_enrolled = card.seen.copies_in(enrolled.catalog)
    if not is_enrolled.any():
        return []
    # Somebody whose recordings are enrolled under a new name is still there.
    names = [*enrolled.labels["subject"], *card.seen.labels["subject"][is_enrolled]]
    present = set(map(canonical, names))
    return [name for name in card.seen.subjects[0] if canonical(name) not in present]


def _too_short(new: Data, enrolled: Data) -> Array:
    """(sequences,): which new walks show too little of a stride to be turned away."""
    facts, known = new.catalog.facts, enrolled.catalog.facts
    cycles = known["cycle_frames"][known["cycle_frames"] > 0]
    if len(cycles):
        short = facts["frames_used"] < _CYCLES_TO_FIND_ONE * np.median(cycles)
    else:
        usual = np.median(known["frames_used"][known["rows"] > 0])
        short = facts["frames_used"] < _SHORT_SHARE * usual
    short &= (facts["cycle_frames"] == 0) & (facts["frames_used"] > 0)
    return np.asarray(short | (facts["skipped"] == "too short"))


def _record(
    new: Data,
    place: int,
    ranking: Ranking,
    top: int,
    threshold: float | None,
    limit: Limit | None,
    is_short: bool,
) -> dict[str, Any]:
    """The answer for one sequence. A `limit` on the ratio takes the place of `threshold`."""
    facts = {name: column[place] for name, column in new.catalog.facts.items()}
    if limit and limit.ratio is not None:
        threshold = limit.ratio * ranking[1][1]
    if limit and limit.ratio is None:
        verdict = TOO_FEW
    elif ranking and (threshold is None or ranking[0][1] <= threshold):
        verdict = MATCH
    elif is_short:
        verdict = TOO_SHORT
    else:
        verdict = NO_MATCH if ranking else UNUSABLE
    cycles = int(facts["rows"]) if facts["cycle_frames"] else 0
    return {
        "sequence": facts["path"],
        "match": ranking[0][0] if verdict == MATCH else None,
        "verdict": verdict,
        "skipped": facts["skipped"] or None,
        "frames": int(facts["frames_used"]) if facts["frames_found"] else None,
        "cycles": cycles if kind_of(new.settings).per_cycle else None,
        "threshold": threshold,
        "smallest_fpir": limit.smallest_fpir if limit else None,
        "candidates": [
            {"rank": rank, "subject": subject, "distance": distance}
            for rank, (subject, distance) in enumerate(ranking[:top], 1)
        ],
    }
