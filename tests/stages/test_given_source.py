"""A matrix of distances in the stages: beside other sources, and where it cannot apply."""

import numpy as np
import pytest
from helpers import clusters, evaluate, printed, refused
from scipy.spatial.distance import cdist

SPLIT = "--gallery take=1 --probe p:take=2-4"


@pytest.fixture(autouse=True)
def sources(tmp_path):
    """Features, and their distances less 100 in another order."""
    features, subjects = clusters(8, 4, shape=(12,))
    takes = np.arange(31) % 4 + 1
    np.savez(tmp_path / "f.npz", features=features, subject=subjects, take=takes)
    distances = cdist(features, features)[::-1, ::-1] - 100
    np.savez(tmp_path / "d.npz", distances=distances, subject=subjects[::-1], take=takes[::-1])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate d.npz --method lda", "--method does not apply to the distances"),
        ("evaluate d.npz --model m.h5", "--model does not apply to the distances"),
        ("evaluate d.npz f.npz", "cannot be joined"),
        ("evaluate d.npz d.npz", "cannot be joined"),
        ("fit d.npz -o out.h5", "only evaluate and info"),
        ("project d.npz --model m.h5 -o out.h5", "only evaluate and info"),
        ("templates d.npz -o out.h5", "only evaluate and info"),
        ("identify f.npz --enrolled d.npz", "only evaluate and info"),
        ("identify d.npz --enrolled f.npz", "only evaluate and info"),
        ("plot d.npz -o out.png", "only evaluate and info"),
    ],
)
def test_what_needs_features_is_refused(command, message):
    if "m.h5" in command:
        printed("fit f.npz --method pca -o m.h5")
    assert message in refused(command, status=2)


def test_shifted_distances_pair_and_fuse_with_their_features():
    results = evaluate("f.npz d.npz --names f,d --fuse", SPLIT)
    features, distances, fused = (run["probes"]["p"] for run in results["runs"])
    assert 0 < features["rank1"] < 1
    for key in ("rank1", "cmc", "map"):
        assert features[key] == distances[key] == fused[key]
    assert [run["feature_length"] for run in results["runs"]] == [12, 0, 12]
    assert [(pair["count"], pair["rank1"]) for pair in results["differences"]] == [(23, 0)] * 3


def test_thresholds_move_with_the_distances_and_are_saved():
    split = "--gallery 'take=1 subject=0-4' --probe p:take=2-4"
    features = evaluate("f.npz", split)["probes"]["p"]
    distances = evaluate("d.npz -o r.h5", split)["probes"]["p"]
    assert evaluate("r.h5")["probes"]["p"] == distances
    assert distances["eer_threshold"] == pytest.approx(features["eer_threshold"] - 100, abs=1e-4)
    thresholds = [each["open_set"]["threshold_at_fpir_0"] for each in (features, distances)]
    assert thresholds[1] == pytest.approx(thresholds[0] - 100, abs=1e-4)
