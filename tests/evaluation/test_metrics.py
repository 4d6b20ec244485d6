"""Matching and its figures, against hand-worked cases, scikit-learn and pyeer."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import as_data, clusters, evaluate, read, run, templates_file
from pyeer.eer_stats import calculate_roc, get_eer_values
from scipy.spatial.distance import cdist, cosine
from sklearn.metrics import average_precision_score, det_curve, roc_curve, top_k_accuracy_score

import gaitcli
from gaitcli.compute.machine import Machine
from gaitcli.evaluation import matching
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import protocol_from
from gaitcli.evaluation.statistics import rate
from gaitcli.evaluation.summary import summarise
from gaitcli.evaluation.verification import Impostors, tally, verification
from gaitcli.methods.base import Raw
from gaitcli.reports.figures import draw
from gaitcli.stages.scoring import Scoring, evaluate_methods

SPLIT = {"gallery": "take=1-2", "probes": {"p": "take!=1-2"}}
OPTIONS = "--gallery take=1-2 --probe p:take!=1-2"


def experiment(data, protocol=SPLIT, memory=1 << 30, **scoring):
    plan = Plan(protocol_from({"name": "test"} | protocol, "test"), data.catalog)
    return evaluate_methods(data, [Raw()], [], plan, [Scoring(**scoring)], Machine(2, memory))[0]


def literal(probe, others, classifier, metric):
    others = others.astype(float)
    if classifier == "class-mean":
        others = others.mean(0, keepdims=True)
    if metric in ("columns", "parts"):
        over_columns = np.sum if metric == "columns" else np.mean
        table = [[over_columns(np.linalg.norm(p - o, axis=0)) for o in others] for p in probe]
    elif metric == "parts-cosine":
        table = [[np.mean(list(map(cosine, p.T, o.T))) for o in others] for p in probe]
    else:
        table = cdist(probe.reshape(len(probe), -1), others.reshape(len(others), -1), metric)
    return np.mean(table if classifier == "mean" else np.min(table, axis=1))


@pytest.mark.parametrize("classifier", ["nearest", "class-mean", "mean"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "columns", "parts", "parts-cosine"])
@pytest.mark.parametrize("case", ["split", "streamed", "leave-one-out"])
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

    table, precisions = [], []
    for trial in outcome.trials:
        probe = trial["sequence"]
        gallery = np.flatnonzero(np.arange(28) != probe if case == "leave-one-out" else takes < 2)
        own, enrolled = rows[owners == probe], np.isin(owners, gallery)
        table.append(
            [
                literal(own, rows[enrolled & (subjects[owners] == s)], classifier, metric)
                for s in range(7)
            ]
        )
        by_sequence = [-literal(own, rows[owners == g], classifier, metric) for g in gallery]
        precisions.append(
            average_precision_score(subjects[gallery] == subjects[probe], by_sequence)
        )
    table, truth = np.array(table), subjects[outcome.trials["sequence"]]
    assert len(table) == (28 if case == "leave-one-out" else 14)
    assert np.allclose(
        outcome.trials["mate_distance"], table[np.arange(len(table)), truth], rtol=1e-5
    )
    assert (outcome.trials["best_subject"] == table.argmin(1)).all()
    figures = next(iter(summarise([outcome], [1, 3])["probes"].values()))
    assert figures["cmc"][:6] == pytest.approx(
        [top_k_accuracy_score(truth, -table, k=k) for k in range(1, 7)]
    )
    assert figures["rank3"] == figures["cmc"][2]
    assert figures["map"] == pytest.approx(np.mean(precisions))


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
    assert evaluate(*command, "--unmated miss")["probes"]["p"]["rank1"] == pytest.approx(2 / 6)
    assert "left out; counted as misses, rank 1 is 33.3 (2/6)" in run("evaluate", *command).stdout
    run("evaluate", *command, "--matches m.csv --top 2")
    listed = [
        (r["subject"], float(r["distance"]))
        for r in csv.DictReader(Path("m.csv").read_text().splitlines())
    ]
    assert listed[:4] == [("a", 1), ("b", 9), ("b", 5), ("a", 5)]


@pytest.mark.parametrize(("subjects", "strangers"), [("0-2", None), ("0-3", 4)])
def test_somebody_who_is_enrolled_at_another_view_is_no_stranger(subjects, strangers):
    every = np.array(list(np.ndindex(4, 2, 2)))
    subject, take, view = every.T
    # Subject 2 is enrolled at one view only, and subject 3 at none.
    lacking = (take == 0) & ((subject == 3) | ((subject == 2) & (view == 1)))
    subject, take, view = every[~lacking].T
    features = np.random.default_rng(0).random((len(subject), 5))
    data = gaitcli.from_arrays(features=features, subject=subject, take=take, view=view)
    split = {"gallery": "take=0", "probe": "p:take=1", "test": f"subject={subjects}"}
    found = gaitcli.evaluate(data, axis="view", **split).summary["probes"]["p"]
    assert found["no_mate"] == 2 + (strangers or 0)
    assert found.get("open_set", {}).get("strangers") == strangers


@pytest.mark.parametrize("method", ["none", "pca", "rsm"])
def test_subjects_who_cannot_be_told_apart_score_nothing(method):
    rows, _ = clusters(3, 4, spread=0.01)
    gallery, probes = rows[[0, 4, 8]].repeat(2, 0), rows[[1, 2, 5, 6, 9, 10]]
    templates_file("t.h5", [*gallery, *probes], [*range(6)] * 2)
    found = evaluate(f"t.h5 --method {method} --gallery take=1 --probe p:take=2 --ranks 2")[
        "probes"
    ]["p"]
    assert (found["hits"], found["rank2"]) == (0, 1)


def test_exported_scores_give_our_figures_in_pyeer_and_scikit_learn():
    templates_file("t.h5", *clusters(25, 6, spread=0.9))
    found = evaluate("t.h5 --method none", OPTIONS, "--scores scores")["probes"]["p"]
    genuine, impostor = (np.loadtxt(f"scores/p-{kind}.txt") for kind in ("genuine", "impostor"))
    assert (len(genuine), len(impostor)) == (found["genuine"], found["impostor"]) == (99, 99 * 24)
    thresholds, fmr, fnmr = calculate_roc(list(genuine), list(impostor))
    place, _, _, eer = get_eer_values(fmr, fnmr)
    assert 0.05 < found["eer"] == pytest.approx(eer)
    assert found["eer_threshold"] == pytest.approx(-thresholds[place])
    fmr, fnmr, _ = det_curve(*np.loadtxt("scores/p-bob.txt").T)
    for limit in (0.01, 0.001):
        assert found[f"fnmr_at_fmr_{limit}"] == pytest.approx(fnmr[fmr <= limit].min())


@pytest.fixture
def with_strangers():
    """Results for 20 enrolled subjects and 40 strangers, and the probes' table of distances."""
    rows, subjects = clusters(60, 4, spread=0.45)
    takes = np.arange(len(rows)) % 4
    data = gaitcli.from_arrays(features=rows, subject=subjects, take=takes)
    results = gaitcli.evaluate(data, gallery="take=0 subject=0-19", probe="p:take=1-3")
    flat = rows.reshape(len(rows), -1)
    table = cdist(flat[takes > 0], flat[takes == 0][:20])
    return results.summary, table, subjects[takes > 0]


def test_the_open_set_rates_are_those_at_their_thresholds(with_strangers):
    summary, table, truth = with_strangers
    found, enrolled = summary["probes"]["p"]["open_set"], truth < 20
    nearest, is_right = table.min(1), table.argmin(1) == truth
    assert found["strangers"] == 119
    rates = []
    for alarms, admitted in (("0.1", 11), ("0.01", 1), ("0", 0)):
        # The highest threshold that admits so many: just below the next stranger.
        limit = np.sort(nearest[~enrolled])[admitted]
        assert found[f"threshold_at_fpir_{alarms}"] == pytest.approx(limit, rel=1e-6)
        rates.append(found[f"dir_at_fpir_{alarms}"])
        assert rates[-1] == pytest.approx((is_right & (nearest < limit))[enrolled].mean())
    assert 1 > rates[0] > rates[1] >= rates[2] > 0


def test_the_roc_and_det_figures_show_scikit_learns_curve(with_strangers):
    summary, table, truth = with_strangers
    is_genuine = truth[:, None] == np.arange(20)
    fmr, tmr, _ = roc_curve(is_genuine.ravel(), -table.ravel(), drop_intermediate=False)
    expected = {(round(100 * x, 4), round(100 * y, 4)) for x, y in zip(fmr, tmr)}
    drawn = draw("roc", [summary]).axes[0].lines[0].get_xydata()
    assert len(drawn) > 10 and {(round(x, 4), round(y, 4)) for x, y in drawn[1:]} <= expected
    x, y = draw("det", [summary]).axes[0].lines[0].get_data()
    assert (np.diff(x) >= 0).all() and (np.diff(y) <= 0).all() and y[0] > y[-1]


@pytest.mark.parametrize("seed", range(20))
def test_the_eer_of_tied_scores_is_pyeers(seed):
    random = np.random.default_rng(seed)
    genuine, impostor = (
        np.float32(random.integers(0, 8, 30)),
        np.float32(random.integers(3, 14, 50)),
    )
    expected = get_eer_values(*calculate_roc(list(-genuine), list(-impostor))[1:])[3]
    assert verification(genuine, *np.unique(impostor, return_counts=True))["eer"] == pytest.approx(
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
        records.append(verification(genuine, *counter.counted()))
    assert records[1]["impostor"] == 400_000
    for name in ("eer", "fnmr_at_fmr_0.01", "fnmr_at_fmr_0.001"):
        assert records[1][name] == pytest.approx(records[0][name], abs=0.002)


def test_the_bootstrap_resamples_subjects_and_not_probes():
    hits, subjects = (np.arange(400) % 4 > 0).astype(float), np.arange(400)
    alone = rate(hits, subjects, subjects, 0)
    margin = 1.96 * (0.75 * 0.25 / 400) ** 0.5
    assert alone.interval == pytest.approx([0.75 - margin, 0.75 + margin], abs=0.006)
    ninefold = rate(hits.repeat(9), subjects.repeat(9), np.arange(9 * len(hits)), 0)
    assert ninefold.interval == pytest.approx(alone.interval, abs=0.003)
    assert (
        rate(np.array([1, 1, 1, 0]), np.arange(4), np.arange(4), None, np.array([0, 0, 0, 5])).value
        == 0.5
    )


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
