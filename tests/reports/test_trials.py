"""`Results.trials`, other tables of finished results, and `--matches` from finished runs."""

import csv
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, as_data, clusters

import gaitcli
from gaitcli import GaitError
from gaitcli.evaluation.summary import summarise
from gaitcli.reports.score_files import write_matches

PLAIN = {"method": "none", "classifier": "nearest", "metric": "euclidean", "jobs": 1}
SPLIT = {"gallery": "take=1", "probe": {"p": "take=2-3", "last": "take=3"}}


def on_a_line(**options):
    """a, b and =c are enrolled at 0, 10 and 20. d is a stranger, and b/3 has no template."""
    subjects = ["a", "b", "=c", "a", "b", "d", "a", "b"]
    takes, counts = [1, 1, 1, 2, 2, 2, 3, 3], [1] * 7 + [0]
    points = np.array([0, 10, 20, 1, 17, 12, 19]).reshape(-1, 1, 1)
    return gaitcli.evaluate(
        as_data(points, subjects, counts, take=takes), **PLAIN, **SPLIT, **options
    )


def two_views():
    rows, subjects = clusters(5, 8, spread=1.2)
    numbers = np.arange(len(rows))
    return as_data(rows, subjects, view=numbers % 2 * 90, take=numbers % 8 // 2 + 1)


def rows_of(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def test_trials_have_names_and_words():
    trials, nan = on_a_line().trials(), np.nan
    expected = {
        "run": ["none"] * 7,
        "probes": ["p"] * 5 + ["last"] * 2,
        "probe": ["a/2", "b/2", "d/1", "a/3", "b/3", "a/3", "b/3"],
        "probe_subject": list("abdabab"),
        "probe_take": list("2223333"),
        "counted": [True, True, False, True, False, True, False],
        "correct": [True] + [False] * 6,
        "outcome": ["hit", "miss", "no mate", "miss", "no template", "miss", "no template"],
        "rank": [1, 2, nan, 3, nan, 3, nan],
        "enrolled": [3, 3, 3, 3, 0, 3, 0],
        "best_subject": ["a", "=c", "b", "=c", "", "=c", ""],
        "best_sequence": ["a/1", "=c/1", "b/1", "=c/1", "", "=c/1", ""],
        "best_distance": [1, 3, 2, 1, nan, 1, nan],
        "mate_sequence": ["a/1", "b/1", "", "a/1", "", "a/1", ""],
        "mate_distance": [1, 7, nan, 19, nan, 19, nan],
        "average_precision": np.float32([1, 1 / 2, nan, 1 / 3, nan, 1 / 3, nan]),
        "inverse_negative_penalty": np.float32([1, 1 / 2, nan, 1 / 3, nan, 1 / 3, nan]),
    }
    assert list(trials) == list(expected)
    np.testing.assert_equal(trials, {name: np.array(v) for name, v in expected.items()})
    assert on_a_line(unmated="miss").trials()["counted"].all()


def assert_trials_give_the_rates(results):
    trials = results.trials()
    for run in results.summary.get("runs", [results.summary]):
        for name, rates in run["probes"].items():
            rows = (trials["run"] == run["name"]) & (trials["probes"] == name) & trials["counted"]
            assert (rows.sum(), trials["correct"][rows].sum()) == (rates["count"], rates["hits"])
            named_rightly = trials["best_subject"] == trials["probe_subject"]
            assert named_rightly[rows].sum() == rates["hits"]


def test_runs_under_different_protocols_share_their_columns():
    data = two_views()
    views = gaitcli.evaluate(data, axis="view", **PLAIN, **SPLIT)
    repeated = gaitcli.evaluate(data, per_subject=1, repeats=2, **PLAIN)
    both = gaitcli.evaluate(views, repeated, names="views,repeated", jobs=1)
    assert_trials_give_the_rates(both)
    trials = both.trials()
    assert set(zip(trials["run"], trials["gallery_view"], trials["repeat"])) == {
        *(("views", "0", 1), ("views", "90", 1), ("repeated", "", 1), ("repeated", "", 2))
    }
    across = (trials["probe_view"] == "0") & (trials["gallery_view"] == "90")
    hits = trials["correct"][across & (trials["probes"] == "p")].sum()
    assert hits == views.summary["probes"]["p"]["table"]["hits"][0][1]


@pytest.mark.parametrize("format", [1, 2])
def test_released_results_give_their_trials(format):
    with tarfile.open(ROOT / f"tests/released/format-{format}.tar.xz") as archive:
        files = [m for m in archive if m.name in ("repeated-results.h5", "sweep-results.h5")]
        archive.extractall(members=files, filter="data")
    assert len(files) == 2
    for file in files:
        assert_trials_give_the_rates(gaitcli.evaluate(file.name, jobs=1))


@pytest.mark.parametrize(
    "split", [SPLIT, SPLIT | {"axis": "view"}, {"per_subject": 1, "repeats": 2}, {}], ids=str
)
def test_finished_runs_list_the_best_match_and_the_mate_as_a_fresh_run_does(split):
    runs = gaitcli.evaluate(two_views(), matches="all.csv", top=5, **PLAIN, **split).runs
    header, *fresh = rows_of("all.csv")
    best = [row for row in fresh if row[-4] == "1"]
    missed_mates = [row for row in fresh if row[-4] != "1" and row[-1] == "1"]
    assert missed_mates
    for top, expected in ((1, best), (None, best + missed_mates)):
        write_matches(Path("kept.csv"), runs, top)
        assert rows_of("kept.csv")[0] == header
        assert sorted(rows_of("kept.csv")[1:]) == sorted(expected)


def test_the_matches_of_several_runs_name_the_run():
    runs = gaitcli.evaluate(on_a_line(), on_a_line(), names="=x,y", jobs=1).runs
    write_matches(Path("m.csv"), runs)
    lines = Path("m.csv").read_text().splitlines()
    assert lines[:5] == [
        "run,probes,probe,probe_subject,rank,subject,distance,correct",
        "'=x,p,a/2,a,1,a,1.0,1",
        "'=x,p,b/2,b,1,'=c,3.0,0",
        "'=x,p,b/2,b,2,b,7.0,1",
        "'=x,p,d/1,d,1,b,2.0,0",
    ]
    assert lines[9:] == [line.replace("'=x", "y") for line in lines[1:9]]
    with pytest.raises(GaitError, match="leave `top` out"):
        write_matches(Path("m.csv"), runs, 2)


def test_a_rank_among_sequences_is_not_passed_off_as_one_among_subjects():
    Path("p.toml").write_text('rank_by = "sequence"\ngallery = "take=1-2"\n[probes]\np = "take=3"')
    points = np.array([0, 1, 10, 11, 2]).reshape(-1, 1, 1)
    results = gaitcli.evaluate(as_data(points, "aabbb"), protocol="p.toml", **PLAIN)
    assert results.trials()["rank"].tolist() == [3]
    write_matches(Path("m.csv"), results.runs)
    assert [row[3:] for row in rows_of("m.csv")[1:]] == [
        ["1", "a", "1.0", "0"],
        ["", "b", "8.0", "1"],
    ]


def test_finished_results_show_any_table():
    runs = gaitcli.evaluate(two_views(), axis="view", **PLAIN, **SPLIT).runs
    rates = summarise(runs, [1, 5])
    results = gaitcli.Results.of(rates, runs, ["verification"])
    assert "EER" in results.table() and "EER" not in results.table(tables="rank1,views")
    asked_for_first = gaitcli.Results.of(rates, runs, ["rank1", "views"])
    assert results.table("latex", ["rank1", "views"]) == asked_for_first.table("latex")
    for format, tables in (("json", "rank1"), ("csv", "all"), ("text", "nothing")):
        with pytest.raises(GaitError, match="tables"):
            results.table(format, tables)


def test_matches_of_saved_results_and_of_a_sweep():
    data = two_views()
    gaitcli.evaluate(data, matches="fresh.csv", top=1, output="r.h5", **PLAIN, **SPLIT)
    gaitcli.evaluate("r.h5", matches="saved.csv", top=1, jobs=1)
    assert rows_of("saved.csv") == rows_of("fresh.csv")
    sweep = PLAIN | {"metric": "cosine,euclidean", "names": "a,b"}
    gaitcli.evaluate(data, matches="sweep.csv", top=1, **sweep, **SPLIT)
    assert [row[1:] for row in rows_of("sweep.csv") if row[0] == "b"] == rows_of("fresh.csv")[1:]
