"""The figures of a summary: CMC, ROC, DET, view tables and accuracy against components."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from gaitcli.reports.canvas import COLOURS, DASHES, MARKERS, Figure, new_figure
from gaitcli.reports.notes import title
from gaitcli.reports.results import crosses, headline_keys, probe_sets, run_name

Record = dict[str, Any]
Panels = dict[str, dict[str, Any]]  # By title: each curve's data, by its name.

_DET_TICKS = (0.01, 0.1, 1, 5, 20, 50, 80)  # Percent.
_RANKS_SHOWN = 100
_LEGEND_ROWS = 14


def cmc(runs: list[Record]) -> Figure:
    """The identification rate at each rank."""
    return _titled(_lines(_curves(runs, "cmc"), _cmc), runs, pooled=True)


def roc(runs: list[Record]) -> Figure:
    """The true match rate against the false match rate."""
    return _titled(_lines(_curves(runs, "curve"), _roc), runs, pooled=True)


def det(runs: list[Record]) -> Figure:
    """The two error rates of verification against each other, on normal deviate axes."""
    return _titled(_lines(_curves(runs, "curve"), _det), runs, pooled=True)


def components(runs: list[Record]) -> Figure:
    """Rank 1 against the number of components, for each method of a sweep."""
    return _titled(_lines(_sweeps(runs), _components), runs)


def views(runs: list[Record]) -> Figure:
    """Each view table as a heat map."""
    return _titled(_heat_maps(runs), runs)


def _titled(figure: Figure, runs: list[Record], pooled: bool = False) -> Figure:
    pairs = f", all pairs of {runs[0]['protocol']['axis']}s" if pooled and crosses(runs[0]) else ""
    figure.suptitle(title(runs) + pairs, fontsize=9)
    return figure


def _curves(runs: list[Record], key: str) -> Panels:
    """One run's probe sets share a panel; several runs share one for each probe set."""
    panels: Panels = {}
    for run in runs:
        for name, probes in probe_sets(run).items():
            panel, curve = (run_name(run), name) if len(runs) == 1 else (name, run_name(run))
            if probes["count"] and key in probes:
                panels.setdefault(panel, {})[curve] = probes
    return panels


def _sweeps(runs: list[Record]) -> Panels:
    panels: Panels = {}
    for run in runs:
        for name, probes in probe_sets(run).items():
            for words, key in headline_keys(run).items():
                if probes[key] is not None:
                    curve = f"{run.get('file', '')} {run['method']}".strip()
                    points = panels.setdefault(name + words, {}).setdefault(curve, [])
                    points.append((run["components"], 100 * probes[key]))
    return panels


def _grid(count: int, width: float, height: float, extra: float) -> tuple[Figure, list[Any]]:
    columns = 2 if count == 4 else min(max(count, 1), 3)
    rows = -(-max(count, 1) // columns)
    figure = new_figure(width * columns + extra, height * rows + 0.3)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _lines(panels: Panels, how: Callable[[Any, Any, Record], Any]) -> Figure:
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    columns = max(1, -(-len(names) // _LEGEND_ROWS))
    legend_width = columns * (0.6 + 0.065 * max(map(len, names), default=0))
    figure, plots = _grid(len(panels), 3.3, 2.8, legend_width)
    handles = {}
    for axes, (heading, curves) in zip(plots, panels.items()):
        for name, data in curves.items():
            turn = names.index(name)
            style = {"color": COLOURS[turn % len(COLOURS)], "linestyle": DASHES[turn % len(DASHES)]}
            handles[name] = how(axes, data, style | {"marker": MARKERS[turn % len(MARKERS)]})
        axes.set_title(heading)
        axes.grid(True)
    figure.legend(list(handles.values()), list(handles), loc="outside right center", ncols=columns)
    return figure


def _cmc(axes: Any, probes: Record, style: Record) -> Any:
    shown = 100 * np.array(probes["cmc"][:_RANKS_SHOWN])
    axes.set(xlabel="Rank", ylabel="Identification rate (%)")
    axes.xaxis.get_major_locator().set_params(integer=True)
    return axes.plot(np.arange(len(shown)) + 1, shown, markevery=max(1, len(shown) // 10), **style)[
        0
    ]


def _roc(axes: Any, probes: Record, style: Record) -> Any:
    axes.set(xscale="log", xlabel="False match rate (%)", ylabel="True match rate (%)")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter("")
    fmr, fnmr = np.array(probes["curve"]["fmr"]), np.array(probes["curve"]["fnmr"])
    # The logarithmic axis has no zero, so the curve starts at the last point without a false match.
    start = max(0, int((fmr == 0).sum()) - 1)
    fmr, fnmr = fmr[start:].clip(1 / probes["impostor"]), fnmr[start:]
    return axes.plot(100 * fmr, 100 * (1 - fnmr), **style | {"marker": ""})[0]


def _deviate(rates: Any) -> list[float]:
    return [NormalDist().inv_cdf(rate) for rate in np.clip(rates, 1e-7, 1 - 1e-7)]


def _det(axes: Any, probes: Record, style: Record) -> Any:
    curve = probes["curve"]
    ticks, labels = _deviate(np.array(_DET_TICKS) / 100), [f"{tick:g}" for tick in _DET_TICKS]
    axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
    axes.set(xlim=(ticks[0], ticks[-1]), ylim=(ticks[0], ticks[-1]), aspect="equal")
    axes.set(xlabel="False match rate (%)", ylabel="False non-match rate (%)")
    return axes.plot(_deviate(curve["fmr"]), _deviate(curve["fnmr"]), **style | {"marker": ""})[0]


def _components(axes: Any, points: list[tuple[Any, float]], style: Record) -> Any:
    axes.set(xlabel="Components", ylabel="Rank 1 (%)")
    if points[0][0] is None:  # A method without components is a level to compare with.
        return axes.axhline(points[0][1], **style | {"marker": ""})
    axes.xaxis.get_major_locator().set_params(integer=True)
    return axes.plot(*zip(*sorted(point for point in points if point[0])), **style)[0]


def _heat_maps(runs: list[Record]) -> Figure:
    tables = [
        (
            name if len(runs) == 1 else f"{name}, {run_name(run)}",
            run["protocol"]["axis"],
            probes["table"],
        )
        for run in runs
        for name, probes in probe_sets(run).items()
        if probes["count"] and "table" in probes
    ]
    side = 1.3 + 0.2 * max(len(table["values"]) for *_, table in tables)
    figure, plots = _grid(len(tables), side, side, 0.7)
    for axes, (heading, axis, table) in zip(plots, tables):
        rates = 100 * np.array(table["rank1"], float)
        image = axes.imshow(rates, cmap="cividis", vmin=0, vmax=100, interpolation="none")
        for (row, column), rate in np.ndenumerate(rates):
            if not np.isnan(rate):
                ink = "white" if rate < 55 else "black"
                place = {"ha": "center", "va": "center", "in_layout": False}
                axes.text(column, row, f"{rate:.0f}", color=ink, fontsize=6, **place)
        axes.set_xticks(range(len(rates)), table["values"], rotation=90, fontsize=7)
        axes.set_yticks(range(len(rates)), table["values"], fontsize=7)
        axes.set(title=heading, xlabel=f"Gallery {axis}", ylabel=f"Probe {axis}")
    figure.colorbar(image, ax=plots, label="Rank 1 (%)", shrink=0.7)
    return figure
