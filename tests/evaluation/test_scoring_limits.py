"""Where a rate could be false or a run too large: excluded mates, one axis and big view tables."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, evaluate, printed, templates_file
from scipy.spatial.distance import cdist

import gaitcli
from gaitcli.compute.machine import Machine
from gaitcli.core.errors import GaitError
from gaitcli.evaluation import statistics as bootstrap
from gaitcli.evaluation.verification import verification
from gaitcli.methods.metrics import PartsCosine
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


def test_a_part_of_zeros_is_at_cosine_distance_1():
    feature = np.array([[[3.0, 0], [4, 0]]])
    assert PartsCosine().between(feature, 7 * feature) == pytest.approx(0.5)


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
    for figures in (results.summary["probes"]["p"], evaluate("r.h5")["probes"]["p"]):
        by_rule = {rule: figures, figures["other_rule"]["unmated"]: figures["other_rule"]}
        assert [by_rule[name]["rank1_same_view"] for name in by_rule] == [None, None]
        assert by_rule["leave-out"]["rank1_cross_view"] == 1
        assert by_rule["miss"]["rank1_cross_view"] == pytest.approx((4 + 2 * 0.8) / 6)
        assert [figures["table"]["rank1"][view][view] for view in range(3)] == [None] * 3
        assert figures["count"] + figures["mates_excluded"] == (45 if rule == "miss" else 42)
    assert "left out, because the rules exclude every mate" in results.table()


def test_a_probe_whose_only_mate_is_its_copy_is_no_miss_and_no_stranger():
    arrays = grid(4, 1)
    arrays["features"][1] = arrays["features"][0]
    data = gaitcli.from_arrays(**arrays)
    figures = gaitcli.evaluate(data, unmated="miss", **SPLIT).summary["probes"]["p"]
    assert [figures[key] for key in ("hits", "count", "mates_excluded", "no_mate")] == [3, 3, 1, 0]
    assert "open_set" not in figures


def test_a_lone_walk_has_no_mate_under_leave_one_out():
    data = without(grid(4, 1), np.arange(8) == 0)
    [figures] = gaitcli.evaluate(data, unmated="miss", jobs=1).summary["probes"].values()
    assert [figures[key] for key in ("hits", "count", "mates_excluded", "no_mate")] == [6, 7, 0, 1]


@pytest.fixture
def on_one_axis():
    """A file of subjects who lie far apart along one direction."""
    arrays = grid(6, 1, takes=4, length=5)
    arrays["features"][:, 0] += 50 * arrays["subject"]
    np.savez("a.npz", **arrays)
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
    runs = evaluate("a.npz --method lda --components 1-3", on_one_axis)["runs"]
    assert [run["metric"] for run in runs] == ["euclidean", "cosine", "cosine"]
    [line] = draw("components", runs).axes[0].lines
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


def test_every_run_of_a_sweep_counts_toward_the_memory():
    data = gaitcli.from_arrays(**grid(600, 14))
    with pytest.raises(GaitError, match="for each of 20 runs"):
        gaitcli.evaluate(
            data, axis="view", seed="1-10", metric="cosine,euclidean", memory="200M", **SPLIT
        )


def test_intervals_of_many_cells_are_those_of_a_literal_bootstrap(monkeypatch):
    monkeypatch.setattr(bootstrap, "_VALUES_AT_ONCE", 3000)
    random = np.random.default_rng(0)
    subjects, cells = random.integers(0, 6, 300), random.integers(0, 40, 300)
    hits = random.random(300) < subjects / 5

    def mean_of_cells(weights):
        counts = np.bincount(cells, weights)
        return (np.bincount(cells, weights * hits)[counts > 0] / counts[counts > 0]).mean()

    resampled = [mean_of_cells(draw[subjects]) for draw in bootstrap._draws(6, 0)]
    rate = bootstrap.rate(hits, subjects, np.arange(300), 0, cells)
    assert rate.value == pytest.approx(mean_of_cells(np.ones(300)))
    assert rate.interval == pytest.approx(np.percentile(resampled, [2.5, 97.5]))


@pytest.mark.parametrize("shift", [-50, 0, 20, 50])
def test_repeated_distances_give_the_figures_of_their_counts(shift):
    random = np.random.default_rng(0)
    genuine = np.float32(random.integers(50, 90, 60))
    impostors = np.sort(np.float32(random.integers(50, 90, 2000) + shift))
    counted = np.unique(impostors, return_counts=True)
    assert verification(genuine, impostors, None) == verification(genuine, *counted)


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


@pytest.mark.parametrize("count", [7, 8, 130])
@pytest.mark.parametrize("figure", ["cmc", "roc", "det"])
def test_no_two_curves_look_alike_in_grey(figure, count):
    run = gaitcli.evaluate(gaitcli.from_arrays(**grid(9, 1, noise=1)), **SPLIT).summary
    lines = draw(figure, [run | {"name": str(n)} for n in range(count)]).axes[0].lines
    looks = {
        (str(line._unscaled_dash_pattern), line.get_marker(), line.get_mfc() == "white")
        for line in lines
    }
    assert len(looks) == count
