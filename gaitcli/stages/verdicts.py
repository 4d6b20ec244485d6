"""From the distances of new sequences to the verdicts of `identify`."""

from math import prod

import numpy as np

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, plural, some
from gaitcli.evaluation import open_set
from gaitcli.evaluation.matching import Keep, MatchOptions
from gaitcli.evaluation.open_set import Answer, Answers, Calibration, Candidate, Limit
from gaitcli.stages.distances import shared_card
from gaitcli.stages.strangers import calibrate, peer_walks, rankings
from gaitcli.store.data import Data
from gaitcli.store.model import Model, ModelCard
from gaitcli.templates.kinds import kind_of

# LDA has one axis fewer than there are subjects. On so few, strangers land among them by chance.
_TOO_FEW_DIMENSIONS = 3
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
) -> Answers:
    """A verdict and the `top` candidates for each new sequence.

    Without `model`, both must hold features. Strangers are turned away by a `threshold` on the
    distance, or by one that is set for the rate `fpir`. With neither, the nearest is named.
    """
    card = shared_card(new, enrolled, model)
    method, shortest = card.method, min(card.feature_shapes, key=prod)
    if (threshold is not None or fpir) and prod(shortest) <= _TOO_FEW_DIMENSIONS and method.learns:
        raise GaitError(
            f"{method.name} describes a walk by {plural(prod(shortest), 'value')} here, so a "
            f"stranger may lie as near as anyone, and no `{'fpir' if fpir else 'threshold'}` can "
            "turn them away; use `method='robust'`, or a `model` fitted to more people"
        )
    if removed := _no_longer_enrolled(enrolled, card):
        machine.console.warn(
            f"{model.name if model else enrolled.name} was trained on {some(removed)}, who "
            f"{'is' if len(removed) == 1 else 'are'} not enrolled, and still holds their data; "
            "if they were removed, fit the model again"
        )
    metric, _, signs_only = method.metric_for(metric, card.metric or method.metric, shortest)
    if signs_only:
        machine.console.warn(
            "the cosine of a single value is only its sign, so many distances tie; keep more axes"
        )
    # A limit on the ratio needs the second candidate, even if only one is shown.
    classifier = classifier or method.classifier
    options = MatchOptions(classifier, metric, keep=Keep(top=max(top, 2)))

    ranked = rankings(new, enrolled, model, options, machine)
    calibration: Calibration | None = None
    limits: dict[int, Limit] = {}  # By the index of the new sequence.
    if fpir and len(new):
        gallery = enrolled.take(np.flatnonzero(enrolled.catalog.row_counts))
        calibration = calibrate(gallery, model, options, fpir, machine)
        probes = np.flatnonzero(new.catalog.row_counts)
        nearest = [ranked[index][0].subject for index in probes]
        peers = peer_walks(new.take(probes), nearest, gallery, model, machine)
        limits = dict(zip(probes.tolist(), calibration.limits_among(peers)))

    is_short = _too_short(new, enrolled).tolist()
    return Answers(
        sequences=[
            _answer(new, index, candidates, top, threshold, limits.get(index), is_short[index])
            for index, candidates in enumerate(ranked)
        ],
        method=method.name,
        trained_on=list(card.trained_on),
        classifier=classifier,
        metric=metric,
        threshold=calibration.limit().ratio if calibration else threshold,
        fpir=fpir,
        calibration=calibration.sample() if calibration else None,
        threshold_on="ratio" if fpir else "distance",
        gaitcli_version=__version__,
        input_digest=new.catalog.digest,
        enrolled_digest=enrolled.catalog.digest,
        enrolled_subjects=len(set(enrolled.labels["subject"])),
    )


def _no_longer_enrolled(enrolled: Data, card: ModelCard) -> list[str]:
    """Training subjects who are no longer enrolled. Empty if the model is of separate data."""
    with_templates = enrolled.catalog.take(np.flatnonzero(enrolled.catalog.row_counts))
    still_enrolled = card.seen.subjects_also_in(with_templates)
    if not still_enrolled:
        return []
    return [name for name in card.seen.subjects[0] if name not in still_enrolled]


def _too_short(new: Data, enrolled: Data) -> Array:
    """A mask (sequences,) of the new walks that show too little of a stride to be turned away."""
    facts, enrolled_facts = new.catalog.facts, enrolled.catalog.facts
    cycles = enrolled_facts["cycle_frames"][enrolled_facts["cycle_frames"] > 0]
    if len(cycles):
        enough = _CYCLES_TO_FIND_ONE * np.median(cycles)
    else:
        enough = _SHORT_SHARE * np.median(enrolled_facts["frames_used"][enrolled_facts["rows"] > 0])
    frames = facts["frames_used"]
    is_short = (facts["cycle_frames"] == 0) & (frames > 0) & (frames < enough)
    return np.asarray(is_short | (facts["skipped"] == "too short"))


def _answer(
    new: Data,
    index: int,
    candidates: list[Candidate],
    top: int,
    threshold: float | None,
    limit: Limit | None,
    is_short: bool,
) -> Answer:
    """The answer for the new sequence `index`. A `limit` on the ratio replaces `threshold`."""
    facts = {name: column[index] for name, column in new.catalog.facts.items()}
    if limit and limit.ratio is not None:
        threshold = limit.ratio * candidates[1].distance
    if limit and limit.ratio is None:
        verdict = open_set.TOO_FEW
    elif candidates and (threshold is None or candidates[0].distance <= threshold):
        verdict = open_set.MATCH
    elif is_short:
        verdict = open_set.TOO_SHORT
    else:
        verdict = open_set.NO_MATCH if candidates else open_set.UNUSABLE
    cycles = int(facts["rows"]) if facts["cycle_frames"] else 0
    return Answer(
        sequence=facts["path"],
        match=candidates[0].subject if verdict == open_set.MATCH else None,
        verdict=verdict,
        skipped=facts["skipped"] or None,
        frames=int(facts["frames_used"]) if facts["frames_found"] else None,
        cycles=cycles if kind_of(new.settings).per_cycle else None,
        threshold=threshold,
        smallest_fpir=limit.smallest_fpir if limit else None,
        candidates=candidates[:top],
    )
