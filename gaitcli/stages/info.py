"""What the commands `info` and `plot` call. These are not part of the public interface."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitcli.core.errors import UsageError
from gaitcli.core.parsers import one_of, several, switch
from gaitcli.reports.figures import FIGURES
from gaitcli.stages import options as groups
from gaitcli.stages.api import started

if TYPE_CHECKING:
    from gaitcli.reports.sheet import Sheet
    from gaitcli.stages.job import Job


def info(sources: tuple[str, ...], style: str, **options: Any) -> str:
    """What each source holds or, with `sequences` or `holding`, a table."""
    allowed = groups.READING | {"sequences": switch, "holding": several(str)}
    with started(sources, options, allowed) as job:
        from gaitcli.reports.formats import as_json, render

        if "sequences" in job.options:
            job.refuse(["holding"], "with `sequences`")
            return render(*_sequences(job), style)
        if "holding" in job.options:
            from gaitcli.reports.contents import holdings_sheet

            job.refuse(set(groups.READING) - set(groups.RUNNING), "with `holding`")
            return render(*holdings_sheet(list(map(Path, sources)), job.options["holding"]), style)

        from gaitcli.reports.contents import as_lines
        from gaitcli.stages.describe import describe

        for_frames = set(groups.READING) - {*groups.RUNNING, *groups.FINDING, "kind"}
        job.refuse(sorted(for_frames), "without `sequences`, since no frame is read")
        if style not in ("text", "json"):
            raise UsageError(f"`format={style!r}` needs a table, such as that of `sequences`")
        records = [describe(Path(source), job.reading(), job.machine) for source in sources]
    if style == "json":
        return as_json(records[0] if len(records) == 1 else records)
    return "\n".join(map(as_lines, records))


def _sequences(job: "Job") -> "tuple[dict[str, Any], Sheet]":
    from gaitcli.reports.contents import sequence_sheet
    from gaitcli.stages.doubts import doubts_about
    from gaitcli.stages.load import open_sources

    reading = replace(job.reading(), lone_walk=True, needs_rows=False)
    data = open_sources(list(map(Path, job.sources)), reading, job.machine)
    return sequence_sheet(data, doubts_about(data, job.machine))


def plot(sources: tuple[str, ...], **options: Any) -> None:
    """Draws a figure of the sources into the file `output`."""
    allowed = groups.READING | groups.OUTPUT | {"figure": one_of(FIGURES)}
    with started(sources, options, allowed, "picture") as job:
        from gaitcli.stages import plot as plotting

        output, figure = job.options["output"], job.options.get("figure")
        plotting.plot(list(map(Path, sources)), output, figure, job.reading(), job.machine)
