"""The table of figures. It is light enough for the command line's help to import."""

import io
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from gaitcli.core.errors import GaitError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Runs = list[dict[str, Any]]
_UNDATED = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class FigureKind(NamedTuple):
    """One figure, and what it is drawn from."""

    source: str  # The kind of file.
    caption: str = ""
    possible: Callable[[Runs], bool] = bool  # For results: whether these runs give the figure.


def _sweeps_components(runs: Runs) -> bool:
    tried = {(run["method"], run["components"]) for run in runs if run["components"]}
    return len(tried) > len({method for method, _ in tried})


def _having(key: str) -> Callable[[Runs], bool]:
    return lambda runs: any(key in p and p["count"] for run in runs for p in run["probes"].values())


# For each kind of file, the most telling figure comes first.
FIGURES = {
    "sheet": FigureKind("templates"),
    "walk": FigureKind("walk"),
    "axes": FigureKind("model"),
    "features": FigureKind("features"),
    "components": FigureKind(
        "results",
        "Rank 1 against the number of components",
        _sweeps_components,
    ),
    "cmc": FigureKind("results", "Cumulative match characteristic"),
    "det": FigureKind("results", "Detection error trade-off", _having("eer")),
    "roc": FigureKind("results", "Receiver operating characteristic", _having("eer")),
    "distances": FigureKind(
        "results",
        "Genuine and impostor distances",
        _having("genuine_histogram"),
    ),
    "views": FigureKind(
        "results",
        "Rank 1 for each pair of probe and gallery",
        _having("table"),
    ),
}


def figures_for(source: str) -> list[str]:
    """The names of the figures that a kind of file has."""
    return [name for name, figure in FIGURES.items() if figure.source == source]


def available(runs: list[Any]) -> list[str]:
    """The figures that these runs can give."""
    summaries = _summaries(runs)
    return [name for name in figures_for("results") if FIGURES[name].possible(summaries)]


def _summaries(runs: list[Any]) -> Runs:
    from gaitcli.evaluation.summary import runs_in, summarise

    if isinstance(runs[0], dict):
        return runs
    return runs_in(summarise(runs, [1], intervals=False))


def draw(name: str, *subject: Any, ax: Any = None) -> "Figure":
    """Draws the figure `name` of `subject`, on a new figure or in the place of the axes `ax`."""
    from gaitcli.reports.canvas import Canvas, print_style

    module = "data_plots"
    if FIGURES[name].source == "results":
        module, subject = "result_plots", (_summaries(*subject),)
        if name not in (possible := available(*subject)):
            raise GaitError(f"these results give no {name} figure, only {', '.join(possible)}")
    function = getattr(import_module(f"gaitcli.reports.{module}"), name)
    with print_style():
        canvas = Canvas(ax)
        function(canvas, *subject)
    return canvas.figure


def as_bytes(figure: "Figure", ending: str) -> bytes:
    """The figure as a `png`, `svg` or `pdf` file, with the same bytes on every run."""
    from gaitcli.reports.canvas import print_style

    buffer, kind = io.BytesIO(), ending.lower().removeprefix(".")
    with print_style(), warnings.catch_warnings(action="ignore"):  # Glyphs that the font lacks.
        figure.savefig(buffer, format=kind, dpi=300, metadata=_UNDATED[kind])
    return buffer.getvalue()


def drawn(name: str, ending: str, *subject: Any) -> bytes:
    """The figure `name` of `subject`, as the bytes of a `png`, `svg` or `pdf` file."""
    return as_bytes(draw(name, *subject), ending)
