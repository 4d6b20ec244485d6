"""The figures show the results, in a file or in axes that the caller gives."""

from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from helpers import clusters, info, printed, refused, templates_file
from matplotlib.figure import Figure
from PIL import Image

import gaitcli
from gaitcli.core.errors import GaitError
from gaitcli.evaluation.summary import summarise
from gaitcli.reports.figures import as_bytes, available, draw, figures_for

SPLIT = {"gallery": "take=0-1", "probe": {"p": "take=2-3", "q": "take=4"}, "jobs": 1}


@pytest.fixture(scope="module")
def data():
    rows, subjects = clusters(8, 5, spread=0.8)
    return gaitcli.from_arrays(templates=rows, subject=subjects, take=np.arange(len(rows)) % 5)


@pytest.fixture(scope="module")
def sweep():
    """Three runs with a view table."""
    subject, take, view = np.mgrid[:9, :2, :3].reshape(3, -1)
    features = np.random.default_rng(0).normal(np.eye(9)[subject], 0.3)
    data = gaitcli.from_arrays(features=features, subject=subject, take=take, view=view)
    split = {"gallery": "take=0", "probe": "p:take=1", "axis": "view", "jobs": 1}
    split |= {"train": "subject=0-2", "test": "subject=3-8"}
    return gaitcli.evaluate(data, method="pca,none", components="2,4", **split)


def test_every_figure_of_results_is_drawn(sweep):
    names = available(sweep.runs)
    assert names == figures_for("results")
    assert all(draw(name, sweep.runs).axes[0].has_data() for name in names)


@pytest.mark.parametrize(("ending", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_a_figure_has_the_same_bytes_each_time(sweep, ending, start):
    first, second = (as_bytes(draw("cmc", sweep.runs), ending) for _ in range(2))
    assert first == second and first.startswith(start)


def test_a_figure_that_does_not_suit_is_refused(sweep):
    sweep.save("r.h5")
    assert ".png" in refused("plot r.h5 -o a.jpg", status=2)
    assert "--figure axes" in refused("plot r.h5 --figure axes -o a.png", status=2)
    with pytest.raises(GaitError, match="no components figure, only cmc"):
        draw("components", sweep.runs[:1])


def test_the_curves_are_the_rates_of_their_runs(sweep):
    probes = [run["probes"]["p"] for run in sweep.summary["runs"]]
    for line, rates in zip(draw("cmc", sweep.runs).axes[0].lines, probes, strict=True):
        assert line.get_ydata() == pytest.approx(100 * np.array(rates["cmc"]))
    same_view, cross_view = draw("components", sweep.runs).axes
    assert (same_view.get_title(), cross_view.get_title()) == ("p same view", "p cross view")
    pca, level = cross_view.lines
    drawn = [*pca.get_ydata(), level.get_ydata()[0]]
    assert drawn == pytest.approx([100 * rates["rank1_cross_view"] for rates in probes])


def test_a_heat_map_has_the_probes_down_and_the_galleries_across(sweep):
    rates = 100 * np.array(sweep.summary["runs"][0]["probes"]["p"]["table"]["rank1"])
    axes = draw("views", sweep.runs[:1]).axes[0]
    assert (rates != rates.T).any() and (axes.images[0].get_array() == rates).all()
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("Probe view", "Gallery view")
    for text in axes.texts:
        column, row = text.get_position()
        assert text.get_text() == f"{rates[row, column]:.0f}"


@pytest.mark.parametrize("name", ["cmc", "roc"])
def test_rate_axes_end_at_100_and_legends_hold_the_names(sweep, name):
    figure = draw(name, sweep.runs)
    assert {axes.get_ylim()[1] for axes in figure.axes} == {100}
    assert [text.get_text() for text in figure.legends[0].texts] == ["pca 2", "pca 4", "the arrays"]


@pytest.mark.parametrize(
    ("name", "count"), [("cmc", 130), ("roc", 7), ("roc", 130), ("det", 7), ("det", 8)]
)
def test_no_two_curves_look_alike_in_grey(sweep, name, count):
    [summary] = summarise(sweep.runs[:1], [1], intervals=False).runs
    lines = draw(name, [replace(summary, name=str(n)) for n in range(count)]).axes[0].lines
    looks = {
        (str(line._unscaled_dash_pattern), line.get_marker(), line.get_mfc() == "white")
        for line in lines
    }
    assert len(looks) == count


def test_one_panel_goes_into_the_callers_axes_and_leaves_the_settings_alone(sweep):
    figure = Figure((5, 4))
    axes = figure.add_subplot()
    with matplotlib.rc_context({"font.size": 17}):
        settings = matplotlib.rcParams.copy()
        assert draw("cmc", sweep.runs, ax=axes) is figure
        assert dict.__eq__(matplotlib.rcParams, settings)
    assert figure.axes == [axes] and tuple(figure.get_size_inches()) == (5, 4)
    assert len(axes.lines) == len(axes.get_legend().texts) == 3


@pytest.mark.parametrize("in_grid", [True, False])
def test_several_panels_take_the_place_of_the_callers_axes(sweep, in_grid):
    figure = Figure()
    axes = figure.add_subplot(2, 2, 2) if in_grid else figure.add_axes((0.5, 0.5, 0.5, 0.5))
    assert draw("components", sweep.runs, ax=axes) is figure
    [subfigure] = figure.subfigs
    assert len(subfigure.axes) == 2 and axes not in figure.axes
    assert subfigure.bbox_relative.extents == pytest.approx([0.5, 0.5, 1, 1], abs=0.01)


def test_the_figure_of_distances_marks_the_thresholds_of_the_tables(data):
    options = SPLIT | {"gallery": "take=0-1 subject=0-3", "probe": "p:take=2-4"}
    results = gaitcli.evaluate(data, method="none", **options)
    probes = results.summary["probes"]["p"]
    for kind in ("genuine", "impostor"):
        assert sum(probes[f"{kind}_histogram"]["counts"]) == probes[kind]
    marked = [line.get_xdata()[0] for line in draw("distances", results.runs).axes[0].lines]
    open_set = [probes["open_set"][f"threshold_at_fpir_{rate}"] for rate in (0.1, 0)]
    assert marked == [probes["eer_threshold"], *open_set]


def test_the_command_writes_the_figure_that_it_is_asked_for(sweep):
    sweep.save("r.h5")
    printed("plot r.h5 --figure roc -o roc.png")
    assert Path("roc.png").read_bytes() == as_bytes(draw("roc", sweep.runs), "png")
    assert np.asarray(Image.open("roc.png").convert("L")).std() > 5
    assert "pca 4" in printed("info r.h5")


def test_every_line_of_a_spectrum_is_explained(data):
    axes = draw("axes", gaitcli.fit(data, method="dlda", components=3)).axes[-1]
    assert len(axes.get_legend().texts) == len(axes.lines) == 2
    assert "smallest are the best" in axes.get_title()


@pytest.mark.parametrize("method", ["robust", "lda", "2dpca", "rsm --parts 3"])
def test_models_and_features_have_a_picture_and_a_summary(method):
    templates_file("t.h5", *clusters(3, 3, (32, 22), spread=0.1))
    printed(f"fit t.h5 --method {method} -o m.h5")
    printed("project t.h5 --model m.h5 -o f.h5")
    for source in ("m.h5", "f.h5"):
        panels = gaitcli.plot(source).axes
        assert len(panels) > 1 if source == "m.h5" else len(panels[0].lines) == 3
        assert all(np.ptp(image.get_array()) > 0 for axes in panels for image in axes.images)
        assert "3 subjects, 8 sequences" in info(source)["training"]
