"""The steps of `identify`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gaitcli.core.errors import UsageError
from gaitcli.datasets.listing import list_source
from gaitcli.reports.candidates import candidate_sheet, too_few_enrolled
from gaitcli.stages.finding import find
from gaitcli.stages.fit import fit_model
from gaitcli.stages.job import Job, as_source
from gaitcli.stages.load import SILHOUETTES, Source, kind_of_source, open_sources
from gaitcli.stages.reading import ReadOptions, TemplateSpec
from gaitcli.stages.results import Identification
from gaitcli.stages.skips import require_whole
from gaitcli.stages.verdicts import identify
from gaitcli.store.outputs import whole_or_nothing

_FORMAT_OF_ENDING = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


def identify_job(job: Job) -> Identification:
    """Without a model, the method is fitted to the enrolled templates."""
    options, machine, output = job.options, job.machine, job.options.get("output")
    if "fpir" in options:
        job.refuse(["threshold"], "with `fpir`, which sets the threshold itself")
    if output and output.suffix.lower() in (".h5", ".hdf5"):
        raise UsageError(f"{output}: identify writes a table; name it .json, .csv or .txt")
    model = job.model()
    method = None if model else job.method()
    sources = [s for s in map(as_source, job.sources) if not _may_be_left_out(s, job)]
    given = options["enrolled"]
    known = list(map(as_source, given if isinstance(given, list | tuple) else [given]))
    for_new, for_enrolled = _read_options(job, job.reading(method), sources, known)

    enrolled = open_sources(known, for_enrolled, machine, TemplateSpec.of(model) if model else None)
    require_whole(enrolled)
    new = enrolled.take(np.zeros(0, int))
    if sources:
        new = open_sources(sources, for_new, machine, TemplateSpec.of(enrolled))
        new.require_columns(enrolled.value_columns, enrolled.name)
    if enrolled.card and "method" not in options:
        job.refuse(job.method_options, f"to the features in {enrolled.name} without `method`")
    elif method:
        model = fit_model(enrolled, method, None, machine)
    chosen = job.given("top", "threshold", "fpir", "classifier", "metric")
    summary = identify(new, enrolled, model, machine, **chosen)
    if caution := too_few_enrolled(summary):
        machine.console.warn(caution)

    answers = Identification(summary, candidate_sheet(summary))
    if output:
        style = options.get("format") or _FORMAT_OF_ENDING.get(output.suffix.lower(), "text")
        with whole_or_nothing(output) as path:
            path.write_bytes(answers.table(style).encode())
    return answers


def _may_be_left_out(source: Source, job: Job) -> bool:
    """Whether it is an empty folder, and those are allowed."""
    if "allow_empty" not in job.options or not isinstance(source, Path) or not source.is_dir():
        return False
    return list_source(source, job.machine).is_empty


def _read_options(
    job: Job, options: ReadOptions, new: list[Source], enrolled: list[Source]
) -> tuple[ReadOptions, ReadOptions]:
    """How to read the new walks, and the enrolled ones. Each option reaches all that it can."""
    for_new, for_enrolled = replace(options, labelled=False, needs_rows=False), options
    folders = [
        s for s in new if isinstance(s, Path) and kind_of_source(s, options.values) == SILHOUETTES
    ]
    if SILHOUETTES not in [kind_of_source(source, options.values) for source in enrolled]:
        for_enrolled = for_enrolled.for_stored_rows()
    elif not folders:
        for_new = for_new.for_stored_rows()
    if not options.select or not new:
        return for_new, for_enrolled
    # A selector picks among the new walks if they have labels, and else among the enrolled.
    labelled = len(folders) < len(new) or any(
        sequence.labels for sequence in find(folders[0], for_new, job.machine).sequences
    )
    if labelled or options.select.labels == {"sequence"}:
        return for_new, replace(for_enrolled, select=None)
    return replace(for_new, select=None), for_enrolled
