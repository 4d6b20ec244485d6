"""Distances and ranks, against literal definitions and hand-worked cases."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import as_data, clusters, evaluate, printed, read, run, templates_file
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score, top_k_accuracy_score

import gaitcli
from gaitcli.compute.machine import Machine
from gaitcli.evaluation import matching
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.matching import MatchOptions
from gaitcli.evaluation.protocol import protocol_from
from gaitcli.evaluation.summary import summarise
from gaitcli.methods.base import Raw
from gaitcli.methods.metrics import PartsCosine
from gaitcli.reports.figures import draw
from gaitcli.stages.scoring import Experiment, evaluate_methods
from gaitcli.store.results import read_results

SPLIT = {"gallery": "take=1-2", "probes": {"p": "take!=1-2"}}
OPTIONS = "--gallery take=1-2 --probe p:take!=1-2"


def experiment(data, protocol=SPLIT, memory=1 << 30, **scoring):
    plan = Plan(protocol_from({"name": "test"} | protocol, "test"), data.catalog)
    return evaluate_methods(
        Experiment(data, plan, data.card),
        [Raw()],
        [],
        [MatchOptions(**scoring)],
        Machine(1 if memory > 8000 else 2, memory),
    )[0]


def literal(probe, others, classifier, metric):
    others = others.astype(float)
    if classifier == "class-mean":
        others = others.mean(0, keepdims=True)
    if metric in ("columns", "parts", "parts-cosine"):
        each = "cosine" if metric == "parts-cosine" else "euclidean"
        by_column = [
            cdist(p, o, each) for p, o in zip(probe.transpose(2, 0, 1), others.transpose(2, 0, 1))
        ]
        table = np.sum(by_column, 0) if metric == "columns" else np.mean(by_column, 0)
    else:
        table = cdist(probe.reshape(len(probe), -1), others.reshape(len(others), -1), metric)
    return np.mean(table if classifier == "mean" else np.min(table, axis=1))


CLASSIFIERS = ["nearest", "class-mean", "mean"]
METRICS = ["euclidean", "cosine", "columns", "parts", "parts-cosine"]
CASES = ["split", "streamed", "leave-one-out"]


# Every classifier, metric and case meets each of the other two kinds.
@pytest.mark.parametrize(
    ("classifier", "metric", "case"),
    [(CLASSIFIERS[i], METRICS[j], CASES[(i + j) % 3]) for i, j in np.ndindex(3, 5)],
)
def test_ranks_and_map_follow_the_definition(classifier, metric, case):
    random = np.random.default_rng(1)
    subjects, takes = np.repeat(np.arange(7), 4), np.tile(np.arange(4), 7)
    counts = random.integers(1, 4, 28)
    owners = np.repeat(np.arange(28), counts)
    rows = np.float32(
        random.random((7, 5, 4))[subjects[owners]] + random.normal(0, 0.7, (len(owners), 5, 4))
    )
    protocol = {"split": "leave-one-out"} if case == "leave-one-out" else SPLIT
    memory = 8000 if case == "streamed" else 1 << 30
    outcome = experiment(
        as_data(rows, subjects, counts), protocol, memory, classifier=classifier, metric=metric
    )

    table, precisions, penalties = [], [], []
    for trial in outcome.trials:
        probe = trial["sequence"]
        gallery = np.flatnonzero(np.arange(28) != probe if case == "leave-one-out" else takes < 2)
        probe_rows, enrolled = rows[owners == probe], np.isin(owners, gallery)
        table.append(
            [
                literal(probe_rows, rows[enrolled & (subjects[owners] == s)], classifier, metric)
                for s in range(7)
            ]
        )
        by_sequence = [-literal(probe_rows, rows[owners == g], classifier, metric) for g in gallery]
        is_mate = subjects[gallery] == subjects[probe]
        precisions.append(average_precision_score(is_mate, by_sequence))
        last_mate = np.flatnonzero(is_mate[np.argsort(by_sequence)[::-1]])[-1] + 1
        penalties.append(is_mate.sum() / last_mate)
    table, truth = np.array(table), subjects[outcome.trials["sequence"]]
    assert len(table) == (28 if case == "leave-one-out" else 14)
    assert np.allclose(
        outcome.trials["mate_distance"], table[np.arange(len(table)), truth], rtol=1e-5
    )
    assert (outcome.trials["best_subject"] == table.argmin(1)).all()
    probes = next(iter(summarise([outcome], [1, 3]).runs[0].probes.values()))
    assert probes.cmc[:6] == pytest.approx(
        [top_k_accuracy_score(truth, -table, k=k) for k in range(1, 7)]
    )
    assert probes.rate(3).value == probes.cmc[2]
    assert probes.map.value == pytest.approx(np.mean(precisions))
    assert probes.minp.value == pytest.approx(np.mean(penalties))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_float32_finds_the_matches_that_float64_finds(metric, monkeypatch):
    monkeypatch.setattr(matching, "_DOUBLE_UP_TO", 0)
    random = np.random.default_rng(0)
    # Two far-apart clumps, so that centring cannot rescue float32's products.
    clumps = 30 * random.random((2, 1, 300))[np.arange(120) // 3 % 2]
    rows = np.float32(clumps + 0.004 * random.normal(size=(120, 1, 300)))
    subjects = np.arange(120) // 3
    trials = experiment(as_data(rows, subjects), metric=metric).trials
    table = cdist(rows[2::3, 0], np.delete(rows, np.s_[2::3], 0)[:, 0], metric)
    assert (trials["best_subject"] == table.argmin(1) // 2).all()


def on_a_line(name, points):
    """One-pixel templates from (subject, condition, position); None gives no template."""
    subjects, conditions, positions = zip(*points)
    rows = np.array([p for p in positions if p is not None]).reshape(-1, 1, 1)
    return templates_file(
        name, rows, subjects, [p is not None for p in positions], condition=conditions
    )


def test_a_hand_worked_case_with_a_tie_a_stranger_and_a_lost_walk():
    gallery = [("a", "g", 0), ("b", "g", 10), ("c", "g", 30)]
    probes = [
        ("a", "p", 1),
        ("a", "p", 5),
        ("b", "p", 7),
        ("c", "p", 4),
        ("c", "p", None),
        ("d", "p", 12),
    ]
    command = (
        on_a_line("t.h5", gallery + probes),
        "--method none --gallery condition=g --probe p:condition=p",
    )
    found = evaluate(*command, "--ranks 2")["probes"]["p"]
    assert (found["hits"], found["count"], found["rank2"], found["cmc"]) == (
        2,
        4,
        0.75,
        [0.5, 0.75, 1],
    )
    assert (found["no_mate"], found["no_template"], found["other_rule"]["count"]) == (1, 1, 6)
    assert found["chance"] == pytest.approx(1 / 3)
    assert found["map"] == pytest.approx((1 + 1 / 2 + 1 + 1 / 3) / 4)
    # The stranger comes within 2 of b, and of the right answers only one is nearer than that.
    assert found["open_set"]["dir_at_fpir_0"] == 0.25
    with_misses = evaluate(*command, "--unmated miss")["probes"]["p"]
    assert with_misses["rank1"] == pytest.approx(2 / 6)
    assert with_misses["map"] == pytest.approx(found["map"] * 4 / 6)
    assert "left out; counted as misses, rank 1 is 33.3 (2/6)" in run("evaluate", *command).stdout
    run("evaluate", *command, "--matches m.csv --top 2")
    listed = [
        (r["subject"], float(r["distance"]), int(r["correct"]))
        for r in csv.DictReader(Path("m.csv").read_text().splitlines())
    ]
    assert listed[:4] == [("a", 1, 1), ("b", 9, 0), ("b", 5, 0), ("a", 5, 1)]


@pytest.mark.parametrize("method", ["none", "pca", "rsm --parts 5"])
def test_subjects_who_cannot_be_told_apart_score_nothing(method):
    rows, _ = clusters(3, 4, spread=0.01)
    gallery, probes = rows[[0, 4, 8]].repeat(2, 0), rows[[1, 2, 5, 6, 9, 10]]
    templates_file("t.h5", [*gallery, *probes], [*range(6)] * 2)
    found = evaluate(f"t.h5 --method {method} --gallery take=1 --probe p:take=2 --ranks 2")[
        "probes"
    ]["p"]
    assert (found["hits"], found["rank2"]) == (0, 1)


def test_the_ensembles_combine_their_parts_by_their_rules():
    rows, subjects = clusters(6, 4, (48, 8), spread=2.5)
    templates_file("t.h5", rows, subjects)
    enrolled = np.arange(23) % 4 < 2
    for method in ("rsm --parts 9", "han-bhanu"):
        run(f"fit t.h5 --method {method} --train take=1-2 -o m.h5")
        run("project t.h5 --model m.h5 -o f.h5")
        run("evaluate f.h5", OPTIONS, "-o r.h5")
        features = read("f.h5", "features")
        means = np.array([features[enrolled & (subjects == s)].mean(0) for s in range(6)])
        probes, truth = features[~enrolled], subjects[~enrolled]
        found = read("r.h5", "runs/0/trials/mate_distance")
        if method == "han-bhanu":
            real, synthetic = means[:, 0], means[:, 1:6].mean(1)
            nearest_cut = np.min([cdist(probes[:, cut], synthetic) for cut in range(1, 8)], axis=0)
            gaps = [cdist(centres, centres).sum() / 30 for centres in (real, synthetic)]
            table = cdist(probes[:, 0], real) / gaps[0] + nearest_cut / gaps[1]
            assert np.allclose(found, table[np.arange(11), truth], rtol=1e-4)
        else:
            votes = sum(
                cdist(probes[:, part], means[:, part]).argmin(1) == truth for part in range(9)
            )
            assert (np.floor(found * 10 + 1e-5) == 9 - votes).all()


def test_a_part_of_zeros_is_at_cosine_distance_1():
    feature = np.array([[[3.0, 0], [4, 0]]])
    assert PartsCosine().between(feature, 7 * feature) == pytest.approx(0.5)


@pytest.fixture
def on_one_axis():
    """A file of subjects who lie far apart along one direction."""
    subject, take = np.mgrid[:6, :4].reshape(2, -1)
    random = np.random.default_rng(0)
    features = random.normal(size=(6, 5))[subject] + random.normal(0, 0.01, (24, 5))
    features[:, 0] += 50 * subject
    np.savez("a.npz", features=features, subject=subject, take=take)
    return "--gallery take=0-2 --probe p:take=3"


def test_one_axis_is_matched_by_the_euclidean_distance(on_one_axis):
    printed("fit a.npz --method dlda --components 1 --train take=0-2 -o m.h5")
    printed("project a.npz --model m.h5 -o f.h5")
    features = gaitcli.load("f.h5").rows.load(Machine()).reshape(6, 4, 1)
    nearest = cdist(features[:, 3], features[:, :3].reshape(-1, 1)).argmin(1) // 3
    assert (nearest == np.arange(6)).all()
    for source in ("a.npz --method dlda --components 1", "a.npz --model m.h5", "f.h5"):
        run = evaluate(source, on_one_axis, "-o r.h5")
        assert (run["metric"], run["replaced_metric"]) == ("euclidean", "cosine")
        assert run["probes"]["p"]["hits"] == 6
        assert "were matched by the Euclidean distance" in printed("evaluate r.h5")


def test_a_sweep_changes_the_metric_for_one_axis_only_and_stays_one_curve(on_one_axis):
    runs = evaluate("a.npz --method lda --components 1-3 -o r.h5", on_one_axis)["runs"]
    assert [run["metric"] for run in runs] == ["euclidean", "cosine", "cosine"]
    [line] = draw("components", read_results(Path("r.h5"))).axes[0].lines
    assert list(line.get_xdata()) == [1, 2, 3]


def test_a_cosine_that_was_asked_for_is_used_and_explained(on_one_axis):
    text = printed("evaluate a.npz --method lda --components 1,2 --metric cosine", on_one_axis)
    assert "lda 1: The cosine of a single value is only its sign, so many distances tie" in text
    assert "lda 2: The cosine" not in text and "--metric euclidean" not in text


def test_strips_of_one_axis_keep_their_values_in_evaluate_and_identify():
    rows, subjects = clusters(8, 4, (32, 22), spread=0.01)
    templates_file("t.h5", rows.clip(0, 1), subjects)
    printed("fit t.h5 --method robust --components 1 --train take=1-2 -o m.h5")
    run = evaluate("t.h5 --model m.h5 --gallery take=1-2 --probe p:take=3-4")
    assert (run["metric"], run["probes"]["p"]["rank1"]) == ("euclidean", 1)
    named = gaitcli.identify("t.h5", enrolled="t.h5", model="m.h5", jobs=1)
    assert named.summary["metric"] == "euclidean"
