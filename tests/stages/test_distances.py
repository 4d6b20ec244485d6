"""`gaitcli.distances`, against distances that are worked out pair by pair."""

from pathlib import Path

import numpy as np
import pytest
from helpers import as_data, clusters

import gaitcli
from gaitcli import GaitError

PER_VIEW = (
    'fit_per_gallery = true\naxis = "view"\ngallery = "take=1-2"\n[probes]\nlater = "take=3-4"\n'
)
SPLIT = {"gallery": "take=1-2", "probe": "take=3-4"}


def walks(row_counts=None, **labels):
    """Four subjects with four walks each. The subjects take turns, and so are not in order."""
    counts = np.ones(16, int) if row_counts is None else np.array(row_counts)
    subjects, random = np.tile([3, 1, 0, 2], 4), np.random.default_rng(0)
    rows = random.random((4, 12, 8))[subjects.repeat(counts)]
    return as_data(rows + random.normal(0, 0.9, rows.shape), subjects, counts, **labels)


def rows_by_sequence(data):
    rows, names = data.array().astype(float), data.labels["sequence"]
    return [rows[names == name].reshape(-1, rows[0].size) for name in dict.fromkeys(names)]


def euclidean(first, second):
    return np.sqrt(((first - second) ** 2).sum())


def cosine(first, second):
    return 1 - first @ second / np.sqrt((first @ first) * (second @ second))


@pytest.mark.parametrize("metric", [euclidean, cosine])
@pytest.mark.parametrize("classifier", ["nearest", "mean", "class-mean"])
def test_each_entry_is_the_distance_between_two_sequences(classifier, metric):
    data = walks([2, 1, 0, 3, 1, 2, 2, 1, 3, 0, 1, 2, 1, 1, 2, 1])
    probes, enrolled = data.take(np.arange(9, 16)), data.take(np.arange(9))
    model = gaitcli.fit(enrolled, method="pca", components=4, train="take=1-3", jobs=1)
    options = {"classifier": classifier, "metric": metric.__name__, "jobs": 1}
    matrix = gaitcli.distances(probes, enrolled, model=model, **options)

    def to_sequence(row, others):
        if classifier == "class-mean":
            return metric(row, others.mean(0))
        return (min if classifier == "nearest" else np.mean)([metric(row, o) for o in others])

    features = [gaitcli.project(side, model, jobs=1) for side in (probes, enrolled)]
    down, across = map(rows_by_sequence, features)
    expected = [[np.mean([to_sequence(row, e) for row in p]) for e in across] for p in down]
    assert matrix.shape == (6, 8)  # Each side has a sequence without a template.
    np.testing.assert_allclose(np.asarray(matrix), expected, rtol=1e-5)
    np.testing.assert_allclose(gaitcli.distances(*features, **options), expected, rtol=1e-5)
    assert matrix.row_labels["sequence"].tolist() == ["0/3", "2/3", "3/4", "1/4", "0/4", "2/4"]
    assert matrix.column_labels["subject"].tolist() == list("31231023")
    with pytest.raises(GaitError, match="different sequences"):
        gaitcli.from_arrays(distances=matrix)


@pytest.mark.parametrize("method", ["robust", "han-bhanu", "rsm"])
def test_a_method_keeps_its_own_matching(method, capsys):
    rows, subjects = clusters(4, 4, shape=(24, 16))
    data = as_data(rows.clip(0, 1), subjects)
    settings = {"parts": 4} if method == "rsm" else {}
    model = gaitcli.fit(data, method=method, train="take=1-2", jobs=1, **settings)
    takes = data.labels["take"]
    probes, enrolled = (data.take(np.flatnonzero(takes == take)) for take in "31")
    matrix = gaitcli.distances(probes, enrolled, model=model, jobs=1).values
    trials = gaitcli.evaluate(data, model=model, gallery="take=1", probe="take=3", jobs=1).trials()
    np.testing.assert_allclose(matrix.diagonal(), trials["mate_distance"], rtol=1e-5)
    np.testing.assert_allclose(matrix.min(1), trials["best_distance"], rtol=1e-5)
    assert "every vote" not in capsys.readouterr().err
    gaitcli.distances(data, data, model=model, jobs=1)
    assert ("for 15 probes, all distances but" in capsys.readouterr().err) == (method == "rsm")


def test_an_enrolled_sequence_is_matched_by_the_branch_of_its_view():
    data = walks(view=["0"] * 4 + ["90"] * 4 + ["0"] * 4 + ["90"] * 4)
    settings = {"method": "pca", "components": 2, "jobs": 1}
    Path("per-view.toml").write_text(PER_VIEW)
    model = gaitcli.fit(data, protocol="per-view.toml", **settings)
    matrix = gaitcli.distances(data, data, model=model, metric="euclidean", jobs=1)
    for view, take in (("0", 1), ("90", 2)):
        branch = gaitcli.fit(data, train=f"take={take}", **settings)
        features = gaitcli.project(data, branch, jobs=1).array()
        columns = matrix.labels["view"] == view
        expected = [[euclidean(p, e) for e in features[columns]] for p in features]
        np.testing.assert_allclose(matrix.values[:, columns], expected, atol=1e-4)


def test_raw_data_gets_the_templates_of_the_model(small):
    data = gaitcli.load(small, size="32x22", kind="agi", jobs=1)
    model = gaitcli.fit(data, method="none", jobs=1)
    matrix = gaitcli.distances(small / "002", data, model=model, metric="euclidean", jobs=1)
    rows = data.array()
    expected = [[euclidean(p, e) for e in rows] for p in rows[data.labels["subject"] == "002"]]
    np.testing.assert_allclose(matrix, expected, atol=1e-4)


def test_templates_need_a_model_and_features_the_same_one(small):
    data = walks()
    models = [gaitcli.fit(data, method="pca", components=k, jobs=1) for k in (2, 3)]
    first, second = (gaitcli.project(data, model, jobs=1) for model in models)
    for probes, enrolled, words in [
        (data, data, "through a `model`"),
        (small, first, "through a `model`"),
        (data, first, "only through `model`"),
        (first, second, "the same model"),
        (first, [], "at least one source"),
    ]:
        with pytest.raises(GaitError, match=words):
            gaitcli.distances(probes, enrolled, jobs=1)


@pytest.mark.parametrize(
    ("classifier", "templates", "protocol"),
    [("nearest", 1, SPLIT), ("mean", 2, SPLIT), ("nearest", 1, {"protocol": "per-view.toml"})],
)
def test_the_matrix_goes_back_in_and_gives_the_same_trials(classifier, templates, protocol):
    Path("per-view.toml").write_text(PER_VIEW)
    data = walks([templates] * 16, view=(["0"] * 4 + ["90"] * 4) * 2)
    training = {name: value for name, value in protocol.items() if name != "probe"}
    model = gaitcli.fit(data, method="pca", components=2, jobs=1, **training)
    matrix = gaitcli.distances(data, data, model=model, classifier=classifier, jobs=1)
    np.savez("d.npz", distances=matrix, **matrix.labels)

    options = {"classifier": classifier, "jobs": 1, **protocol}
    expected = gaitcli.evaluate(data, model=model, **options).trials()
    assert 0 < expected["correct"].mean() < 1
    for source in ("d.npz", gaitcli.from_arrays(distances=matrix)):
        trials = gaitcli.evaluate(source, **options).trials()
        for name in ("probe", "rank", "best_sequence", "average_precision"):
            np.testing.assert_equal(trials[name], expected[name])
        np.testing.assert_allclose(trials["mate_distance"], expected["mate_distance"], rtol=1e-5)
    with pytest.raises(GaitError, match="holds distances"):
        gaitcli.distances("d.npz", "d.npz", jobs=1)
