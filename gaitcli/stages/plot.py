"""Choosing and writing the picture that suits a file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitcli.compute.machine import Machine
from gaitcli.core.errors import UsageError
from gaitcli.datasets.files import archive_stem
from gaitcli.evaluation.summary import runs_in, summarise
from gaitcli.reports.figures import available, drawn, figures_for
from gaitcli.stages.describe import refuse_reading
from gaitcli.stages.load import SILHOUETTES, kind_of_source, open_sources
from gaitcli.stages.reading import ReadOptions
from gaitcli.stages.skips import require_rows
from gaitcli.store.outputs import whole_or_nothing

if TYPE_CHECKING:
    from gaitcli.templates.energy import Trace

_ENDINGS = (".png", ".svg", ".pdf")
_SEQUENCES_SHOWN = {"templates": 48, "features": 2000}


def plot(
    sources: list[Path], output: Path, name: str | None, options: ReadOptions, machine: Machine
) -> None:
    """Draws the figure `name` of the sources into `output`, or else their most telling one."""
    if output.suffix.lower() not in _ENDINGS:
        raise UsageError(f"{output}: a picture's name ends in {', '.join(_ENDINGS)}")
    kind = kind_of_source(sources[0], options.values)
    subject: tuple[Any, ...]
    if kind in ("model", "results"):
        from gaitcli.store import model as model_file
        from gaitcli.store import results as results_file

        refuse_reading(options, sources[0], kind)
        if kind == "results":
            subject = (runs_in(summarise(results_file.read_runs(sources), [1], intervals=False)),)
        elif len(sources) > 1:
            raise UsageError("plot draws one model at a time")
        else:
            subject = (model_file.read_model(sources[0]),)
    elif kind == SILHOUETTES and (trace := _one_walk(sources, name, options, machine)):
        kind, subject = "walk", (trace,)
    else:
        options = replace(options, lone_walk=True)
        most = _SEQUENCES_SHOWN["features" if kind in ("features", "imported") else "templates"]
        data = open_sources(list(sources), replace(options, most=most), machine)
        require_rows(data)
        kind, subject = data.kind, (data, machine)
    suitable = figures_for(kind)
    if name == "walk" and kind != "walk":
        raise UsageError("`figure='walk'` shows frames, so give it the walk's folder, not a file")
    if name and name not in suitable:
        raise UsageError(f"`figure={name!r}` does not apply to {kind}; use {', '.join(suitable)}")
    name = name or (available(*subject) if kind == "results" else suitable)[0]
    content = drawn(name, output.suffix.lower()[1:], *subject)
    with whole_or_nothing(output) as path:
        path.write_bytes(content)


def _one_walk(
    sources: list[Path], figure: str | None, options: ReadOptions, machine: Machine
) -> "Trace | None":
    """What became of the frames, if that is asked for, or if there is only one walk to show."""
    from gaitcli.stages.finding import require_names_only, sequences_to_read
    from gaitcli.stages.walks import trace

    if figure not in (None, "walk") or any(
        kind_of_source(s, options.values) != SILHOUETTES for s in sources
    ):
        return None
    # A data set is not listed twice, only to learn that it is no single walk.
    if not figure and not all(map(_is_leaf, sources)):
        return None
    found = sequences_to_read(sources, replace(options, lone_walk=True), machine)
    first = found.sequences[0]
    if not figure and (len(found.sequences) > 1 or first.is_picture):
        return None
    require_names_only(found, "`figure='walk'`")
    if len(found.sequences) > 1:
        raise UsageError(
            f"`figure='walk'` shows one walk, but {found.name} has {len(found.sequences):,}; "
            f"give its folder, or choose it as in `select='sequence={first.path}'`"
        )
    if first.is_picture:
        raise UsageError(f"`figure='walk'` shows frames, but {first.path} is a finished picture")
    return trace(first, found.settings, options)


def _is_leaf(source: Path) -> bool:
    return not any(below.is_dir() for below in source.glob("*")) and not archive_stem(source.name)
