"""Chains of methods, against the same steps taken one by one."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import as_data, clusters, evaluate, info, printed, read, refused, run, templates_file
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gaitcli
from gaitcli.core import parsers
from gaitcli.methods import METHODS
from gaitcli.methods.chain import Chain
from gaitcli.stages.results import runs_in

ROWS, SUBJECTS = clusters(spread=1.0)
TAKES = np.arange(len(ROWS)) % 5 + 1
SPLIT = {"gallery": "take=1-3", "jobs": 1, "quiet": True}
CHAIN = "--method 2dpca+2dlda --components 4+3"
RECTIFIER = """
class Rectifier:
    def __init__(self, floor=0):
        self.floor = floor
    def fit(self, X, y):
        return self
    def transform(self, X):
        return X.clip(self.floor)
"""


def step_by_step(steps, trains):
    """The features of ROWS after each (method, shape of its features) is fitted in turn."""
    rows = ROWS
    for method, shape in steps:
        rows = np.asarray(method.fit(rows[trains], SUBJECTS[trains]).transform(rows))
        rows = rows.reshape(len(ROWS), *shape)
    return rows.reshape(len(ROWS), -1)


def two_dimensional(first=4, second=3):
    return [(gaitcli.TwoDPCA(first), (9, first)), (gaitcli.TwoDLDA(second), (second, first))]


def left_out_distances(steps):
    """From each row to the nearest other of its subject, by steps that were fitted without it."""
    distances = []
    for probe in range(len(ROWS)):
        others = np.arange(len(ROWS)) != probe
        features = step_by_step(steps, others)
        mates = features[others & (SUBJECTS[probe] == SUBJECTS)]
        distances.append(np.linalg.norm(mates - features[probe], axis=1).min())
    return distances


@pytest.mark.parametrize(
    ("first", "second", "gabor", "parts"),
    [("2dpca", "2dlda", "--gabor", ""), ("pca", "lda", "", ""), ("2dpca", "rsm", "", "--parts 3")],
)
def test_a_saved_chain_equals_fit_project_fit(first, second, gabor, parts):
    templates_file("t.h5", ROWS, SUBJECTS)
    train, split = "--gallery take=1-3", "--gallery take=1-3 --probe take=4-5"
    run(f"fit t.h5 {gabor} --method {first} --components 4 -o a.h5", train)
    run("project t.h5 --model a.h5 -o fa.h5")
    run(f"fit fa.h5 --method {second} --components 3 -o b.h5", train, parts)
    run("project fa.h5 --model b.h5 -o fb.h5")
    chain = f"{gabor} --method {first}+{second} --components 4+3 {parts}"
    run("fit t.h5 -o chain.h5", chain, train)
    run("project t.h5 --model chain.h5 -o f.h5")
    assert np.allclose(read("f.h5", "features"), read("fb.h5", "features"), atol=1e-4)
    expected = evaluate("fb.h5", split)
    for source in ("f.h5", "t.h5 --model chain.h5", f"t.h5 {chain}"):
        summary = evaluate(source, split)
        assert summary["metric"] == expected["metric"]
        for name, probes in summary["probes"].items():
            assert probes["cmc"] == expected["probes"][name]["cmc"]
    described = info("chain.h5")
    assert f"--method {first}+{second} --components 4+3" in described["method_settings"]
    assert np.allclose(described["first_eigenvalues"], info("b.h5")["first_eigenvalues"], 1e-3)


def test_leave_one_out_refits_every_step_for_each_choice():
    options = {"method": "2dpca+2dlda", "metric": "euclidean", "jobs": 1}
    results = gaitcli.evaluate(as_data(ROWS, SUBJECTS), components="4+2-3,5+3,8+3", **options)
    *scored, beyond_rank = runs_in(results)
    for scored_run, counts in zip(scored, [(4, 2), (4, 3), (5, 3)], strict=True):
        expected = left_out_distances(two_dimensional(*counts))
        assert np.allclose(scored_run.trials["mate_distance"], expected, rtol=1e-3)
    assert not len(beyond_rank.trials)
    assert results.summary["runs"][2]["name"] == "2dpca+2dlda 5+3"


def test_a_users_class_is_a_step_even_with_a_plus_in_its_path():
    Path("c++").mkdir()
    Path("c++/my.py").write_text(RECTIFIER)
    options = {"method": "PCA+c++/my.py:Rectifier", "components": 5, "jobs": 1}
    results = gaitcli.evaluate(as_data(ROWS, SUBJECTS), param="floor=0,-1", **options)
    code = {}
    exec(RECTIFIER, code)
    steps = [(gaitcli.PCA(5), (5,)), (code["Rectifier"](-1), (5,))]
    distances = runs_in(results)[1].trials["mate_distance"]
    assert np.allclose(distances, left_out_distances(steps), atol=1e-3)
    assert results.summary["runs"][1]["name"] == "pca+my.py:Rectifier 5 floor=-1"

    model = gaitcli.fit(as_data(ROWS, SUBJECTS), param="floor=-1", **options)
    again = pickle.loads(pickle.dumps(model))
    assert np.allclose(again.estimator.transform(ROWS), step_by_step(steps, TAKES > 0), atol=1e-4)
    with pytest.raises(gaitcli.GaitError, match="cannot be saved"):
        model.save("m.h5")


def test_a_file_that_reads_as_a_chain_needs_a_dot():
    Path("lda+my.py").touch()
    with pytest.raises(ValueError, match="is a file, but reads as a chain"):
        parsers.steps("lda+my.py:A", METHODS)
    assert parsers.steps("./lda+my.py:A+m:B", METHODS) == ["./lda+my.py:A", "m:B"]
    assert parsers.steps("lda+./my.py:A", METHODS) == ["lda", "./my.py:A"]


def test_other_probes_change_nothing_that_a_chain_learns(monkeypatch):
    learned, solve = [], gaitcli.TwoDLDA.solve

    def watched(self, training, count):
        [projection] = solve(self, training, count)
        learned.append(
            (training.inputs.load(training.machine).tobytes(), projection.basis.tobytes())
        )
        return [projection]

    monkeypatch.setattr(gaitcli.TwoDLDA, "solve", watched)
    for changed in (TAKES < 0, TAKES > 3, TAKES == 1):
        data = as_data(np.where(changed[:, None, None], 5 * ROWS**2, ROWS), SUBJECTS)
        gaitcli.evaluate(data, method="2dpca+2dlda", components="4+3", probe="take=4-5", **SPLIT)
    as_it_was, with_other_probes, with_other_gallery = learned
    assert as_it_was == with_other_probes != with_other_gallery


def test_a_saved_chain_keeps_its_training_set_out_of_the_probes():
    templates_file("t.h5", ROWS, SUBJECTS)
    run("fit t.h5 -o m.h5", CHAIN)
    assert CHAIN in run("evaluate t.h5 --model m.h5", status=1).stderr


def test_a_chain_has_a_branch_for_each_gallery_view():
    views = np.where(TAKES % 2, "0", "90")
    templates_file("t.h5", ROWS, SUBJECTS, view=views)
    Path("p.toml").write_text(
        'gallery = "take=1-4"\naxis = "view"\nfit_per_gallery = true\n[probes]\np = "take=5"\n'
    )
    run("fit t.h5 --protocol p.toml -o m.h5", CHAIN)
    run("project t.h5 --model m.h5 -o f.h5")
    expected = [step_by_step(two_dimensional(), (views == v) & (TAKES < 5)) for v in ("0", "90")]
    assert np.allclose(read("f.h5", "features"), np.hstack(expected), atol=1e-3)


def test_identify_fits_a_chain_or_reads_one():
    templates_file("known.h5", ROWS[TAKES < 5], SUBJECTS[TAKES < 5])
    templates_file("new.h5", ROWS[TAKES == 5], SUBJECTS[TAKES == 5])
    run("fit known.h5 -o m.h5", CHAIN)
    features = step_by_step(two_dimensional(), TAKES < 5)
    nearest = np.linalg.norm(features[TAKES == 5][:, None] - features[TAKES < 5], axis=2).min(1)
    for how in (CHAIN, "--model m.h5"):
        options = "--metric euclidean --top 1 --format csv"
        header, *lines = printed("identify new.h5 --enrolled known.h5", how, options).splitlines()
        column = header.split(",").index("distance")
        assert np.allclose([float(line.split(",")[column]) for line in lines], nearest, 1e-3)


def test_each_value_reaches_its_steps():
    def settings(**changes):
        chain = Chain((gaitcli.TwoDLDA(6), gaitcli.PCA(), gaitcli.LDA())).unfitted(**changes)
        again = Chain((gaitcli.TwoDLDA(), gaitcli.PCA(), gaitcli.LDA()))
        assert again.unfitted(**chain.get_params()).record() == chain.record()
        return [[getattr(step, name, "-") for step in chain.steps] for name in changes]

    assert settings(components=3, seed=7) == [[6, None, 3], [7, 7, 7]]
    assert settings(components="5+0.9+", shrinkage="1e+1") == [[5, 0.9, None], [10, "-", 10]]
    assert settings(shrinkage="0.5+2", pca_components=4) == [[0.5, "-", 2], ["-", "-", 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("pca+2dlda", "pca cannot feed 2dlda: 2dlda needs rows that are matrices"),
        ("2dpca+robust", "robust needs pictures"),
        ("rsm+lda", "only its own matching"),
        ("none+lda", "none does nothing"),
        ("pca+", "joined by +"),
        ("pca+lda --components 5+4+3", "has 3 values, but pca+lda has 2 steps"),
        ("lda,pca+lda --components 5+4", "lda is one method"),
        ("pca+lda --components 5+x", "expected a count"),
        ("pca+lda --parts 3", "does not apply to the method pca+lda"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    templates_file("t.h5", ROWS, SUBJECTS)
    assert message in refused("evaluate t.h5 --method", options, status=2)


def test_a_pipeline_works_by_itself_and_as_the_method():
    steps = [(gaitcli.TwoDPCA(4), (9, 4)), (gaitcli.TwoDLDA(3), (12,)), (StandardScaler(), (12,))]
    expected = step_by_step(steps, TAKES < 4)
    pipeline = make_pipeline(*(clone(step) for step, _ in steps), "passthrough", memory="cache")
    for _ in range(2):  # The second fit reads the first step's features from the cache.
        assert np.allclose(
            pipeline.fit(ROWS[TAKES < 4], SUBJECTS[TAKES < 4]).transform(ROWS), expected
        )
        pipeline.set_params(twodlda__seed=1)
    pipeline.fit(ROWS, SUBJECTS)  # What it learns here must not reach the model.
    model = gaitcli.fit(as_data(ROWS, SUBJECTS), method=pipeline, **SPLIT)
    assert np.allclose(model.estimator.transform(ROWS), expected, atol=1e-4)

    gaitcli.fit(as_data(ROWS, SUBJECTS), method=pipeline[:2], output="m.h5", **SPLIT)
    saved = gaitcli.load_model("m.h5").estimator
    assert np.allclose(saved.transform(ROWS), step_by_step(steps[:2], TAKES < 4), atol=1e-4)
    assert clone(saved).record() == saved.record()
    assert type(saved.transform(ROWS).sum()) is np.float32
