"""The figure of genuine against impostor distances, with the thresholds that part them."""

from typing import Any

import numpy as np

from gaitcli.reports.canvas import COLOURS, Figure
from gaitcli.reports.cells import probe_sets
from gaitcli.reports.panels import legend_below, panel_grid, titled

Record = dict[str, Any]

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


def distances(runs: list[Record]) -> Figure:
    """A panel for each run and probe set."""
    panels = [
        (f"{name}, {run['name']}", run["metric"], probes | probes.get("open_set", {}))
        for run in runs
        for name, probes in probe_sets(run).items()
        if "genuine_histogram" in probes
    ]
    figure, plots = panel_grid(len(panels))
    handles: dict[str, Any] = {}
    for axes, (heading, metric, figures) in zip(plots, panels):
        handles |= _draw(axes, figures)
        axes.set(title=heading, xlabel=f"Distance ({metric})", ylabel="Density")
    legend_below(figure, handles)
    return titled(figure, runs, pooled=True)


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
