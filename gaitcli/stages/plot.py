"""The stage `plot`: finds out what a source can show, and has `reports.figures` draw it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitcli.compute.machine import Machine
from gaitcli.core.errors import UsageError
from gaitcli.datasets.files import archive_stem
from gaitcli.evaluation.comparison import short_name, swept_settings
from gaitcli.reports import figures
from gaitcli.stages.fit import as_model
from gaitcli.stages.load import open_sources
from gaitcli.stages.options import PlotOptions
from gaitcli.stages.reading import IMPORTED, RAW, ReadOptions
from gaitcli.stages.results import Results, kind_of_anything, runs_in
from gaitcli.stages.skips import require_rows
from gaitcli.store.outputs import whole_or_nothing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gaitcli.evaluation.summary import RunSummary

_ENDINGS = (".png", ".svg", ".pdf")
_TEMPLATES_SHOWN, _FEATURES_SHOWN = 48, 2000  # Sequences.
_FOR_SOME_FIGURES = ("ranks", "x_axis", "count")


def plot(sources: list[Any], options: PlotOptions, machine: Machine, ax: Any = None) -> "Figure":
    """The `figure` of the sources, or else their most telling one. It is saved as `output`."""
    output, name = options.output, options.figure
    if output and output.suffix.lower() not in _ENDINGS:
        raise UsageError(f"{output}: a picture's name ends in {', '.join(_ENDINGS)}")
    kind, subject = _subject(sources, options, machine)

    suitable = figures.figures_for(kind)
    if name == "walk" and kind != "walk":
        raise UsageError("`figure='walk'` shows frames, so give it the walk's folder, not a file")
    if name and name not in suitable:
        raise UsageError(f"`figure={name!r}` does not apply to {kind}; use {', '.join(suitable)}")
    if kind != "results":
        options.refuse(["probe_set"], f"to {kind}, but only to results")
    given = options.given(*_FOR_SOME_FIGURES)
    # An option that only one figure takes, such as `ranks`, asks for that figure.
    name = name or next((n for n in suitable if set(given) & set(figures.FIGURES[n].options)), None)
    name = name or (_most_telling(subject[0], machine) if kind == "results" else suitable[0])
    if name == "components" and given.get("x_axis") == "components":
        name = "sweep"
    options.refuse(sorted(given.keys() - figures.FIGURES[name].options), f"to the figure {name}")
    figure = figures.draw(name, *subject, ax=ax, **options.given("inches", "title"), **given)
    if output:
        with whole_or_nothing(output) as path:
            path.write_bytes(figures.as_bytes(figure, output.suffix.lower()[1:]))
    return figure


def _most_telling(runs: list["RunSummary"], machine: Machine) -> str:
    """The figure of a sweep, unless it is not clear what its x axis would be."""
    name, swept = figures.available(runs)[0], swept_settings([run.info for run in runs])
    if name == "sweep" and len(swept) > 1:
        names = " and ".join(short_name(setting, swept) for setting in swept)
        machine.console.note(
            f"drew the CMC curves; these runs sweep {names}, so for rank 1 against one of them, "
            "name it with --x-axis"
        )
        return "cmc"
    return name


def _subject(
    sources: list[Any], chosen: PlotOptions, machine: Machine
) -> tuple[str, tuple[Any, ...]]:
    """The kind of thing that is to be drawn, and the arguments for drawing it."""
    options = ReadOptions.of(chosen, lone_walk=True)
    figure = chosen.figure or ("sheet" if chosen.count else None)
    kinds = [kind_of_anything(source, options.values) for source in sources]
    if kinds[0] == "results":
        options.refuse_for(sources[0], "results")
        runs = []
        for number, source in enumerate(sources, 1):
            file = f"run {number}" if isinstance(source, Results) else str(source)
            runs += [run.noting(file=file) if sources[1:] else run for run in runs_in(source)]
        return "results", (figures.summarised(runs, chosen.probe_set),)
    if kinds[0] == "model":
        options.refuse_for(sources[0], "model")
        if len(sources) > 1:
            raise UsageError("plot draws one model at a time")
        return "model", (as_model(sources[0]),)
    if set(kinds) == {RAW} and (
        trace := _one_walk(list(map(Path, sources)), figure, options, machine)
    ):
        return "walk", (trace,)
    most = (
        _FEATURES_SHOWN if kinds[0] in ("features", IMPORTED) else chosen.count or _TEMPLATES_SHOWN
    )
    data = open_sources(sources, replace(options, most_sequences=most), machine)
    require_rows(data)
    return data.kind, (data, machine)


def _one_walk(paths: list[Path], figure: str | None, options: ReadOptions, machine: Machine) -> Any:
    """The trace of a walk's frames, if that is asked for or if there is only one walk to show."""
    from gaitcli.stages.templates import take_inventory
    from gaitcli.stages.walks import trace

    # A data set is not listed twice, only to learn that it is no single walk.
    if figure != "walk" and (figure or not all(map(_has_no_subfolders, paths))):
        return None
    inventory = take_inventory(paths, options, machine)
    first, count = inventory.sequences[0], len(inventory.sequences)
    if not figure and (count > 1 or first.is_picture):
        return None
    inventory.require_no_measures("`figure='walk'`")
    if count > 1:
        raise UsageError(
            f"`figure='walk'` shows one walk, but {inventory.name} has {count:,}; "
            f"give its folder, or choose it as in `select='sequence={first.path}'`"
        )
    if first.is_picture:
        raise UsageError(f"`figure='walk'` shows frames, but {first.path} is a finished picture")
    return trace(first, inventory.settings, options)


def _has_no_subfolders(path: Path) -> bool:
    return not archive_stem(path.name) and not any(below.is_dir() for below in path.glob("*"))
