"""The table of figures. It is light enough for the command line's help to import."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from gaitcli.core.errors import GaitError

Runs = list[dict[str, Any]]


class FigureKind(NamedTuple):
    """One figure, and what it is drawn from."""

    source: str  # The kind of file.
    function: str  # MODULE:NAME within this package.
    caption: str = ""
    possible: Callable[[Runs], bool] = bool  # For results: whether these runs give the figure.


def _sweeps_components(runs: Runs) -> bool:
    tried = {(run["method"], run["components"]) for run in runs if run["components"]}
    return len(tried) > len({method for method, _ in tried})


def _having(key: str) -> Callable[[Runs], bool]:
    return lambda runs: any(key in p and p["count"] for run in runs for p in run["probes"].values())


# For each kind of file, the most telling figure comes first.
FIGURES = {
    "sheet": FigureKind("templates", "data_plots:contact_sheet"),
    "walk": FigureKind("walk", "data_plots:walk_figure"),
    "axes": FigureKind("model", "data_plots:model_axes"),
    "features": FigureKind("features", "data_plots:feature_map"),
    "components": FigureKind(
        "results",
        "result_plots:components",
        "Rank 1 against the number of components",
        _sweeps_components,
    ),
    "cmc": FigureKind("results", "result_plots:cmc", "Cumulative match characteristic"),
    "det": FigureKind("results", "result_plots:det", "Detection error trade-off", _having("eer")),
    "roc": FigureKind(
        "results", "result_plots:roc", "Receiver operating characteristic", _having("eer")
    ),
    "distances": FigureKind(
        "results",
        "result_plots:distances",
        "Genuine and impostor distances",
        _having("genuine_histogram"),
    ),
    "views": FigureKind(
        "results",
        "result_plots:views",
        "Rank 1 for each pair of probe and gallery",
        _having("table"),
    ),
}


def figures_for(source: str) -> list[str]:
    """The names of the figures that a kind of file has."""
    return [name for name, figure in FIGURES.items() if figure.source == source]


def available(runs: Runs) -> list[str]:
    """The figures that these runs can give."""
    return [name for name in figures_for("results") if FIGURES[name].possible(runs)]


def drawn(name: str, ending: str, *subject: Any) -> bytes:
    """The figure `name` of `subject`, as the bytes of a `png`, `svg` or `pdf` file."""
    from gaitcli.reports import canvas

    if FIGURES[name].source == "results" and name not in (possible := available(*subject)):
        raise GaitError(f"these results give no {name} figure, only {', '.join(possible)}")
    with canvas.print_style():
        figure = resolve_name(f"gaitcli.reports.{FIGURES[name].function}")(*subject)
        return canvas.as_bytes(figure, ending)
