"""The frame that the figures of results share: a grid of panels, a title and a legend."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from gaitcli.evaluation.comparison import curve_names
from gaitcli.evaluation.summary import crosses
from gaitcli.reports.canvas import COLOURS, DASHES, Canvas, curve_style
from gaitcli.reports.notes import headline_keys, probe_sets, title


def titled(canvas: Canvas, runs: list[dict[str, Any]], pooled: bool = False) -> None:
    """With the source and the protocol on top. `pooled` figures mix all pairs of views."""
    pairs = f", all pairs of {runs[0]['protocol']['axis']}s" if pooled and crosses(runs[0]) else ""
    canvas.title(title(runs) + pairs)


# The figures of a summary: CMC, ROC, DET, view tables and accuracy against components.

Record = dict[str, Any]
Panels = dict[str, dict[str, Any]]  # By title: each curve's data, by its name.

_DET_TICKS = (0.01, 0.1, 1, 5, 20, 50, 80)  # Percent.
_RANKS_SHOWN = 100
_MOST_VIEWS_NAMED = 30  # A larger heat map has no room for a number in each cell.


def cmc(canvas: Canvas, runs: list[Record]) -> None:
    """The identification rate at each rank."""
    _lines(canvas, _curves(runs, "cmc"), _cmc)
    titled(canvas, runs, pooled=True)


def roc(canvas: Canvas, runs: list[Record]) -> None:
    """The true match rate against the false match rate."""
    _lines(canvas, _curves(runs, "curve"), _roc, smooth=True)
    titled(canvas, runs, pooled=True)


def det(canvas: Canvas, runs: list[Record]) -> None:
    """The two error rates of verification against each other, on normal deviate axes."""
    _lines(canvas, _curves(runs, "curve"), _det, rates=False, smooth=True)
    titled(canvas, runs, pooled=True)


def components(canvas: Canvas, runs: list[Record]) -> None:
    """Rank 1 against the number of components, for each method of a sweep."""
    _lines(canvas, _sweeps(runs), _components)
    titled(canvas, runs)


def views(canvas: Canvas, runs: list[Record]) -> None:
    """Each view table as a heat map."""
    _heat_maps(canvas, runs)
    titled(canvas, runs)


def _curves(runs: list[Record], key: str) -> Panels:
    """One run's probe sets share a panel; several runs share one for each probe set."""
    panels: Panels = {}
    for run in runs:
        for name, probes in probe_sets(run).items():
            panel, curve = (run["name"], name) if len(runs) == 1 else (name, run["name"])
            if probes["count"] and key in probes:
                panels.setdefault(panel, {})[curve] = probes | {"label": curve}
    return panels


def _sweeps(runs: list[Record]) -> Panels:
    panels: Panels = {}
    for run, curve in zip(runs, curve_names(runs)):
        for name, probes in probe_sets(run).items():
            for words, key in headline_keys(run).items():
                if probes[key] is not None:
                    points = panels.setdefault(name + words, {}).setdefault(curve, [])
                    points.append((run["components"], 100 * probes[key]))
    return panels


def _lines(
    canvas: Canvas,
    panels: Panels,
    how: Callable[[Any, Any, Record], Any],
    rates: bool = True,
    smooth: bool = False,
) -> None:
    """With `rates`, the vertical axes are in percent.

    `smooth` curves have no points of their own, and get markers only when the dashes run out.
    """
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    plots = canvas.panels(len(panels))
    handles = {}
    for axes, (heading, curves) in zip(plots, panels.items()):
        for name, data in curves.items():
            turn = names.index(name)
            style = curve_style(turn)
            if smooth:  # Markers are spaced by shares of the panel, and staggered.
                spacing = (0.04 * (turn % 5), 0.2)
                style |= {"markevery": spacing} if len(names) > len(DASHES) else {"marker": ""}
            handles[name] = how(axes, data, style)
        axes.set_title(heading)
        axes.grid(True)
    if rates and plots:
        _share_rate_axis(plots)
    canvas.legend_below(handles)


def _share_rate_axis(plots: list[Any]) -> None:
    """One scale for all panels, within 0 to 100 %."""
    lines = [line for axes in plots for line in axes.lines]
    lowest = min(min(line.get_ydata()) for line in lines)
    highest = max(max(line.get_ydata()) for line in lines)
    margin = max(5, 0.05 * (highest - lowest))
    for axes in plots:
        axes.set_ylim(max(0, lowest - margin), min(100, highest + margin))
    for line in lines:  # A curve along 100 % would lose its upper half.
        line.set(clip_on=False, in_layout=False)


def _cmc(axes: Any, probes: Record, style: Record) -> Any:
    shown = 100 * np.array(probes["cmc"][:_RANKS_SHOWN] or [0])
    ranks = np.arange(len(shown)) + 1
    axes.set(xlabel="Rank", ylabel="Identification rate (%)")
    # Rank 1 is the one that readers look for, and there is no rank 0.
    ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(1, max(2, len(shown)))
    axes.set_xticks([1, *(tick for tick in ticks if 1 < tick <= len(shown))])
    return axes.plot(ranks, shown, markevery=max(1, len(shown) // 10), **style)[0]


def _roc(axes: Any, probes: Record, style: Record) -> Any:
    axes.set(xscale="log", xlabel="False match rate (%)", ylabel="True match rate (%)")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter("")
    fmr, fnmr = np.array(probes["curve"]["fmr"]), np.array(probes["curve"]["fnmr"])
    # The logarithmic axis has no zero, so the curve starts at the last point without a false match.
    start = max(0, int((fmr == 0).sum()) - 1)
    fmr, fnmr = fmr[start:].clip(1 / probes["impostor"]), fnmr[start:]
    return axes.plot(100 * fmr, 100 * (1 - fnmr), **style)[0]


def _deviate(rates: Any) -> list[float]:
    return [NormalDist().inv_cdf(rate) for rate in np.clip(rates, 1e-7, 1 - 1e-7)]


def _det(axes: Any, probes: Record, style: Record) -> Any:
    curve = probes["curve"]
    ticks, labels = _deviate(np.array(_DET_TICKS) / 100), [f"{tick:g}" for tick in _DET_TICKS]
    axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
    axes.set(xlim=(ticks[0], ticks[-1]), ylim=(ticks[0], ticks[-1]))
    axes.set(xlabel="False match rate (%)", ylabel="False non-match rate (%)")
    axes.tick_params(labelsize=7)
    edge = _DET_TICKS[0] / 100
    if not any(min(errors) >= edge for errors in zip(curve["fmr"], curve["fnmr"])):
        # The whole curve lies off the axes, and must not seem to be missing.
        words = f"{probes['label']}: EER {100 * probes['eer']:.2g} %, off the scale"
        place = (0.97, 0.95 - 0.08 * len(axes.texts))
        axes.text(
            *place,
            words,
            color=style["color"],
            size=7,
            ha="right",
            va="top",
            transform=axes.transAxes,
            in_layout=False,
        )
    return axes.plot(_deviate(curve["fmr"]), _deviate(curve["fnmr"]), **style)[0]


def _components(axes: Any, points: list[tuple[Any, float]], style: Record) -> Any:
    axes.set(xlabel="Components", ylabel="Rank 1 (%)")
    counted = sorted(point for point in points if point[0])
    if not counted:  # A method without components is a level to compare with.
        return axes.axhline(points[0][1], **style)
    if isinstance(counted[-1][0], int):
        axes.xaxis.get_major_locator().set_params(integer=True)
    return axes.plot(*zip(*counted), **style)[0]


def _heat_maps(canvas: Canvas, runs: list[Record]) -> None:
    tables = [
        (
            name if len(runs) == 1 else f"{name}, {run['name']}",
            run["protocol"]["axis"],
            probes["table"],
        )
        for run in runs
        for name, probes in probe_sets(run).items()
        if probes["count"] and "table" in probes
    ]
    most = max(len(table["values"]) for *_, table in tables)
    side = max(2.1, 0.7 + 0.16 * min(most, _MOST_VIEWS_NAMED))
    plots = canvas.panels(len(tables), (side + 0.1, side))
    for axes, (heading, axis, table) in zip(plots, tables):
        rates = 100 * np.array(table["rank1"], float)
        image = axes.imshow(rates, cmap="cividis", vmin=0, vmax=100, interpolation="none")
        step = -(-len(rates) // _MOST_VIEWS_NAMED)
        for (row, column), rate in np.ndenumerate(rates) if step == 1 else ():
            if not np.isnan(rate):
                ink = "white" if rate < 55 else "black"
                place = {"ha": "center", "va": "center", "in_layout": False}
                axes.text(
                    column,
                    row,
                    f"{rate:.0f}",
                    color=ink,
                    fontsize=5 if len(rates) > 6 else 8,
                    **place,
                )
        axes.set_xticks(
            range(0, len(rates), step), table["values"][::step], rotation=90, fontsize=7
        )
        axes.set_yticks(range(0, len(rates), step), table["values"][::step], fontsize=7)
        axes.set(title=heading, xlabel=f"Gallery {axis}", ylabel=f"Probe {axis}")
    plots[0].figure.colorbar(image, ax=plots, label="Rank 1 (%)", shrink=0.7)


# The figure of genuine against impostor distances, with the thresholds that part them.


_HISTOGRAMS: dict[str, tuple[str, Record]] = {
    "genuine_histogram": (
        "Genuine: own subject",
        {"color": COLOURS[0], "fill": True, "alpha": 0.6},
    ),
    "impostor_histogram": ("Impostor: other subjects", {"color": COLOURS[1], "linewidth": 1.3}),
    "stranger_histogram": (
        "Strangers: nearest subject",
        {"color": COLOURS[2], "hatch": "////", "linewidth": 0.8},
    ),
}
_THRESHOLDS = {
    "eer_threshold": ("Threshold at the EER", "0.45", "--"),
    "threshold_at_fmr_0.01": ("Threshold at 1 % FMR", "0.45", ":"),
    "threshold_at_fpir_0.1": ("Threshold at 10 % FPIR", "black", "-."),
    "threshold_at_fpir_0.01": ("Threshold at 1 % FPIR", "black", (0, (6, 1))),
    "threshold_at_fpir_0": ("Threshold for no stranger", "black", "-"),
}


def distances(canvas: Canvas, runs: list[Record]) -> None:
    """A panel for each run and probe set."""
    panels = [
        (f"{name}, {run['name']}", run["metric"], probes | probes.get("open_set", {}))
        for run in runs
        for name, probes in probe_sets(run).items()
        if "genuine_histogram" in probes
    ]
    plots = canvas.panels(len(panels))
    handles: dict[str, Any] = {}
    for axes, (heading, metric, figures) in zip(plots, panels):
        handles |= _draw(axes, figures)
        axes.set(title=heading, xlabel=f"Distance ({metric})", ylabel="Density")
    canvas.legend_below(handles)
    titled(canvas, runs, pooled=True)


def _draw(axes: Any, figures: Record) -> dict[str, Any]:
    """Returns what it drew, by the words for the legend."""
    handles = {}
    for key, (words, style) in _HISTOGRAMS.items():
        if key in figures:
            counts, edges = np.array(figures[key]["counts"]), np.array(figures[key]["edges"])
            # Each has an area of 1, since impostors far outnumber the others.
            handles[words] = axes.stairs(counts / counts.sum() / np.diff(edges), edges, **style)
    for key, (words, colour, dashes) in _THRESHOLDS.items():
        if figures.get(key) is not None:
            handles[words] = axes.axvline(figures[key], color=colour, linestyle=dashes, linewidth=1)
    return handles
