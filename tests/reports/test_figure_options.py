"""The options of `plot`, the x axis of a sweep, and the misses on a comparison's page."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, refused, run
from matplotlib.figure import Figure
from PIL import Image

import gaitcli
from gaitcli.core.errors import UsageError
from gaitcli.evaluation.summary import summarise
from gaitcli.reports import page
from gaitcli.reports.figures import draw

SPLIT = {"gallery": "take=0-1", "probe": {"p": "take=2-3", "q": "take=4"}, "jobs": 1}


@pytest.fixture(scope="module")
def data():
    rows, subjects = clusters(8, 5, spread=0.8)
    return gaitcli.from_arrays(templates=rows, subject=subjects, take=np.arange(len(rows)) % 5)


@pytest.fixture(scope="module")
def results(data):
    """Four runs with different rates."""
    return gaitcli.evaluate(data, method="pca", components="1,2,3,6", **SPLIT)


def rates_of(results, key="rank1"):
    return [100 * np.array(each["probes"]["p"][key]) for each in results.summary["runs"]]


def noted(results, changes):
    """The results, as if each run had been made with its entry of `changes` instead."""
    runs = [old.noting(components=None, **new) for old, new in zip(results.runs, changes)]
    return replace(results, runs=runs)


def test_a_cmc_curve_shows_the_chosen_ranks_of_the_chosen_probes(results):
    axes = Figure().add_subplot()
    gaitcli.plot(results, ranks="2-5", probe_set="p", title="Mine", ax=axes)
    for line, rates in zip(axes.lines, rates_of(results, "cmc"), strict=True):
        assert line.get_xdata().tolist() == [2, 3, 4, 5]
        assert line.get_ydata() == pytest.approx(rates[1:5])
    assert axes.get_title() == "Mine"


def test_a_saved_figure_has_the_size_asked_for_and_may_have_no_title(results):
    figure = gaitcli.plot(results, probe_set="q", inches="3.5x2.5", title="", output="a.png")
    assert Image.open("a.png").size == (1050, 750)
    assert not figure.get_suptitle() and not figure.axes[0].get_title()
    assert not figure.legends[0].get_window_extent().overlaps(figure.axes[0].get_window_extent())


def test_texts_keep_their_order_and_a_run_without_the_setting_is_level(results):
    changes = [{"degrade": {"hide": rows}} for rows in ("0.5-1", "0-0.5", "0.2-0.4")] + [{}]
    [axes] = gaitcli.plot(noted(results, changes), probe_set="p").axes
    (curve, level), rates = axes.lines, rates_of(results)
    assert len(set(map(float, rates))) > 2
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0.5-1", "0-0.5", "0.2-0.4"]
    assert curve.get_xydata() == pytest.approx(np.c_[range(3), rates[:3]])
    assert level.get_ydata() == pytest.approx([rates[3]] * 2)


@pytest.mark.parametrize(
    ("values", "scale"),
    [([10, 0.01, 1, 0.1], "log"), ([0, 0.001, 0.1, 10], "symlog"), ([1, 100, 200, 300], "linear")],
)
def test_numbers_are_sorted_and_decades_get_a_logarithmic_axis(results, values, scale):
    swept = noted(results, [{"method_settings": {"param": {"C": value}}} for value in values])
    [axes] = gaitcli.plot(swept, probe_set="p", x_axis="C").axes
    expected = np.array(sorted(zip(values, rates_of(results))))
    assert axes.lines[0].get_xydata() == pytest.approx(expected)
    assert (axes.get_xscale(), axes.get_xlabel()) == (scale, "C")
    assert axes.get_xlim()[0] < min(values) and max(values) < axes.get_xlim()[1]


def test_of_two_swept_settings_one_is_the_axis_and_the_other_names_the_curves(results, capsys):
    changes = [{"seed": seed, "degrade": {"frames": n}} for seed in (0, 1) for n in (5, 9)]
    swept, rates = noted(results, changes), rates_of(results)
    lines = gaitcli.plot(swept, x_axis="seed", probe_set="p").axes[0].lines
    assert [line.get_label() for line in lines] == ["pca frames=5", "pca frames=9"]
    assert lines[1].get_xydata() == pytest.approx(np.c_[[0, 1], rates[1::2]])
    with pytest.raises(UsageError, match=r"sweep seed, frames; choose one with .x_axis"):
        gaitcli.plot(swept, figure="sweep")
    assert gaitcli.plot(swept, probe_set="p").axes[0].get_xlabel() == "Rank"
    assert "sweep seed and frames" in capsys.readouterr().err


def test_options_that_do_not_apply_are_refused(results, data):
    results.save("r.h5")
    gaitcli.fit(data, method="pca", components=3, output="m.h5")
    for typed, words in {
        "r.h5 --figure roc --ranks 1-5": "--ranks does not apply to the figure roc",
        "r.h5 --count 3": "--count does not apply",
        "r.h5 --ranks 8-9": "end at rank 8",
        "r.h5 --probe-set x": "have only p, q",
        "r.h5 --x-axis seed": "these runs sweep components",
        "r.h5 --inches 1x1": "too little room",
        "m.h5 --probe-set p": "--probe-set does not apply to model",
        "m.h5 --count 4": "only 3",
    }.items():
        assert words in refused("plot", typed, "-o a.png", status=2)
    assert not Path("a.png").exists()


def test_the_distances_of_many_runs_fit_a_page(results):
    runs = summarise(results.runs, [1], intervals=False).runs
    figure = draw("distances", 3 * runs)
    assert len(figure.axes) == 24 and (figure.get_size_inches() <= (7, 9)).all()


def test_eigenfaces_follow_the_mean_face():
    rows, subjects = clusters(4, 4)
    model = gaitcli.fit(gaitcli.from_arrays(templates=rows, subject=subjects), method="pca")
    mean, *faces = (image.get_array() for image in gaitcli.plot(model, count=9).axes[0].images)
    assert np.allclose(mean, rows.mean(0), atol=1e-6)
    directions = np.linalg.svd((rows - rows.mean(0)).reshape(len(rows), -1))[2][:9]
    assert np.allclose(abs(np.reshape(faces, (9, -1)) @ directions.T), np.eye(9), atol=1e-3)


def test_a_sheet_has_as_many_templates_as_asked_for(data):
    rows, _ = clusters(8, 5, spread=0.8)
    images = gaitcli.plot(data, count=3).axes[0].images
    assert np.allclose([image.get_array() for image in images], rows[[0, 19, 38]], atol=1e-6)


def test_the_page_of_a_comparison_has_the_misses_of_each_run(results, monkeypatch):
    monkeypatch.setattr(page, "available", lambda runs: [])  # Figures are slow, and tested above.
    results.save("r.h5")
    run("evaluate r.h5 --names '<a>,b,c,d' --report p.html")
    sections = Path("p.html").read_text("utf-8").split("<details")[1:]
    for section, name, each in zip(sections, ["&lt;a&gt;", *"bcd"], results.runs, strict=True):
        missed = sorted((rank for rank in each.trials["rank"] if rank > 1), reverse=True)
        assert f"<summary>{name}</summary>" in section
        assert list(map(int, re.findall(r"at rank (\d+)", section))) == missed[:12]
