"""Names, sweeps, paired tests and the tables of a paper."""

import csv
import re
import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters

import gaitcli
from gaitcli.evaluation.statistics import holm
from gaitcli.reports.sheet import Best

SPLIT = {"gallery": "take=0-1", "probe": {"p": "take=2-3", "q": "take=4"}, "jobs": 1}
VIEWS = [f"{angle:03}" for angle in range(0, 181, 18)]


@pytest.fixture
def data():
    rows, subjects = clusters(8, 5, spread=0.8)
    return gaitcli.from_arrays(templates=rows, subject=subjects, take=np.arange(len(rows)) % 5)


def like_casia_b(noise):
    """Features of six subjects at eleven views."""
    walks = [("nm", 1), ("nm", 5), ("bg", 1), ("cl", 1)]
    rows = [(s, *walk, view) for s, walk, view in product(range(6), walks, VIEWS)]
    labels = dict(zip(("subject", "condition", "take", "view"), map(np.array, zip(*rows))))
    scatter = np.random.default_rng(1).normal(size=(len(rows), 6))
    return labels | {"features": np.eye(6)[labels["subject"]] + noise * scatter}


@pytest.fixture(scope="module")
def two_sources():
    sources = [gaitcli.from_arrays(**like_casia_b(noise)) for noise in (0.5, 0.3)]
    names = "Theirs,Ours & co"
    return gaitcli.evaluate(*sources, names=names, protocol="casia-b", tables="all", jobs=1)


def names_of(results):
    return [run["name"] for run in results.summary["runs"]]


def test_a_paired_difference_is_this_run_minus_the_other(two_sources):
    theirs, ours = (run["probes"]["nm"]["rank1_cross_view"] for run in two_sources.summary["runs"])
    assert ours > theirs + 0.1
    table = two_sources.sheet.tables[-1]
    row = dict(zip(table.header, table.rows[1]))
    assert (row["this"], row["minus"], row["probes"]) == ("Ours & co", "Theirs", "nm cross view")
    assert row["difference"] == f"+{100 * (ours - theirs):.1f}"
    record = two_sources.summary["differences"][0]
    assert (record["second_name"], record["first_name"]) == ("Ours & co", "Theirs")
    assert record["rank1_cross_view"] == pytest.approx(ours - theirs)


def test_probes_are_paired_by_their_labels_in_whatever_order_they_come():
    arrays = like_casia_b(0.5)
    backwards = {key: values[::-1] for key, values in arrays.items()}
    backwards["features"] = 2 * backwards["features"]  # Other files, but the same ranks.
    sources = [gaitcli.from_arrays(**arrays), gaitcli.from_arrays(**backwards)]
    results = gaitcli.evaluate(*sources, names="a,b", protocol="casia-b", ranks_only=True, jobs=1)
    for difference in results.summary["differences"]:
        assert (difference["count"], difference["rank1_interval"]) == (6 * 11 * 11, [0, 0])


def test_runs_on_different_random_splits_are_not_paired(data):
    results = gaitcli.evaluate(data, method="none", per_subject=2, repeats=2, seed="1,2", jobs=1)
    assert not results.summary["differences"]
    assert "because they were scored on different random splits" in results.table()


def test_runs_along_different_axes_each_keep_their_headline():
    subject, take, view, camera = np.mgrid[:4, :2, :2, :2].reshape(4, -1)
    features = np.random.default_rng(0).normal(np.eye(4)[subject], 0.5)
    data = gaitcli.from_arrays(features=features, subject=subject, take=take, view=view, cam=camera)
    split = {"gallery": "take=0", "probe": "p:take=1", "jobs": 1}
    runs = [gaitcli.evaluate(data, axis=axis, **split) for axis in ("view", "cam")]
    table = gaitcli.evaluate(*runs).sheet.tables[0]
    for row, alone, axis in zip(table.rows, runs, ("view", "cam")):
        rate = alone.summary["probes"]["p"][f"rank1_cross_{axis}"]
        assert row[table.header.index(f"p cross {axis}")] == f"{100 * rate:.1f}"


def test_the_p_value_of_a_view_table_weighs_its_cells_alike():
    kept = np.random.default_rng(0).random(264) < 0.8
    sources = [
        gaitcli.from_arrays(**{key: values[kept] for key, values in like_casia_b(noise).items()})
        for noise in (0.5, 0.47)
    ]
    results = gaitcli.evaluate(*sources, names=["a", "b"], protocol="casia-b", jobs=1)
    first, second = (
        run.trials[run.in_set("bg") & (run.trials["rank"] > 0)] for run in results.runs
    )
    labels = {
        key: column[first["sequence"]] for key, column in results.runs[0].catalog.labels.items()
    }
    views = np.array(list(map(VIEWS.index, labels["view"])))
    gains = (second["rank"] == 1) * 1 - (first["rank"] == 1)
    cells = [(views == p) & (first["gallery"] == g) for p, g in np.ndindex(11, 11) if p != g]

    def difference(signs):
        flipped = gains * np.array(signs)[labels["subject"].astype(int)]
        return abs(np.mean([flipped[cell].mean() for cell in cells if cell.any()]))

    every = np.array([difference(signs) for signs in product((1, -1), repeat=6)])
    differences = results.summary["differences"]
    assert differences[1]["rank1_cross_view_p"] == (every >= every[0] - 1e-12).mean()
    keys = [(pair, f"rank1_{which}_view_p") for pair in differences for which in ("same", "cross")]
    assert [pair[f"{key}_holm"] for pair, key in keys] == holm([pair[key] for pair, key in keys])


def test_each_named_source_is_a_run_and_keeps_its_name(two_sources):
    np.savez("a.npz", **like_casia_b(0.5))
    np.savez("b.npz", **like_casia_b(0.3))
    alone = gaitcli.evaluate("b.npz", protocol="casia-b", jobs=1)
    assert two_sources.summary["runs"][1]["probes"] == alone.summary["probes"]
    two_sources.save("both.h5")
    assert gaitcli.evaluate("both.h5").summary == two_sources.summary
    rows = list(csv.DictReader(two_sources.table("csv").splitlines()))
    assert {row["name"] for row in rows} == {"Theirs", "Ours & co", ""}
    assert (
        rows[-1]["difference"] == "Ours & co minus Theirs" and rows[-1]["rank1_cross_view_p_holm"]
    )
    alone.save("b.h5")
    mixed = gaitcli.evaluate("a.npz", "b.h5", names="x,y", protocol="casia-b", jobs=1)
    assert names_of(mixed) == ["x", "y"] and len(mixed.summary["differences"]) == 3
    assert not mixed.summary["tuned_on_probes"]


def test_csv_has_a_row_for_each_cell_of_a_view_table(two_sources):
    table = two_sources.summary["runs"][0]["probes"]["nm"]["table"]
    rows = list(csv.DictReader(two_sources.table("csv").splitlines()))[3 : 3 + 11 * 11]
    for row, (down, across) in zip(rows, np.ndindex(11, 11), strict=True):
        assert (row["probe_view"], row["gallery_view"]) == (VIEWS[down], VIEWS[across])
        for key in ("rank1", "hits", "count"):
            assert float(row[key]) == table[key][down][across]


def test_the_standard_table_leaves_the_identical_view_out(two_sources):
    table = two_sources.sheet.tables[1]
    assert table.header == ["probes", "run", *VIEWS, "mean"]
    assert [row[0] for row in table.rows] == ["nm", "nm", "bg", "bg", "cl", "cl"]
    cells = np.array(two_sources.summary["runs"][1]["probes"]["cl"]["table"]["rank1"])
    means = 100 * (cells.sum(1) - cells.diagonal()) / 10
    assert list(map(float, table.rows[5][2:])) == pytest.approx([*means, means.mean()], abs=0.051)


def test_the_best_is_marked_in_every_format(two_sources):
    table = two_sources.sheet.tables[2]
    for heading in ("mAP", "EER"):
        worse, better = (row[table.header.index(heading)] for row in table.rows[:2])
        assert isinstance(better, Best) and not isinstance(worse, Best)
    assert float(better) < float(worse)
    for style, form in {"text": "*{}", "markdown": "**{}**", "latex": "\\textbf{{{}}}"}.items():
        assert form.format(better) in two_sources.table(style)
    page = two_sources._repr_html_()
    assert f"<b>{better}</b>" in page and "Ours &amp; co" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_fits_the_page(two_sources, data):
    sweep = gaitcli.evaluate(
        data, method="pca", components="1-10", metric="cosine,euclidean", ranks="1-10", **SPLIT
    )
    body = two_sources.table("latex") + sweep.table("latex", "all")
    preamble = r"\documentclass{article}\usepackage{graphicx}"
    Path("p.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "p.tex"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert not re.search(r"Overfull \\hbox .* at lines (\d+)--(?!\1\b)|too large", done.stdout)


def test_a_sweep_of_anything_gives_what_single_runs_give(data):
    lists = {"seed": [1, 2], "shrinkage": [0.1, 5], "components": [2, 3]}
    lists |= {"metric": ["cosine", "euclidean"]}
    options = {"method": "lda", "per_subject": 2, "repeats": 2, "jobs": 1}
    sweep = gaitcli.evaluate(data, **lists | {"seed": "1-2", "shrinkage": "0.1,5"}, **options)
    for run, values in zip(sweep.summary["runs"], product(*lists.values()), strict=True):
        alone = gaitcli.evaluate(data, **dict(zip(lists, values)), **options).summary["probes"]
        assert run["probes"]["all"]["cmc"] == alone["all"]["cmc"]
    assert names_of(sweep)[1] == "lda 2 shrinkage=0.1 seed=1 metric=euclidean"
    assert sweep.summary["tuned_on_probes"] and "not an honest estimate" in sweep.table("latex")


def test_a_parameter_multiplies_only_the_methods_that_have_it(data):
    sweep = gaitcli.evaluate(data, method="none,lda", shrinkage=[1, 2], **SPLIT)
    assert names_of(sweep) == ["none", "lda shrinkage=1.0", "lda shrinkage=2.0"]
    methods = gaitcli.evaluate(data, method="none,lda", **SPLIT)
    assert "honest" not in methods.table("latex") and len(methods.summary["differences"]) == 2


def test_kinds_are_swept_and_paired(small):
    sweep = gaitcli.evaluate(small, method="none", kind="gei,aei", size="32x22", jobs=1)
    assert names_of(sweep) == ["none kind=gei", "none kind=aei"]
    assert [pair["count"] for pair in sweep.summary["differences"]] == [3, 3, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"components": "1-999999999"}, "at most 1,000 values"),
        ({"components": "1-900", "seed": "1-900"}, "810,000 runs"),
        ({"components": "9-3"}, "rising range"),
        ({"shrinkage": "1,-1"}, "`shrinkage` is '-1'"),
        ({"names": "a,a"}, "names that differ"),
        ({"names": "a,b"}, "2 names for 1 run"),
        ({"seed": "1,2", "scores": "scores"}, "does not apply to a sweep"),
        ({"seed": "1,2", "matches": "m.csv", "top": 2}, "leave `top` out"),
    ],
)
def test_a_wrong_sweep_is_refused_before_the_data_is_read(options, cause):
    Path("empty").mkdir()
    with pytest.raises(ValueError, match=cause):
        gaitcli.evaluate("empty", method="lda", jobs=1, **options)


def test_only_evaluate_takes_lists(data):
    with pytest.raises(ValueError, match="make a sweep"):
        gaitcli.fit(data, method="lda", shrinkage="1,2")
