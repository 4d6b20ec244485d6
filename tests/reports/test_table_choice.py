"""Which tables are printed, how one comes alone, and what they say of the experiments."""

import csv
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import page_text, printed, refused

import gaitcli
from gaitcli.evaluation.summary import summarise
from gaitcli.reports.sheet import Best
from gaitcli.reports.tables import TABLE_NAMES
from gaitcli.stages.results import Results

SPLIT = "--gallery take=0-2 --probe bag:take=3 --probe coat:take=4-5"
PLAIN = f"walks.npz --select view=0 {SPLIT}"


@pytest.fixture(autouse=True)
def walks(in_scratch_folder):
    """Templates of eight people, in six takes from three views."""
    random = np.random.default_rng(0)
    subject, take, view = np.mgrid[:8, :6, :3].reshape(3, -1)
    templates = random.random((8, 5, 4))[subject] + 0.5 * random.normal(size=(144, 5, 4))
    np.savez("walks.npz", templates=templates, subject=subject, take=take, view=view)


def scored(**options):
    split = {"gallery": "take=0-2", "probe": {"bag": "take=3", "coat": "take=4-5"}, "jobs": 1}
    return gaitcli.evaluate("walks.npz", **{"select": "view=0"} | split | options)


def together(runs, tables=None):
    return Results.of(summarise(runs, [1, 5], paired=True), runs, tables)


def titles(results):
    return [table.title.split(" (")[0] for table in results.sheet.tables]


def pairs(results):
    differences = results.summary["differences"]
    return [(d["second_name"], d["first_name"]) for d in differences if d["probes"] == "bag"]


def test_a_plain_run_is_short_and_defines_nothing():
    results = scored(method="lda")
    text = results.table()
    assert len(text.splitlines()) <= 15 and "the share of probes" not in text
    for name, probes in results.summary["probes"].items():
        assert re.search(rf"^{name} +{100 * probes['rank1']:.1f} ", text, re.MULTILINE)
    assert "the share of probes" in scored(method="lda", tables="all")._repr_html_()


def test_the_usual_tables_follow_the_experiment():
    assert titles(scored(method="pca")) == ["Identification"]
    by_view = scored(method="none", select=None, axis="view")
    assert [table.label for table in by_view.sheet.tables] == ["tab:rates", "tab:views"]
    assert titles(scored(method="pca,lda")) == ["Rank 1", "Paired differences in rank 1"]
    assert "rank 3" in scored(method="pca,lda", ranks="1,3").table()
    assert "rank 3, cross view" in gaitcli.evaluate(by_view, ranks="1,3").table()


def test_the_line_more_names_exactly_the_other_tables():
    results = scored(method="none", select=None, axis="view")
    others = dict(results.sheet.facts)["more"].removeprefix("--tables ")
    shown = gaitcli.evaluate(results, tables=others).sheet.tables + results.sheet.tables
    every = gaitcli.evaluate(results, tables="all").sheet.tables
    assert sorted(map(repr, shown)) == sorted(map(repr, every))
    assert len({table.label for table in every}) == len(every) == 7


@pytest.mark.parametrize("style", ["text", "markdown", "latex"])
@pytest.mark.parametrize("tables", [None, "rank1"])
def test_no_choice_of_tables_loses_a_warning(tables, style):
    options = {"gallery": "take=0-2 subject=0-5", "unmated": "miss", "components": "1,2"}
    text = scored(method="lda", tables=tables, **options).table(style)
    assert "bag: 2 probes with no gallery mate counted as misses" in text
    assert "matched by the Euclidean distance" in text and "not an honest estimate" in text
    assert "6 sequences in no training set" in text


def test_given_distances_keep_their_warnings_and_meet_their_fusion():
    subject, take = np.mgrid[:4, :2].reshape(2, -1)
    features = np.random.default_rng(0).normal(np.eye(4)[subject], 0.5)
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    given = gaitcli.from_arrays(distances=distances, subject=subject, take=take)
    split = {"gallery": "take=0 subject=0-2", "probe": "bag:take=1", "jobs": 1}
    text = gaitcli.evaluate(given, **split).table()
    assert "1 probe with no gallery mate" in text and "computed elsewhere" in text
    assert "empty row" not in text and "dimension" not in text and "--metric" not in text
    fusion = gaitcli.evaluate(*[given] * 5, names=list("abcde"), fuse=True, **split)
    assert [first for second, first in pairs(fusion) if second == "fused"] == list("abcde")


def test_a_table_that_cannot_be_given_is_an_error():
    command = f"evaluate {PLAIN} --method none --tables"
    error = refused(command, "rank1,views", status=2)
    assert "asks for views" in error and "they have rates, rank1, verification" in error
    assert ", ".join(TABLE_NAMES) in refused(command, "view", status=2)
    assert "all alone" in refused(command, "all,rank1", status=2)
    assert "--tables" in refused(command, "rank1 --format csv", status=2)


def test_the_docs_list_every_table():
    assert all(f"`{name}`" in page_text("evaluation.md") for name in TABLE_NAMES)


def test_the_mean_weighs_probe_sets_alike():
    results = scored(method="none,pca", components=2, tables="rank1")
    (table,) = results.sheet.tables
    assert table.header[2:] == ["bag", "coat", "mean"]
    for row, run in zip(table.rows, results.summary["runs"], strict=True):
        bag, coat = run["probes"]["bag"]["hits"] / 8, run["probes"]["coat"]["hits"] / 16
        assert bag != coat and row[-1] == f"{50 * (bag + coat):.1f}"


def test_a_run_that_lacks_a_probe_set_has_no_mean():
    fewer = scored(method="pca", probe="bag:take=3")
    table = gaitcli.evaluate(scored(method="none"), fewer).sheet.tables[0]
    assert table.rows[0][-1] != "-" and table.rows[1][-2:] == ["-", "-"]


def test_the_mean_of_a_view_table_leaves_the_identical_view_out():
    results = scored(method="none", select=None, axis="view", tables="view-pairs")
    cells = np.array(results.summary["probes"]["coat"]["table"]["rank1"])
    means = [float(row[-1]) for row in results.sheet.tables[1].rows]
    assert means == pytest.approx(50 * (cells.sum(1) - cells.diagonal()), abs=0.051)


def test_a_named_table_comes_alone():
    command = f"evaluate {PLAIN} --method none,lda --names 'a-->b,50%' --tables rank1 --format"
    latex = [line for line in printed(command, "latex").splitlines() if line[:1] not in "%"]
    assert latex[1] == r"\begin{table}[htbp]" and latex[-2:] == [r"\end{tabular}}", r"\end{table}"]
    assert latex[2].startswith(r"\caption{Rank 1") and latex[3] == r"\label{tab:rank1}"
    assert latex.count(r"\end{table}") == 1 and "probes are" not in " ".join(latex).lower()
    markdown = re.sub("<!--.*?-->", "", printed(command, "markdown")).strip().splitlines()
    assert markdown[0].startswith("**Rank 1") and [line[:1] for line in markdown[2:]] == ["|"] * 4


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_a_paper_can_refer_to_its_tables():
    results = scored(method="none", select=None, axis="view", tables="rank1,view-pairs")
    degraded = together([results.runs[0].noting(degrade={"frames": 5})], ["rank1"])
    body = results.table("latex") + degraded.table("latex")
    Path("p.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "p.tex"], capture_output=True, check=True)
    labels = re.findall(r"newlabel\{tab:(.*?)\}\{\{(\d)\}", Path("p.aux").read_text())
    names = ["rank1", "view-pairs-1", "view-pairs-2", "rank1-frames"]
    assert labels == list(zip(names, "1234"))


def test_degraded_runs_are_compared_at_the_same_degradation():
    runs = scored(method="none,lda").runs + scored(method="none,pca", components=1).runs
    runs = [r.noting(degrade={"frames": n, "hide": "0-0.5"}) for r, n in zip(runs, (9, 9, 3, 3))]
    results = together(runs)
    assert pairs(results) == [("lda", "none frames=9"), ("pca 1", "none frames=3")]
    assert not results.summary["tuned_on_probes"]
    assert results.sheet.title.endswith("probes degraded by hide=0-0.5")
    means = [row[-1] for row in results.sheet.tables[0].rows]
    for group in (means[:2], means[2:]):
        assert [cell for cell in group if isinstance(cell, Best)] == [max(group, key=float)]
    rows = list(csv.DictReader(results.table("csv").splitlines()))
    assert [row["degrade_frames"] for row in rows[:8]] == list("99993333")
    # With one method, the degradations are what is compared.
    assert pairs(together(runs[::2])) == [("none frames=3", "none frames=9")]


def test_a_fusion_is_compared_with_each_part_however_many_there_are():
    results = scored(method="pca", components="1-6", fuse=True)
    assert pairs(results) == [("fused", f"pca {count}") for count in range(1, 7)]
    facts = results.sheet.facts
    assert dict(facts)["fused"].endswith("pca 1, pca 2, pca 3, pca 4, pca 5, pca 6")
    assert not any("fused" in text for _, text in facts)
    rows = csv.DictReader(results.table("csv").splitlines())
    assert {row["fused"] for row in rows if row["name"] == "fused"} == {
        "pca 1; pca 2; pca 3; pca 4; pca 5; pca 6"
    }
    renamed = gaitcli.evaluate(scored(method="none"), results, names=list("abcdefgh"))
    assert [first for second, first in pairs(renamed) if second == "h"] == list("abcdefg")


def test_each_fusion_of_a_sweep_of_seeds_meets_the_parts_with_its_seed():
    results = scored(method="pca,lda", seed="1-3", fuse=True)
    expected = {(f"fused seed={n}", f"{m} seed={n}") for n in (1, 2, 3) for m in ("pca", "lda")}
    assert set(pairs(results)) == expected


def test_the_choice_of_tuning_is_shown_with_its_candidates():
    results = scored(method="pca", components="1,8", tune=True, tables="tuning")
    candidates = results.summary["tuned"]["candidates"]
    poor, good = (f"{100 * candidate['rank1']:.1f}" for candidate in candidates)
    assert results.sheet.tables[0].rows == [
        ["pca tuned", "1", poor, "0 of 1"],
        ["pca tuned", "8", good, "1 of 1"],
    ]
    assert dict(results.sheet.facts)["tuned"].startswith("components=8: the best of 2 in 3-fold")
    assert next(csv.DictReader(results.table("csv").splitlines()))["tuned_components"] == "8"
    assert "equally good" not in results.table()

    (run,) = results.runs
    candidates = [each | {"chosen_in": count} for each, count in zip(candidates, (3, 7))]
    tuned = run.info.tuned | {"fits": 10, "ties": 2, "candidates": candidates}
    text = together([replace(run, info=replace(run.info, tuned=tuned))]).table()
    assert "walks, in 7 of 10 fits" in text and "equally good in 2 of 10 fits" in text
