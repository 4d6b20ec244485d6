"""The table of figures, and drawing one by name. Importing this loads no numpy or matplotlib.

To add a figure, add a line to `FIGURES`, and write a function of the same name: in
`result_plots.py` for results, and in `data_plots.py` for anything else. It gets the options that
the line lists as keywords, if they were given.
"""

import io
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from gaitcli.core.errors import GaitError, UsageError, some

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
    options: tuple[str, ...] = ()  # Those that not every figure of its source takes.


def _swept(runs: list["RunSummary"]) -> list[str]:
    from gaitcli.evaluation.comparison import swept_settings

    return swept_settings([run.info for run in runs])


def _needs(part: Callable[["ProbeSetSummary"], Any]) -> Condition:
    """The condition that some probe set has this part."""
    return lambda runs: any(p.count and part(p) for run in runs for p in run.probes.values())


_VERIFIED = _needs(lambda probes: probes.verification)
_HAS_HISTOGRAMS = _needs(lambda p: p.verification and p.verification.genuine_histogram)
_HAS_VIEWS = _needs(lambda probes: probes.table)

# For each kind of file, the most telling figure comes first.
FIGURES = {
    "sheet": FigureKind("templates", options=("count",)),
    "walk": FigureKind("walk"),
    "axes": FigureKind("model", options=("count",)),
    "features": FigureKind("features"),
    "components": FigureKind(
        "results", "Rank 1 against the number of components", lambda r: "components" in _swept(r)
    ),
    "sweep": FigureKind("results", "Rank 1 against", lambda r: bool(_swept(r)), ("x_axis",)),
    "cmc": FigureKind("results", "Cumulative match characteristic", options=("ranks",)),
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
    summaries = summarised(runs)
    return [name for name in figures_for("results") if FIGURES[name].possible(summaries)]


def draw(
    name: str,
    *subject: Any,
    ax: Any = None,
    inches: tuple[float, float] | None = None,
    title: str | None = None,
    **options: Any,
) -> "Figure":
    """Draws the figure `name`, and returns the matplotlib figure that holds it.

    `subject` is a list of runs, a model, a walk's trace, or data and a machine. With `ax`, a single
    panel is drawn into those axes, and several panels into a subfigure that replaces them.
    """
    from gaitcli.reports.canvas import Canvas, print_style

    if FIGURES[name].source == "results":
        from gaitcli.reports import result_plots

        function, subject = getattr(result_plots, name), (summarised(*subject),)
        if name not in (possible := available(*subject)):
            raise GaitError(f"these results give no {name} figure, only {', '.join(possible)}")
    else:
        from gaitcli.reports import data_plots

        function = getattr(data_plots, name)
    with print_style():
        canvas = Canvas(ax, inches, title)
        function(canvas, *subject, **options)
    return canvas.figure


def as_bytes(figure: "Figure", ending: str) -> bytes:
    """The figure as a `png`, `svg` or `pdf` file, with the same bytes on every run."""
    from gaitcli.reports.canvas import print_style

    buffer, kind = io.BytesIO(), ending.lower().removeprefix(".")
    with print_style(), warnings.catch_warnings(action="ignore"):  # Glyphs that the font lacks.
        figure.savefig(buffer, format=kind, dpi=300, metadata=_UNDATED[kind])
    return buffer.getvalue()


def summarised(runs: list[Any], probe_set: str | None = None) -> list["RunSummary"]:
    """The summaries of `runs`, which may be summaries already, with all probe sets or with one."""
    from gaitcli.evaluation.summary import RunSummary, summarise

    if not isinstance(runs[0], RunSummary):
        runs = summarise(runs, [1], intervals=False).runs
    if probe_set is None:
        return runs
    scored = list(dict.fromkeys(n for run in runs for n, set_ in run.probes.items() if set_.count))
    if probe_set not in scored:
        raise UsageError(f"`probe_set={probe_set!r}`: these results have only {some(scored, 12)}")
    return [
        replace(run, probes={probe_set: run.probes[probe_set]})
        for run in runs
        if probe_set in run.probes
    ]
