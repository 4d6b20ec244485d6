"""The figures of results. Each public function draws the figure of its name in `FIGURES`."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np
from matplotlib.ticker import MaxNLocator

from gaitcli.core.arrays import Array
from gaitcli.evaluation.comparison import curve_names
from gaitcli.evaluation.rates import ProbeSetSummary, ViewTable
from gaitcli.evaluation.summary import RunSummary
from gaitcli.evaluation.verification import Verification
from gaitcli.reports.canvas import COLOURS, DASHES, Canvas, curve_style
from gaitcli.reports.notes import title

Curve = TypeVar("Curve")  # Whatever one curve is drawn from.
Style = dict[str, Any]  # Keywords for matplotlib.

_DET_TICKS = (0.01, 0.1, 1, 5, 20, 50, 80)  # Percent.
_RANKS_SHOWN = 100
_MOST_VIEWS_NAMED = 30  # A larger heat map has no room for a number in each cell.
_HISTOGRAMS: dict[str, Style] = {
    "Genuine: own subject": {"color": COLOURS[0], "fill": True, "alpha": 0.6},
    "Impostor: other subjects": {"color": COLOURS[1], "linewidth": 1.3},
    "Strangers: nearest subject": {"color": COLOURS[2], "hatch": "////", "linewidth": 0.8},
}
_OPEN_SET_THRESHOLDS = {  # By FPIR: the legend and the dashes.
    0.1: ("Threshold at 10 % FPIR", "-."),
    0.01: ("Threshold at 1 % FPIR", (0, (6, 1))),
    0: ("Threshold for no stranger", "-"),
}


def cmc(canvas: Canvas, runs: list[RunSummary]) -> None:
    """The identification rate at each rank."""
    _share_rate_axis(_draw_curves(canvas, _panels(runs, lambda probes: probes.cmc), _cmc_curve))
    _add_title(canvas, runs, pooled=True)


def _cmc_curve(axes: Any, rates: list[float], style: Style) -> Any:
    shown = 100 * np.array(rates[:_RANKS_SHOWN] or [0])
    ranks = np.arange(len(shown)) + 1
    axes.set(xlabel="Rank", ylabel="Identification rate (%)")
    # Rank 1 is the one that readers look for, and there is no rank 0.
    ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(1, max(2, len(shown)))
    axes.set_xticks([1, *(tick for tick in ticks if 1 < tick <= len(shown))])
    return axes.plot(ranks, shown, markevery=max(1, len(shown) // 10), **style)[0]


def roc(canvas: Canvas, runs: list[RunSummary]) -> None:
    """The true match rate against the false match rate."""
    panels = _panels(runs, lambda probes: probes.verification)
    _share_rate_axis(_draw_curves(canvas, panels, _roc_curve, smooth=True))
    _add_title(canvas, runs, pooled=True)


def _roc_curve(axes: Any, errors: Verification, style: Style) -> Any:
    axes.set(xscale="log", xlabel="False match rate (%)", ylabel="True match rate (%)")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter("")
    fmr, fnmr = np.array(errors.curve.fmr), np.array(errors.curve.fnmr)
    # The logarithmic axis has no zero, so the curve starts at the last point without a false match.
    start = max(0, int((fmr == 0).sum()) - 1)
    fmr, fnmr = fmr[start:].clip(1 / errors.impostor), fnmr[start:]
    return axes.plot(100 * fmr, 100 * (1 - fnmr), **style)[0]


def det(canvas: Canvas, runs: list[RunSummary]) -> None:
    """The two error rates of verification against each other, on normal deviate axes."""
    _draw_curves(canvas, _panels(runs, lambda probes: probes.verification), _det_curve, smooth=True)
    _add_title(canvas, runs, pooled=True)


def _det_curve(axes: Any, errors: Verification, style: Style) -> Any:
    ticks, labels = _deviates(np.array(_DET_TICKS) / 100), [f"{tick:g}" for tick in _DET_TICKS]
    axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
    axes.set(xlim=(ticks[0], ticks[-1]), ylim=(ticks[0], ticks[-1]))
    axes.set(xlabel="False match rate (%)", ylabel="False non-match rate (%)")
    axes.tick_params(labelsize=7)
    fmr, fnmr = np.array(errors.curve.fmr), np.array(errors.curve.fnmr)
    if np.minimum(fmr, fnmr).max() < _DET_TICKS[0] / 100:
        # The whole curve lies off the axes, and must not seem to be missing.
        words = f"{style['label']}: EER {100 * errors.eer:.2g} %, off the scale"
        corner = {"ha": "right", "va": "top", "transform": axes.transAxes, "in_layout": False}
        axes.text(
            0.97, 0.95 - 0.08 * len(axes.texts), words, color=style["color"], size=7, **corner
        )
    return axes.plot(_deviates(fmr), _deviates(fnmr), **style)[0]


def _deviates(rates: Array) -> list[float]:
    return [NormalDist().inv_cdf(rate) for rate in rates.clip(1e-7, 1 - 1e-7)]


def components(canvas: Canvas, runs: list[RunSummary]) -> None:
    """Rank 1 against the number of components, for each method of a sweep."""
    panels: dict[str, dict[str, list[tuple[Any, float]]]] = {}
    infos, digests = [run.info for run in runs], [run.input_digest for run in runs]
    for run, curve in zip(runs, curve_names(infos, digests, "components")):
        for name, probes in run.present.items():
            for scope in run.headline_scopes:
                rate = probes.rate(1, scope).value
                if rate is not None:
                    points = panels.setdefault(name + scope.words, {}).setdefault(curve, [])
                    points.append((run.info.components, 100 * rate))
    _share_rate_axis(_draw_curves(canvas, panels, _components_curve))
    _add_title(canvas, runs)


def _components_curve(axes: Any, points: list[tuple[Any, float]], style: Style) -> Any:
    axes.set(xlabel="Components", ylabel="Rank 1 (%)")
    counted = sorted(point for point in points if point[0])
    if not counted:  # A method without components is a level to compare with.
        return axes.axhline(points[0][1], **style)
    if isinstance(counted[-1][0], int):
        axes.xaxis.get_major_locator().set_params(integer=True)
    return axes.plot(*zip(*counted), **style)[0]


def views(canvas: Canvas, runs: list[RunSummary]) -> None:
    """Each view table as a heat map."""
    tables = [
        (name if len(runs) == 1 else f"{name}, {run.name}", run.info.protocol.axis, probes.table)
        for run in runs
        for name, probes in run.present.items()
        if probes.count and probes.table
    ]
    most_views = max(len(table.values) for *_, table in tables)
    side = max(2.1, 0.7 + 0.16 * min(most_views, _MOST_VIEWS_NAMED))
    panels = canvas.panels(len(tables), (side + 0.1, side))
    for axes, (heading, axis, table) in zip(panels, tables):
        image = _heat_map(axes, table)
        axes.set(title=heading, xlabel=f"Gallery {axis}", ylabel=f"Probe {axis}")
    panels[0].figure.colorbar(image, ax=panels, label="Rank 1 (%)", shrink=0.7)
    _add_title(canvas, runs)


def _heat_map(axes: Any, table: ViewTable) -> Any:
    rates, size = 100 * np.array(table.rank1, float), len(table.values)
    image = axes.imshow(rates, cmap="cividis", vmin=0, vmax=100, interpolation="none")
    if size <= _MOST_VIEWS_NAMED:
        style = {"ha": "center", "va": "center", "in_layout": False, "size": 5 if size > 6 else 8}
        for row, column in np.argwhere(~np.isnan(rates)):
            rate = rates[row, column]
            axes.text(column, row, f"{rate:.0f}", color="white" if rate < 55 else "black", **style)
    step = math.ceil(size / _MOST_VIEWS_NAMED)
    axes.set_xticks(range(0, size, step), table.values[::step], rotation=90, fontsize=7)
    axes.set_yticks(range(0, size, step), table.values[::step], fontsize=7)
    return image


def distances(canvas: Canvas, runs: list[RunSummary]) -> None:
    """Genuine against impostor distances and their thresholds, for each run and probe set."""
    shown = [
        (f"{name}, {run.name}", run.info.metric, probes)
        for run in runs
        for name, probes in run.present.items()
        if probes.verification and probes.verification.genuine_histogram
    ]
    handles: dict[str, Any] = {}
    for axes, (heading, metric, probes) in zip(canvas.panels(len(shown)), shown):
        handles |= _histograms(axes, probes)
        axes.set(title=heading, xlabel=f"Distance ({metric})", ylabel="Density")
    canvas.legend_below(handles)
    _add_title(canvas, runs, pooled=True)


def _histograms(axes: Any, probes: ProbeSetSummary) -> dict[str, Any]:
    """Returns the artists that it drew, by their words for the legend."""
    errors, handles = probes.verification, {}
    assert errors
    histograms = [errors.genuine_histogram, errors.impostor_histogram]
    thresholds: list[tuple[float | None, str, str, Any]] = [
        (errors.eer_threshold, "Threshold at the EER", "0.45", "--"),
        (errors.threshold_at_fmr[0.01], "Threshold at 1 % FMR", "0.45", ":"),
    ]
    if open_set := probes.open_set:
        histograms.append(open_set.stranger_histogram)
        for fpir, (words, dashes) in _OPEN_SET_THRESHOLDS.items():
            thresholds.append((open_set.threshold_at_fpir[fpir], words, "black", dashes))
    for (edges, counts), (words, style) in zip(filter(None, histograms), _HISTOGRAMS.items()):
        # Each has an area of 1, since impostors far outnumber the others.
        handles[words] = axes.stairs(
            np.divide(counts, sum(counts)) / np.diff(edges), edges, **style
        )
    for threshold, words, colour, dashes in thresholds:
        if threshold is not None:
            handles[words] = axes.axvline(threshold, color=colour, linestyle=dashes, linewidth=1)
    return handles


# What the figures share


def _panels(
    runs: list[RunSummary], curve_of: Callable[[ProbeSetSummary], Curve | None]
) -> dict[str, dict[str, Curve]]:
    """Curves by name, in panels by title: one run's probe sets, or each probe set's runs."""
    panels: dict[str, dict[str, Curve]] = {}
    for run in runs:
        for probe_set, probes in run.present.items():
            panel, name = (run.name, probe_set) if len(runs) == 1 else (probe_set, run.name)
            curve = curve_of(probes)
            if probes.count and curve is not None:
                panels.setdefault(panel, {})[name] = curve
    return panels


def _draw_curves(
    canvas: Canvas,
    panels: dict[str, dict[str, Curve]],
    draw_curve: Callable[[Any, Curve, Style], Any],
    smooth: bool = False,
) -> list[Any]:
    """Draws the panels and their legend, and returns the axes.

    `smooth` curves have no points worth marking, and get markers only when the dashes run out.
    """
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    all_axes, handles = canvas.panels(len(panels)), {}
    for axes, (heading, curves) in zip(all_axes, panels.items()):
        for name, curve in curves.items():
            index = names.index(name)
            style = curve_style(index) | {"label": name}
            if smooth and len(names) <= len(DASHES):
                style["marker"] = ""
            elif smooth:  # Spaced by shares of the panel, and staggered.
                style["markevery"] = (0.04 * (index % 5), 0.2)
            handles[name] = draw_curve(axes, curve, style)
        axes.set_title(heading)
        axes.grid(True)
    canvas.legend_below(handles)
    return all_axes


def _share_rate_axis(all_axes: list[Any]) -> None:
    """One vertical scale for all panels, within 0 to 100 %."""
    lines = [line for axes in all_axes for line in axes.lines]
    lowest = min((min(line.get_ydata()) for line in lines), default=0)
    highest = max((max(line.get_ydata()) for line in lines), default=100)
    margin = max(5, 0.05 * (highest - lowest))
    for axes in all_axes:
        axes.set_ylim(max(0, lowest - margin), min(100, highest + margin))
    for line in lines:  # A curve along 100 % would lose its upper half.
        line.set(clip_on=False, in_layout=False)


def _add_title(canvas: Canvas, runs: list[RunSummary], pooled: bool = False) -> None:
    """A `pooled` figure mixes all pairs of views, and says so."""
    protocol = runs[0].info.protocol
    pairs = f", all pairs of {protocol.axis}s" if pooled and protocol.crosses_axis else ""
    canvas.title(title(runs) + pairs)
