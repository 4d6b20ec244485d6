"""Choosing and writing the picture that suits a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gaitcli.core.errors import UsageError
from gaitcli.evaluation.summary import runs_in, summarise
from gaitcli.pipeline.accounting import require_rows
from gaitcli.pipeline.reading import ReadOptions
from gaitcli.pipeline.sources import kind_of_source, open_sources
from gaitcli.reports.describing import refuse_reading
from gaitcli.reports.figures import available, drawn, figures_for
from gaitcli.runtime.machine import Machine
from gaitcli.store.outputs import whole_or_nothing

_ENDINGS = (".png", ".svg", ".pdf")
_SEQUENCES_SHOWN = {"templates": 48, "features": 2000}


def plot(
    sources: list[Path], output: Path, name: str | None, options: ReadOptions, machine: Machine
) -> None:
    """Draws the figure `name` of the sources into `output`, or else their most telling one."""
    if output.suffix.lower() not in _ENDINGS:
        raise UsageError(f"{output}: a picture's name ends in {', '.join(_ENDINGS)}")
    kind = kind_of_source(sources[0])
    subject: tuple[Any, ...]
    if kind in ("model", "results"):
        from gaitcli.store import model_file, results_file

        refuse_reading(options, sources[0], kind)
        if kind == "results":
            subject = (runs_in(summarise(results_file.read_runs(sources), [1], intervals=False)),)
        elif len(sources) > 1:
            raise UsageError("plot draws one model at a time")
        else:
            subject = (model_file.read_model(sources[0]),)
    else:
        most = _SEQUENCES_SHOWN["features" if kind in ("features", "imported") else "templates"]
        data = open_sources(list(sources), replace(options, most=most), machine)
        require_rows(data)
        kind, subject = data.kind, (data, machine)
    suitable = figures_for(kind)
    if name and name not in suitable:
        raise UsageError(f"`figure={name!r}` does not apply to {kind}; use {', '.join(suitable)}")
    name = name or (available(*subject) if kind == "results" else suitable)[0]
    content = drawn(name, output.suffix.lower()[1:], *subject)
    with whole_or_nothing(output) as path:
        path.write_bytes(content)
