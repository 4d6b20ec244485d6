"""The command `gaitcli identify`."""

from typing import Any

import click

from gaitcli.cli import options
from gaitcli.cli.printing import print_result


@click.command("identify", cls=options.Command)
@options.sources
@click.option("--enrolled", type=options.FILE, required=True, help="The known subjects.")
@options.model()
@click.option("--fpir", metavar="RATE", help="Turn strangers away, but for this share, as in 0.01.")
@options.switch("--allow-empty", "Succeed without a word if the folder holds no walk.")
@options.output("Also write the answers, in --format or by the ending.", required=False)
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
    enrolled templates. --fpir takes N enrolled people for a rate of 1/(N*N), and at least four.

    \b
    Examples:
      gaitcli identify inbox --enrolled lab.h5 --fpir 0.01
      gaitcli identify inbox --enrolled lab.h5 --fpir 0.05 --allow-empty -q -o answers.json
    """
    from gaitcli.stages.api import identify

    answers = identify(sources, format=None if style == "text" else style, **options.given(given))
    is_needless = (given["quiet"] and given["output"]) or not answers.summary["sequences"]
    if style != "text" or not is_needless:
        print_result(answers.table(style))
