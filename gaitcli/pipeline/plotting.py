"""Choosing and writing the picture that suits a file."""

from dataclasses import replace
from pathlib import Path

from gaitcli.errors import UsageError
from gaitcli.pipeline.accounting import require_whole
from gaitcli.pipeline.describing import refuse_reading
from gaitcli.pipeline.sources import Reading, is_stage_file, open_sources
from gaitcli.runtime.machine import Machine
from gaitcli.store.outputs import whole_or_nothing

_ENDINGS = (".png", ".svg", ".pdf")
_FIGURES = {
    "templates": ("sheet",),
    "model": ("axes",),
    "features": ("features",),
    "results": ("cmc", "roc", "det", "views", "components"),
}
_SEQUENCES_SHOWN = {"templates": 48, "features": 2000}


def plot(
    sources: list[Path], output: Path, name: str | None, reading: Reading, machine: Machine
) -> None:
    if output.suffix.lower() not in _ENDINGS:
        raise UsageError(f"{output}: a picture's name ends in {', '.join(_ENDINGS)}")
    from gaitcli.store import hdf5, model_file, results_file

    kind = hdf5.kind_of(sources[0]) if is_stage_file(sources[0]) else "templates"
    if name and name not in _FIGURES[kind]:
        raise UsageError(
            f"--figure {name} does not apply to {kind}; use {', '.join(_FIGURES[kind])}"
        )
    if kind not in _SEQUENCES_SHOWN:
        refuse_reading(reading, sources[0], kind)
    if kind == "model" and len(sources) > 1:
        raise UsageError("plot draws one model at a time")
    from gaitcli.reports import canvas, curves, pictures

    if kind == "model":
        figure = pictures.model_axes(model_file.read_model(sources[0]))
    elif kind == "results":
        from gaitcli.evaluation.summary import runs_in, summarise

        runs = runs_in(summarise(results_file.read_runs(sources), [1], intervals=False))
        figure = curves.draw(name or curves.available(runs)[0], runs)
    else:
        data = open_sources(
            sources, replace(reading, most=_SEQUENCES_SHOWN[kind]), machine, (kind,)
        )
        require_whole(replace(data, shards=()))
        figure = (pictures.feature_map if data.card else pictures.contact_sheet)(data, machine)
    with whole_or_nothing(output) as path:
        path.write_bytes(canvas.as_bytes(figure, output.suffix.lower()[1:]))
