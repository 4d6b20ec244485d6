"""The table of figures, and drawing one by name. Importing this loads no numpy or matplotlib.

To add a figure, add a line to `FIGURES`, and write a function of the same name: in
`result_plots.py` for results, and in `data_plots.py` for anything else.
"""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from gaitcli.core.errors import GaitError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gaitcli.evaluation.rates import ProbeSetSummary
    from gaitcli.evaluation.summary import RunSummary
    from gaitcli.evaluation.trials import Run

Condition = Callable[[list["RunSummary"]], bool]

# Metadata that would differ between two runs.
_UNDATED = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class FigureKind(NamedTuple):
    """What a figure is drawn from."""

    source: str  # The kind of file.
    caption: str = ""  # For the HTML report.
    possible: Condition = bool  # For results: whether these runs give the figure.


def _sweeps_components(runs: list["RunSummary"]) -> bool:
    tried = {(run.info.method, run.info.components) for run in runs if run.info.components}
    return len(tried) > len({method for method, _ in tried})


def _needs(part: Callable[["ProbeSetSummary"], Any]) -> Condition:
    """The condition that some probe set has this part."""
    return lambda runs: any(p.count and part(p) for run in runs for p in run.probes.values())


_VERIFIED = _needs(lambda probes: probes.verification)
_HAS_HISTOGRAMS = _needs(lambda p: p.verification and p.verification.genuine_histogram)
_HAS_VIEWS = _needs(lambda probes: probes.table)

# For each kind of file, the most telling figure comes first.
FIGURES = {
    "sheet": FigureKind("templates"),
    "walk": FigureKind("walk"),
    "axes": FigureKind("model"),
    "features": FigureKind("features"),
    "components": FigureKind(
        "results", "Rank 1 against the number of components", _sweeps_components
    ),
    "cmc": FigureKind("results", "Cumulative match characteristic"),
    "det": FigureKind("results", "Detection error trade-off", _VERIFIED),
    "roc": FigureKind("results", "Receiver operating characteristic", _VERIFIED),
    "distances": FigureKind("results", "Genuine and impostor distances", _HAS_HISTOGRAMS),
    "views": FigureKind("results", "Rank 1 for each pair of probe and gallery", _HAS_VIEWS),
}


def figures_for(source: str) -> list[str]:
    """The names of the figures that a kind of file has."""
    return [name for name, figure in FIGURES.items() if figure.source == source]


def available(runs: "list[Run] | list[RunSummary]") -> list[str]:
    """The names of the figures that these runs can give."""
    summaries = _summarised(runs)
    return [name for name in figures_for("results") if FIGURES[name].possible(summaries)]


def draw(name: str, *subject: Any, ax: Any = None) -> "Figure":
    """Draws the figure `name`, and returns the matplotlib figure that holds it.

    `subject` is a list of runs, a model, a walk's trace, or data and a machine. With `ax`, a single
    panel is drawn into those axes, and several panels into a subfigure that replaces them.
    """
    from gaitcli.reports.canvas import Canvas, print_style

    if FIGURES[name].source == "results":
        from gaitcli.reports import result_plots

        function, subject = getattr(result_plots, name), (_summarised(*subject),)
        if name not in (possible := available(*subject)):
            raise GaitError(f"these results give no {name} figure, only {', '.join(possible)}")
    else:
        from gaitcli.reports import data_plots

        function = getattr(data_plots, name)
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


def _summarised(runs: list[Any]) -> list["RunSummary"]:
    """A report has its summaries already, and need not compute them for each figure."""
    from gaitcli.evaluation.summary import RunSummary, summarise

    return runs if isinstance(runs[0], RunSummary) else summarise(runs, [1], intervals=False).runs
