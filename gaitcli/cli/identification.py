"""The steps of the `identify` command."""

from dataclasses import replace

from gaitcli.cli.invocation import METHOD_OPTIONS, Invocation, print_result
from gaitcli.data import card_of
from gaitcli.pipeline.accounting import require_whole
from gaitcli.pipeline.identifying import identify
from gaitcli.pipeline.sources import Reading, Required, find, is_stage_file, open_sources
from gaitcli.reports.candidates import candidate_sheet
from gaitcli.reports.formats import render

_KINDS = ("templates", "features")


def identify_sources(call: Invocation) -> None:
    options, model, method = call.options, call.model(), call.method()
    for_new, for_enrolled = _readings(call)
    required = Required.by(model) if model else None
    enrolled = open_sources([options["enrolled"]], for_enrolled, call.machine, _KINDS, required)
    require_whole(enrolled)
    if card := card_of(enrolled, model):
        call.refuse(METHOD_OPTIONS, f"to {enrolled.name}, which already holds features")
        method = card.method
    new = open_sources(call.sources, for_new, call.machine, _KINDS, Required.like(enrolled))
    chosen = call.given("classifier", "metric", "threshold")
    record = identify(new, enrolled, model, method, call.machine, options["top"], **chosen)
    print_result(render(record, candidate_sheet(record), options["style"]))


def _readings(call: Invocation) -> tuple[Reading, Reading]:
    """How to read the new walks, and the enrolled ones. Each option reaches all that it can."""
    for_enrolled = call.reading()
    for_new = replace(for_enrolled, labelled=False)
    new_files = [is_stage_file(source) for source in call.sources]
    if is_stage_file(call.options["enrolled"]):
        for_enrolled = for_enrolled.for_files()
    elif all(new_files):
        for_new = for_new.for_files()
    if not for_new.select:
        return for_new, for_enrolled
    # A selector picks among the new walks if they have labels, and else among the enrolled.
    labelled = any(new_files) or any(
        sequence.labels for sequence in find(call.sources[0], for_new, call.machine).sequences
    )
    if labelled or for_new.select.labels == {"sequence"}:
        return for_new, replace(for_enrolled, select=None)
    return replace(for_new, select=None), for_enrolled
