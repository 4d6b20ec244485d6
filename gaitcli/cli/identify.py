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
        from gaitcli.cli.identification import identify_sources

        identify_sources(call)
