"""The command `gaitcli evaluate`."""

from typing import Any

import click

from gaitcli.cli import options
from gaitcli.cli.printing import print_result


@click.command("evaluate", cls=options.Command)
@options.sources
@options.output("Also write a results file.", required=False)
@options.output_format(*options.FORMATS)
@options.model()
@options.splitting
@click.option("--probe", multiple=True, metavar="NAME:SELECTOR", help="A probe set; repeatable.")
@click.option("--axis", metavar="LABEL", help="Match against each value of this label separately.")
@click.option("--unmated", metavar="RULE", help="Probes with no gallery mate: leave-out or miss.")
@click.option("--per-subject", metavar="K", help="Repeated splits: walks to enrol. [default: 3]")
@click.option("--repeats", metavar="N", help="Repeated splits: how many. [default: 10]")
@options.learning
@options.matching
@click.option(
    "--ranks", metavar="LIST", help="The ranks to report. [default: the protocol's, or 1,5]"
)
@options.switch("--ranks-only", "Leave out mAP, mINP, verification and intervals.")
@click.option("--report", type=options.FILE, help="Write a self-contained HTML page.")
@click.option("--pictures", type=options.FILE, help="Templates, for a report on later stages.")
@click.option("--matches", type=options.FILE, help="Write the best matches of each probe as CSV.")
@click.option("--top", metavar="N", help="Matches to list. [default: 5]")
@click.option("--scores", type=options.FILE, help="A folder for scores, for pyeer and bob.measure.")
@options.reading
@options.running
def command(sources: tuple[str, ...], style: str, **given: Any) -> None:
    """Score probes against a gallery, or compare results files.

    Lists, as in --method pca,lda --components 10,20,40, make a sweep.
    """
    from gaitcli.api.stages import evaluate

    results = evaluate(sources, **options.given(given))
    # Under --quiet the table is the only result unless it went to a file.
    if not (given["quiet"] and style == "text" and (given["output"] or given["report"])):
        print_result(results.table(style))
