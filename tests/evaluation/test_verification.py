"""The error rates of verification, against pyeer and scikit-learn."""

import numpy as np
import pytest
from helpers import clusters, evaluate, templates_file
from pyeer.eer_stats import calculate_roc, get_eer_values
from sklearn.metrics import det_curve

from gaitcli.evaluation.verification import Impostors, tally, verification


def test_exported_scores_give_our_rates_in_pyeer_and_scikit_learn():
    templates_file("t.h5", *clusters(25, 6, spread=0.9))
    found = evaluate(
        "t.h5 --method none", "--gallery take=1-2 --probe p:take!=1-2", "--scores scores"
    )["probes"]["p"]
    genuine, impostor = (np.loadtxt(f"scores/p-{kind}.txt") for kind in ("genuine", "impostor"))
    assert (len(genuine), len(impostor)) == (found["genuine"], found["impostor"]) == (99, 99 * 24)
    thresholds, fmr, fnmr = calculate_roc(list(genuine), list(impostor))
    index, _, _, eer = get_eer_values(fmr, fnmr)
    assert 0.05 < found["eer"] == pytest.approx(eer)
    assert found["eer_threshold"] == pytest.approx(-thresholds[index])
    fmr, fnmr, _ = det_curve(*np.loadtxt("scores/p-bob.txt").T)
    for limit in (0.01, 0.001):
        assert found[f"fnmr_at_fmr_{limit}"] == pytest.approx(fnmr[fmr <= limit].min())


@pytest.mark.parametrize("seed", range(20))
def test_the_eer_of_tied_scores_is_pyeers(seed):
    random = np.random.default_rng(seed)
    genuine, impostor = (
        np.float32(random.integers(0, 8, 30)),
        np.float32(random.integers(3, 14, 50)),
    )
    expected = get_eer_values(*calculate_roc(list(-genuine), list(-impostor))[1:])[3]
    assert verification(genuine, *np.unique(impostor, return_counts=True)).eer == pytest.approx(
        expected
    )


def test_binned_scores_give_nearly_the_exact_rates():
    random = np.random.default_rng(0)
    genuine, impostor = (
        np.float32(abs(random.normal(m, 0.1, n))) for m, n in ((0.7, 4000), (1, 400_000))
    )
    records = []
    for exact in (True, False):
        counter = Impostors()
        for block in np.split(impostor, 4):
            counter.add(*tally(np.r_[block, np.float32("inf")], exact))
        records.append(verification(genuine, *counter.counted()).record())
    assert records[1]["impostor"] == 400_000
    for name in ("eer", "fnmr_at_fmr_0.01", "fnmr_at_fmr_0.001"):
        assert records[1][name] == pytest.approx(records[0][name], abs=0.002)


@pytest.mark.parametrize("shift", [-50, 0, 20, 50])
def test_repeated_distances_give_the_rates_of_their_counts(shift):
    random = np.random.default_rng(0)
    genuine = np.float32(random.integers(50, 90, 60))
    impostors = np.sort(np.float32(random.integers(50, 90, 2000) + shift))
    counted = np.unique(impostors, return_counts=True)
    assert verification(genuine, impostors, None) == verification(genuine, *counted)
