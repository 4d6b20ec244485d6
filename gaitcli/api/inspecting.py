"""What the commands `info` and `plot` call. These are not part of the public interface."""

from pathlib import Path
from typing import Any

from gaitcli.api import options as groups
from gaitcli.api.stages import started
from gaitcli.core.values import one_of
from gaitcli.reports.figures import FIGURES


def info(sources: tuple[str, ...], style: str, **options: Any) -> str:
    """What each source holds, as `text` or `json`."""
    allowed = groups.RUNNING | groups.FINDING | {"kind": groups.TEMPLATES["kind"]}
    with started(sources, options, allowed) as job:
        from gaitcli.reports.contents import as_lines
        from gaitcli.reports.describing import describe
        from gaitcli.reports.formats import as_json

        records = [describe(Path(source), job.reading(), job.machine) for source in sources]
    if style == "json":
        return as_json(records[0] if len(records) == 1 else records)
    return "\n".join(map(as_lines, records))


def plot(sources: tuple[str, ...], **options: Any) -> None:
    """Draws a figure of the sources into the file `output`."""
    allowed = groups.READING | groups.OUTPUT | {"figure": one_of(FIGURES)}
    with started(sources, options, allowed, "picture") as job:
        from gaitcli.reports import plotting

        output, figure = job.options["output"], job.options.get("figure")
        plotting.plot(list(map(Path, sources)), output, figure, job.reading(), job.machine)
