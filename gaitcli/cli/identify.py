"""The command `gaitcli identify`."""

from typing import Any

import click

from gaitcli.cli import options
from gaitcli.cli.printing import print_result


@click.command("identify", cls=options.Command)
@options.sources
@click.option("--enrolled", type=options.FILE, required=True, help="The known subjects.")
@options.model()
@click.option("--top", metavar="N", help="Subjects to list. [default: 5]")
@click.option("--threshold", metavar="X", help="No match beyond this distance.")
@options.output_format(*options.FORMATS)
@options.matching
@options.learning
@options.reading
@options.running
def command(sources: tuple[str, ...], style: str, **given: Any) -> None:
    """Rank the enrolled subjects for new, unlabelled sequences.

    A rank is a candidate, not a proof of identity. Without --model, the method is fitted to the
    enrolled templates.
    """
    from gaitcli.api.stages import identify

    print_result(identify(sources, **options.given(given)).table(style))
