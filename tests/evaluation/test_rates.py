"""What counts as a miss or a stranger, the open set, and the memory of large view tables."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, evaluate
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_curve

import gaitcli
from gaitcli.core.errors import GaitError
from gaitcli.reports.figures import draw

SPLIT = {"gallery": "take=0", "probe": "p:take=1", "jobs": 1}


def grid(subjects, views, takes=2, length=8, noise=0.01):
    """Arrays with a walk of each subject, take and view."""
    subject, take, view = np.array(list(np.ndindex(subjects, takes, views))).T
    random = np.random.default_rng(0)
    features = random.normal(size=(subjects, length))[subject]
    features += random.normal(0, noise, features.shape)
    return {"features": features, "subject": subject, "take": take, "view": view}


def without(arrays, lacking):
    return gaitcli.from_arrays(**{name: values[~lacking] for name, values in arrays.items()})


@pytest.mark.parametrize("rule", ["miss", "leave-out"])
@pytest.mark.parametrize("rank_by", ["subject", "sequence"])
def test_excluding_the_probes_view_leaves_the_diagonal_empty(rule, rank_by):
    Path("p.toml").write_text(
        f'gallery = "take=0"\nexclude_same = "view"\nrank_by = "{rank_by}"\n[probes]\np = "take=1"'
    )
    arrays = grid(5, 3)
    # Subject 4 truly has no mate at view 0, and must not be the diagonal's only trial.
    data = without(arrays, (arrays["subject"] == 4) & (arrays["take"] + arrays["view"] == 0))
    results = gaitcli.evaluate(data, protocol="p.toml", axis="view", unmated=rule, jobs=1)
    results.save("r.h5")
    for rates in (results.summary["probes"]["p"], evaluate("r.h5")["probes"]["p"]):
        by_rule = {rule: rates, rates["other_rule"]["unmated"]: rates["other_rule"]}
        assert [by_rule[name]["rank1_same_view"] for name in by_rule] == [None, None]
        assert by_rule["leave-out"]["rank1_cross_view"] == 1
        assert by_rule["miss"]["rank1_cross_view"] == pytest.approx((4 + 2 * 0.8) / 6)
        assert [rates["table"]["rank1"][view][view] for view in range(3)] == [None] * 3
        assert rates["count"] + rates["mates_excluded"] == (45 if rule == "miss" else 42)
    assert "left out, because the rules exclude every mate" in results.table()


def test_a_probe_whose_only_mate_is_its_copy_is_no_miss_and_no_stranger():
    arrays = grid(4, 1)
    arrays["features"][1] = arrays["features"][0]
    data = gaitcli.from_arrays(**arrays)
    rates = gaitcli.evaluate(data, unmated="miss", **SPLIT).summary["probes"]["p"]
    assert [rates[key] for key in ("hits", "count", "mates_excluded", "no_mate")] == [3, 3, 1, 0]
    assert "open_set" not in rates


def test_a_lone_walk_has_no_mate_under_leave_one_out():
    data = without(grid(4, 1), np.arange(8) == 0)
    [rates] = gaitcli.evaluate(data, unmated="miss", jobs=1).summary["probes"].values()
    assert [rates[key] for key in ("hits", "count", "mates_excluded", "no_mate")] == [6, 7, 0, 1]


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
    found = gaitcli.evaluate(data, axis="view", jobs=1, **split).summary["probes"]["p"]
    assert found["no_mate"] == 2 + (strangers or 0)
    assert found.get("open_set", {}).get("strangers") == strangers


@pytest.fixture
def with_strangers():
    """Results for 20 enrolled subjects and 40 strangers, and the probes' table of distances."""
    rows, subjects = clusters(60, 4, spread=0.45)
    takes = np.arange(len(rows)) % 4
    data = gaitcli.from_arrays(features=rows, subject=subjects, take=takes)
    results = gaitcli.evaluate(data, gallery="take=0 subject=0-19", probe="p:take=1-3", jobs=1)
    flat = rows.reshape(len(rows), -1)
    table = cdist(flat[takes > 0], flat[takes == 0][:20])
    return results, table, subjects[takes > 0]


def test_the_open_set_rates_are_those_at_their_thresholds(with_strangers):
    results, table, truth = with_strangers
    found, enrolled = results.summary["probes"]["p"]["open_set"], truth < 20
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
    results, table, truth = with_strangers
    is_genuine = truth[:, None] == np.arange(20)
    fmr, tmr, _ = roc_curve(is_genuine.ravel(), -table.ravel(), drop_intermediate=False)
    expected = {(round(100 * x, 4), round(100 * y, 4)) for x, y in zip(fmr, tmr)}
    drawn = draw("roc", results.runs).axes[0].lines[0].get_xydata()
    assert len(drawn) > 10 and {(round(x, 4), round(y, 4)) for x, y in drawn[1:]} <= expected
    x, y = draw("det", results.runs).axes[0].lines[0].get_data()
    assert (np.diff(x) >= 0).all() and (np.diff(y) <= 0).all() and y[0] > y[-1]


def test_repeated_splits_report_each_rate_and_their_deviation():
    data = gaitcli.from_arrays(**grid(8, 1, takes=4, noise=1))
    results = gaitcli.evaluate(data, per_subject=1, repeats=3, jobs=1)
    trials, probes = results.runs[0].trials, results.summary["probes"]["all"]
    rates = [(trials["rank"][trials["repeat"] == repeat] == 1).mean() for repeat in range(3)]
    assert probes["rank1_by_repeat"] == pytest.approx(rates)
    assert 0 < probes["rank1_deviation"] == pytest.approx(np.std(rates, ddof=1))
    assert f"± {100 * probes['rank1_deviation']:.1f}" in results.table()


def test_every_run_of_a_sweep_counts_toward_the_memory():
    data = gaitcli.from_arrays(**grid(600, 14))
    with pytest.raises(GaitError, match="for each of 20 runs"):
        gaitcli.evaluate(
            data, axis="view", seed="1-10", metric="cosine,euclidean", memory="200M", **SPLIT
        )


@pytest.mark.parametrize(("subjects", "views"), [(4, 70), (140, 14)])
def test_a_view_table_takes_little_more_memory_than_its_trials(subjects, views):
    data = gaitcli.from_arrays(**grid(subjects, views))
    tracemalloc.start()
    try:
        results = gaitcli.evaluate(data, axis="view", memory="150M", **SPLIT)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert results.summary["probes"]["p"]["rank1_cross_view"] == 1
    assert peak < 50 << 20


def test_trials_that_cannot_fit_are_refused_with_a_size_that_is_enough():
    data = gaitcli.from_arrays(**grid(600, 14))
    options = {"axis": "view", "ranks_only": True, **SPLIT}
    with pytest.raises(GaitError, match="117,600 trials") as error:
        gaitcli.evaluate(data, memory="64M", **options)
    needed = re.search(r"memory='(\w+)'", error.value.args[0])[1]
    assert gaitcli.evaluate(data, memory=needed, **options).summary["probes"]["p"]["rank1"] == 1
