"""The stage `identify`: reads the enrolled and the new walks, and fits a model if there is none.

`verdicts.py` ranks the subjects and gives the answers, and `strangers.py` serves `fpir`.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.errors import UsageError
from gaitcli.datasets.listing import list_source
from gaitcli.reports.candidates import candidate_sheet, too_few_enrolled
from gaitcli.stages import flattened, verdicts
from gaitcli.stages.fit import fit_model, saved_model, the_method
from gaitcli.stages.load import open_sources
from gaitcli.stages.options import IdentifyOptions
from gaitcli.stages.reading import (
    RAW,
    ReadOptions,
    Source,
    TemplateSpec,
    as_source,
    kind_of_source,
    scan,
)
from gaitcli.stages.results import Identification
from gaitcli.stages.skips import require_whole
from gaitcli.store.outputs import whole_or_nothing

_FORMAT_OF_ENDING = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


def identify(sources: list[Any], options: IdentifyOptions, machine: Machine) -> Identification:
    """The enrolled subjects who are nearest to each sequence of the sources."""
    output = options.output
    if options.fpir:
        options.refuse(["threshold"], "with `fpir`, which sets the threshold itself")
    if output and output.suffix.lower() in (".h5", ".hdf5"):
        raise UsageError(f"{output}: identify writes a table; name it .json, .csv or .txt")
    model = saved_model(options)
    method = None if model else the_method(options)

    new_sources = list(map(as_source, sources))
    if options.allow_empty:
        new_sources = [source for source in new_sources if not _is_empty_folder(source, machine)]
    enrolled_sources = list(map(as_source, flattened([options.enrolled])))
    reading = ReadOptions.of(options, method_settings=method.template_settings if method else {})
    for_new, for_enrolled = _share_out(reading, new_sources, enrolled_sources, machine)

    required = TemplateSpec.of(model) if model else None
    enrolled = open_sources(enrolled_sources, for_enrolled, machine, required)
    require_whole(enrolled)
    new = enrolled.take(np.zeros(0, int))
    if new_sources:
        new = open_sources(new_sources, for_new, machine, TemplateSpec.of(enrolled))
        new.require_columns(enrolled.value_columns, enrolled.name)

    if enrolled.card and options.method is None:  # Features are matched as they are.
        reason = f"to the features in {enrolled.name} without `method`"
        options.refuse(options.fitting_options(), reason)
    elif method:
        model = fit_model(enrolled, method, None, machine)
    matching = options.given("top", "threshold", "fpir", "classifier", "metric")
    answers = verdicts.identify(new, enrolled, model, machine, **matching)
    if caution := too_few_enrolled(answers):
        machine.console.warn(caution)

    result = Identification(asdict(answers), candidate_sheet(answers))
    if output:
        format = options.format or _FORMAT_OF_ENDING.get(output.suffix.lower(), "text")
        with whole_or_nothing(output) as path:
            path.write_bytes(result.table(format).encode())
    return result


def _is_empty_folder(source: Source, machine: Machine) -> bool:
    return isinstance(source, Path) and source.is_dir() and list_source(source, machine).is_empty


def _share_out(
    options: ReadOptions, new: list[Source], enrolled: list[Source], machine: Machine
) -> tuple[ReadOptions, ReadOptions]:
    """How to read the new walks, and the enrolled ones. An option reaches each that can take it."""
    for_new, for_enrolled = replace(options, labelled=False, needs_rows=False), options
    raw_new = [s for s in new if isinstance(s, Path) and kind_of_source(s, options.values) == RAW]
    if RAW not in [kind_of_source(source, options.values) for source in enrolled]:
        for_enrolled = for_enrolled.for_stored_rows()
    elif not raw_new:
        for_new = for_new.for_stored_rows()
    if not options.select or not new:
        return for_new, for_enrolled

    # A selector picks among the new walks if they have labels, and else among the enrolled.
    new_have_labels = len(raw_new) < len(new)
    if not new_have_labels:
        new_have_labels = any(each.labels for each in scan(raw_new[0], for_new, machine).sequences)
    if new_have_labels or options.select.labels == {"sequence"}:
        return for_new, replace(for_enrolled, select=None)
    return replace(for_new, select=None), for_enrolled
