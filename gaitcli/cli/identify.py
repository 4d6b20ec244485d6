from typing import Any

import click

from gaitcli.cli import options, values


@click.command("identify")
@options.sources
@click.option("--enrolled", type=options.FILE, required=True, help="The known subjects.")
@options.model()
@click.option("--top", type=options.COUNT, default=5, help="Subjects to list. [default: 5]")
@click.option("--threshold", type=values.number(0), help="No match beyond this distance.")
@options.output_format(*options.FORMATS)
@options.matching
@options.learning
@options.reading
@options.running
def command(**given: Any) -> None:
    """Rank the enrolled subjects for new, unlabelled sequences.

    A rank is a candidate, not a proof of identity. Without --model, the method is fitted to the
    enrolled templates.
    """
    from gaitcli.cli.start import invocation

    with invocation(given) as call:
        from dataclasses import replace

        from gaitcli.cli.invocation import METHOD_OPTIONS, print_result
        from gaitcli.data import card_of
        from gaitcli.pipeline.identifying import identify
        from gaitcli.pipeline.sources import (
            Reading,
            Required,
            is_stage_file,
            open_sources,
            require_whole,
        )
        from gaitcli.reports.candidates import candidate_sheet
        from gaitcli.reports.formats import render
        from gaitcli.settings import MatchSettings

        model, method, kinds = call.model(), call.method(), ("templates", "features")
        reading = call.reading()
        # The template options describe an enrolled folder too; a file has its own.
        own = reading.given if not is_stage_file(given["enrolled"]) else call.given("gabor")
        required = Required.by(model) if model else None
        enrolled = open_sources([given["enrolled"]], Reading(own), call.machine, kinds, required)
        require_whole(enrolled)
        card = card_of(enrolled, model)
        if card:
            call.refuse(METHOD_OPTIONS, f"to {enrolled.name}, which already holds features")
            method = card.method
        reading = replace(reading, labelled=False)
        new = open_sources(call.sources, reading, call.machine, kinds, Required.like(enrolled))
        matching = MatchSettings.for_method(method.method, given["classifier"], given["metric"])
        record = identify(
            new, enrolled, model, method, matching, given["top"], given["threshold"], call.machine
        )
    print_result(render(record, candidate_sheet(record), given["style"]))
