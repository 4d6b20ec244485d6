"""Separate commands, saved files and sweeps give what one command gives."""

import shutil
from itertools import product
from pathlib import Path

import pytest
from helpers import SAMPLE, clusters, evaluate, read, refused, run, templates_file


@pytest.fixture(scope="module")
def two_views(tmp_path_factory):
    """Three subjects of the sample data, and a file of their templates."""
    folder = tmp_path_factory.mktemp("chain") / "few"
    for names in product(("001", "002", "003"), ("nm-01", "nm-02", "cl-01"), ("054", "090")):
        shutil.copytree(SAMPLE.joinpath(*names), folder.joinpath(*names))
    run("templates", folder, "--size 32x22 -o", folder.with_suffix(".h5"))
    return folder, folder.with_suffix(".h5")


@pytest.mark.parametrize("method", ["robust", "2dlda --gabor --components 8", "none"])
def test_the_chain_prints_what_the_single_command_prints(two_views, method):
    folder, templates = two_views
    run("fit", templates, f"--method {method} -o m.h5")
    run("project", templates, "--model m.h5 -o f.h5")
    single = run("evaluate", folder, f"--size 32x22 --method {method}").stdout
    assert single.startswith("few: 3 subjects, protocol casia-b\n")
    assert "meant for 124 subjects" in single
    assert run("evaluate f.h5 -o r.h5").stdout == single
    assert run("evaluate", folder, "--model m.h5").stdout == single
    assert run("evaluate r.h5").stdout == single


def test_a_sweep_gives_what_single_runs_give():
    templates_file("t.h5", *clusters(6, 5, spread=0.9))
    split = "t.h5 --gallery take=1-3 --probe p:take=4-5"
    sweep = f"{split} --method pca,2dpca,2dlda,dlda --components 2,6"
    runs = evaluate(sweep)["runs"]
    assert [result["feature_length"] for result in runs] == [2, 6, 18, 54, 14, 42, 2, None]
    for result in runs[:-1:2]:
        alone = evaluate(split, f"--method {result['method']} --components 2")["probes"]["p"]
        assert (result["probes"]["p"]["cmc"], result["probes"]["p"]["eer"]) == (
            alone["cmc"],
            alone["eer"],
        )
    assert ["dlda", "6", "-", "-"] in [
        line.split() for line in run("evaluate", sweep).stdout.splitlines()
    ]


def test_results_side_by_side_have_paired_intervals(sample_templates):
    rates = [
        evaluate(sample_templates, f"--select view=90 --method {m} -o {m}.h5")["probes"]["cl"]
        for m in ("none", "robust")
    ]
    shutil.copy("none.h5", "again.h5")
    result = {
        (d["second"], d["probes"]): d
        for d in evaluate("none.h5 robust.h5 again.h5")["differences"]
        if d["first"] == 0
    }
    gain = result[1, "cl"]
    assert gain["rank1_same_view"] == pytest.approx(
        rates[1]["rank1_same_view"] - rates[0]["rank1_same_view"]
    )
    assert 0 < gain["rank1_interval"][0] < gain["rank1"] < gain["rank1_interval"][1]
    assert result[2, "cl"]["rank1_interval"] == [0, 0]
    assert "Paired differences" in run("evaluate none.h5 robust.h5").stdout


def test_a_results_file_gives_other_ranks_than_it_was_written_with():
    templates_file("t.h5", *clusters(spread=2))
    direct = evaluate("t.h5 --method none --ranks 2,3")
    run("evaluate t.h5 --method none -o r.h5")
    assert evaluate("r.h5 --ranks 2,3") == direct
    assert "rank 3" in run("evaluate r.h5 --ranks 2,3").stdout


@pytest.mark.parametrize(
    "split",
    [
        "--per-subject 2 --repeats 2",
        "--gallery take=1-4 --probe p:take=5-6 --axis view --train 'take=1-4 view=90'",
    ],
)
def test_rows_kept_on_disk_and_galleries_in_turn_give_the_same_ranks(sample_templates, split):
    rows, takes, views = (read(sample_templates, name) for name in ("templates", "take", "view"))
    walks = {"take": takes * 2, "view": views * 2}
    subjects = [f"{s}{twin}" for twin in "ab" for s in read(sample_templates, "subject")]
    templates_file("t.h5", [*rows, *rows**2], subjects, **walks)
    held, stored = (
        next(iter(evaluate("t.h5", split, "--memory", memory)["probes"].values()))
        for memory in ("1G", "64M")
    )
    assert 0.1 < held["rank1"] < 0.97
    assert stored["cmc"] == pytest.approx(held["cmc"], abs=0.003)


def test_a_view_with_one_enrolled_subject_stays_empty_in_the_chain_too(sample_templates):
    lone = "--select sequence=001/*,*/090,*/126"
    run("templates", sample_templates, lone, "-o t.h5")
    run("fit t.h5 --method lda -o m.h5")
    result = evaluate("t.h5 --method lda")
    assert result == evaluate("t.h5 --model m.h5")
    assert result["galleries_of_one_subject"] == ["054"]
    assert result["probes"]["nm"]["table"]["count"] == [[0, 2, 2], [0, 20, 20], [0, 20, 20]]


@pytest.mark.parametrize(
    "twice", ["--select view=90 --select take=1", "--method m:C --param n=1 --param n=2"]
)
def test_what_is_given_twice_is_refused(sample_templates, twice):
    assert "given twice" in refused("evaluate", sample_templates, twice, status=2)


def test_runs_are_paired_only_on_the_same_random_splits():
    templates_file("t.h5", *clusters(8, 5, spread=0.9))
    runs = {"a": "--seed 0", "b": "--seed 0 --method pca", "c": "--seed 1"}
    for name, options in runs.items():
        run(f"evaluate t.h5 --method lda --per-subject 2 --repeats 3 {options} -o {name}.h5")
    run("evaluate t.h5 --method lda -o d.h5")
    result = evaluate("a.h5 b.h5 c.h5 d.h5")
    assert [(d["first"], d["second"]) for d in result["differences"]] == [(0, 1)]
    assert len(result["unpaired"]) == 5
    assert "different random splits" in run("evaluate a.h5 c.h5").stdout


def test_the_split_given_to_fit_holds(sample_templates):
    split = "--train subject=1-5 --test subject=6-10"
    run("fit", sample_templates, "--method lda --seed 3", split, "-o m.h5")
    expected = evaluate(sample_templates, "--method lda --seed 3", split)
    assert evaluate(sample_templates, "--model m.h5") == expected
    for options, subjects in {
        "--protocol casia-b": 5,
        "--gallery take=1 --probe p:take=2": 5,
        "--test view=90": 5,
        "--select subject=6-9": 4,
        "--test subject=9-10": 2,
    }.items():
        result = evaluate(sample_templates, "--model m.h5", options)
        assert result["gallery"]["subjects"] == subjects
    run("fit", sample_templates, "--method lda --train subject=1-3 --test subject=6-7 -o m.h5")
    run("project", sample_templates, "--select subject=4-10 --model m.h5 -o f.h5")
    assert evaluate("f.h5")["gallery"]["subjects"] == 2


def test_a_gallery_given_to_fit_is_the_gallery(small):
    run("fit", small, "--method lda --gallery 'condition=nm take=1-2' -o m.h5")
    run("project", small, "--model m.h5 -o f.h5")
    result = evaluate("f.h5 -o r.h5")
    assert (result["gallery"]["sequences"], result["probes"]["others"]["count"]) == (6, 6)
    assert evaluate("r.h5") == result
    assert evaluate("f.h5 --probe bag:condition=bg")["probes"]["bag"]["count"] == 3


def test_a_model_for_each_view_finds_views_that_are_spelled_differently(small):
    run("fit", small, "--method lda -o m.h5")
    shutil.copytree(small, "data")
    for folder in Path("data").glob("*/*/090"):
        folder.rename(folder.with_name("90"))
    assert evaluate("data --model m.h5")["probes"]["nm"]["count"] == 3
