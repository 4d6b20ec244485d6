"""Distances below zero, such as negated similarities and fused scores."""

import numpy as np
import pytest
from helpers import as_data

from gaitcli.evaluation.matching import Keep, TrialRules, score_distances
from gaitcli.evaluation.trials import blank_trials
from gaitcli.evaluation.verification import Impostors, histogram, tally, verification
from gaitcli.methods.gallery import Distances, Enrolment


@pytest.mark.parametrize("ranks_sequences", [False, True])
@pytest.mark.parametrize("shift", [-20, -4])
def test_ranks_ties_and_precisions_are_those_of_counting(shift, ranks_sequences):
    owners, subjects = np.repeat(np.arange(5), 3), np.arange(40) % 5
    enrolment = Enrolment.of(as_data(np.eye(15), owners).catalog, np.arange(15), np.arange(15))
    table = np.float32(np.random.default_rng(0).integers(0, 12, (40, 15)) + shift)
    nearest = table.reshape(40, 5, 3).min(2)
    scored = score_distances(
        Distances(nearest.copy(), table.copy()),
        enrolment,
        blank_trials(40),
        subjects,
        {"all": np.ones(40, bool)},
        Keep(top=5),
        TrialRules(ranks_sequences),
    )
    for probe, (trial, subject) in enumerate(zip(scored.trials, subjects)):
        mates, others = table[probe, owners == subject], table[probe, owners != subject]
        rivals = others if ranks_sequences else np.delete(nearest[probe], subject)
        precisions = [(mates <= mate).sum() / (table[probe] <= mate).sum() for mate in mates]
        order = sorted(range(5), key=lambda each: (nearest[probe, each], each == subject))
        assert trial["rank"] == 1 + (rivals <= mates.min()).sum()
        assert trial["average_precision"] == pytest.approx(np.mean(precisions))
        assert (trial["mate_distance"], trial["best_subject"]) == (mates.min(), order[0])
        assert scored.best[probe][0].tolist() == order


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("centre", [-3, 0, 1])
def test_the_error_rates_are_those_of_counting(centre, exact):
    random = np.random.default_rng(0)
    genuine = np.float32(random.normal(centre - 2, 1, 1000))
    impostor = np.float32(random.normal(centre, 1, 20_000))
    gathered = Impostors()
    for block in np.split(impostor, 4):
        gathered.add(*tally(np.r_[block, np.float32("inf")], exact))
    errors = verification(genuine, *gathered.counted())
    tolerance = 1e-12 if exact else 0.001
    for threshold, fmr, fnmr in zip(*errors.curve):
        assert fmr == pytest.approx((impostor <= threshold).mean(), abs=tolerance)
        assert fnmr == pytest.approx((genuine > threshold).mean())
    assert (impostor <= errors.eer_threshold).mean() == pytest.approx(errors.eer, abs=0.002)
    assert (genuine > errors.eer_threshold).mean() == pytest.approx(errors.eer, abs=0.002)
    assert (impostor <= errors.threshold_at_fmr[0.01]).mean() == pytest.approx(0.01, abs=tolerance)
    edges, counts = errors.impostor_histogram
    assert sum(counts) == errors.impostor == 20_000
    assert counts == pytest.approx(np.histogram(impostor, edges)[0], abs=0 if exact else 20)


def test_both_zeros_fall_into_one_bin():
    gathered = Impostors()
    gathered.add(*tally(np.float32([0.0, -0.0, -0.0, -1, 1]), exact=False))
    values, counts = gathered.counted()
    assert values == pytest.approx([-1, 0, 1], abs=0.001)
    assert counts.tolist() == [1, 3, 1]


def test_one_negative_distance_gets_a_bar():
    edges, counts = histogram(np.float32([-2, -2]))
    assert (edges[0], edges[-1], sum(counts)) == (-2.02, -1.98, 2)
