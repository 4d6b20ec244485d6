"""A matrix of distances as a source, against loops over its entries and against features."""

import csv
import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from helpers import blocks, clusters, evaluate, info, refused
from scipy.spatial.distance import cdist

import gaitcli

SUBJECTS, TAKES = np.repeat(np.arange(5), 4), np.tile(np.arange(1, 5), 5)
SPLIT = "--gallery take=1-2 --probe p:take=3-4"


def matrix(size=20, seed=0):
    """It is not symmetric, and has both signs."""
    return np.float32(np.random.default_rng(seed).normal(size=(size, size)))


def saved(distances, **labels):
    np.savez("d.npz", distances=distances, **{"subject": SUBJECTS, "take": TAKES} | labels)
    return "d.npz"


def matched(*arguments):
    """The distance for each (probe, subject), from the file of matches."""
    evaluate(*arguments, "--matches m.csv --top 9")
    with open("m.csv") as file:
        rows = list(csv.DictReader(file))
    return {(row["probe"], int(row["subject"])): float(row["distance"]) for row in rows}


@pytest.mark.parametrize(("classifier", "reduce"), [("nearest", np.min), ("mean", np.mean)])
def test_rows_of_one_sequence_are_matched_together_and_never_with_each_other(classifier, reduce):
    order = np.random.default_rng(0).permutation(40)[:36]
    subjects, takes, distances = SUBJECTS.repeat(2)[order], TAKES.repeat(2)[order], matrix(36)
    names = np.array([f"{subject}-{take}" for subject, take in zip(subjects, takes)])
    distances[names[:, None] == names] = np.nan
    distances[takes == 2] = distances[:, takes == 2] = np.nan
    source = saved(distances, subject=subjects, take=takes, sequence=names)
    expected = {}
    for name in set(names[takes != 2]):
        for subject in range(5):
            columns = (subjects == subject) & (names != name) & (takes != 2)
            by_row = [reduce(row[columns]) for row in distances[names == name]]
            expected[name, subject] = np.mean(by_row)
    actual = matched(source, "--select take!=2 --classifier", classifier)
    assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "protocol",
    [
        "",
        f"{SPLIT} --axis view",
        f"{SPLIT} --classifier mean",
        "--protocol repeated.toml",
        "--protocol retrieval.toml",
        "--protocol retrieval.toml --classifier mean --ranks-only",
    ],
)
def test_euclidean_distances_give_the_results_of_their_features(protocol, tmp_path):
    (tmp_path / "repeated.toml").write_text('split = "repeated"\nrepeats = 3\nper_subject = 2')
    (tmp_path / "retrieval.toml").write_text(
        'gallery = "take=1-4"\nrank_by = "sequence"\nexclude_same = "view"\n[probes]\np = "take=1"'
    )
    features, subjects = clusters(6, 8, shape=(12,))
    labels = {"subject": subjects, "take": np.arange(47) % 4 + 1, "view": np.arange(47) // 4 % 2}
    np.savez("f.npz", features=features, **labels)
    ours = evaluate(saved(cdist(features, features), **labels), protocol)
    assert ours["metric"] == "given"
    assert_close(ours["probes"], evaluate("f.npz", protocol)["probes"])


def assert_close(actual, expected):
    if isinstance(expected, dict | list):
        assert len(actual) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_close(actual[key], expected[key])
    else:
        assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("value", "shown"), [(np.nan, "NaN"), (np.inf, "inf"), (-1e35, "-1e+35")])
def test_only_a_pair_that_is_matched_needs_a_distance(value, shown):
    distances = matrix()
    whole = matched(saved(distances), SPLIT)
    distances[TAKES < 3] = distances[:, TAKES > 2] = value
    assert matched(saved(distances), SPLIT) == whole
    distances[6, 13] = value
    message = refused("evaluate", saved(distances), SPLIT)
    assert f"from the probe 1/3 (row) to 3/2 (column), but it is {shown}" in message


def test_equal_rows_are_no_copies():
    differs = SUBJECTS[:, None] != SUBJECTS
    [probes] = evaluate(saved(differs * np.arange(1.0, 21) - 1))["probes"].values()
    assert (probes["count"], probes["rank1"]) == (20, 1)
    described = info(saved(np.full((20, 20), np.nan)))
    assert (described["kind"], described["rows"], described["doubts"]) == ("distances", 20, [])


def test_every_container_gives_the_same_matrix():
    distances = matrix()
    distances[2, 3] = np.nan
    scipy.io.savemat("d.mat", {"distances": distances, "subject": SUBJECTS})
    with h5py.File("d.h5", "w") as file:
        file["distances"], file["subject"] = distances, SUBJECTS
    masked = np.ma.array(np.nan_to_num(distances), mask=np.isnan(distances))
    sources = [gaitcli.load(name) for name in (saved(distances), "d.mat", "d.h5")]
    sources += [
        gaitcli.from_arrays(distances=d, subject=SUBJECTS) for d in (masked, distances.tolist())
    ]
    for data in sources:
        np.testing.assert_array_equal(data.array(), distances)
    part = pickle.loads(pickle.dumps(gaitcli.load("d.npz", select="take=3-4")))
    assert part.kind == "distances"
    np.testing.assert_array_equal(part.array(), distances[TAKES > 2][:, TAKES > 2])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"distances": np.ones((20, 5))}, r"shape \(n, n\), not \(20, 5\)"),
        ({"distances": np.ones(190)}, r"shape \(n, n\), not \(190,\)"),
        ({"distances": scipy.sparse.eye(20)}, "sparse matrix"),
        ({"distances": matrix(), "features": matrix()}, "exactly one array"),
        ({"distances": matrix(19)}, "there are 19 rows"),
    ],
)
def test_what_is_no_matrix_of_distances_is_refused(arrays, message):
    with pytest.raises(gaitcli.GaitError, match=message):
        gaitcli.from_arrays(**arrays, subject=SUBJECTS)


def test_a_column_called_distances_stays_a_label():
    data = gaitcli.from_arrays(features=matrix(), distances=TAKES, subject=SUBJECTS)
    assert data.labels["distances"].tolist() == list(map(str, TAKES))


@pytest.mark.parametrize("option", ["--classifier class-mean", "--metric cosine"])
def test_matching_that_needs_features_is_refused(option):
    assert option.split()[0] in refused("evaluate", saved(matrix()), option, status=2)


def test_a_large_matrix_is_not_held():
    size = 3000  # Too large for a .npz file to be read whole.
    subjects, takes = np.divmod(np.arange(size), 100)
    source = saved(np.float32(subjects[:, None] != subjects), subject=subjects, take=takes)
    options = "--select take!=2 --gallery take=0 --probe p:take=1 --ranks-only"
    tracemalloc.start()
    try:
        assert evaluate(source, options)["probes"]["p"]["rank1"] == 1
        assert tracemalloc.get_traced_memory()[1] < 4 * size**2 * 0.6
    finally:
        tracemalloc.stop()


def test_the_example_in_the_docs_names_everybody():
    exec(*blocks("opengait.md", "py"), {})
    [probes] = evaluate("dtw.npz")["probes"].values()
    assert (probes["count"], probes["rank1"]) == (6, 1)
