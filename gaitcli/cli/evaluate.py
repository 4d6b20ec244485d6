from typing import Any

import click
from click import option

from gaitcli.cli import options, values
from gaitcli.cli.options import COUNT, FILE
from gaitcli.settings import MOST_REPEATS


@click.command("evaluate")
@options.sources
@options.output("Also write a results file.", required=False)
@options.output_format(*options.FORMATS)
@options.model()
@options.splitting
@option("--probe", multiple=True, metavar="NAME:SELECTOR", help="A probe set; may be repeated.")
@option("--axis", metavar="LABEL", help="Match against each value of this label separately.")
@option("--unmated", type=click.Choice(["leave-out", "miss"]), help="Probes with no gallery mate.")
@option(
    "--per-subject",
    type=click.IntRange(1, MOST_REPEATS),
    help="Repeated splits: sequences to enrol. [default: 3]",
)
@option(
    "--repeats",
    type=click.IntRange(1, MOST_REPEATS),
    help="Repeated splits: how many. [default: 10]",
)
@options.learning
@options.matching
@option("--ranks", type=values.Parsed("list", values.rank, many=True), help="[default: 1,5]")
@options.switch("--ranks-only", "Leave out mAP, verification and intervals.")
@option("--report", type=FILE, help="Write a self-contained HTML page.")
@option("--pictures", type=FILE, help="A templates file, for a report on features or results.")
@option("--matches", type=FILE, help="Write each probe's best matches as CSV.")
@option("--top", type=COUNT, help="Matches to list. [default: 5]")
@option("--scores", type=FILE, help="Write scores for pyeer and bob.measure into this folder.")
@options.reading
@options.running
def command(**given: Any) -> None:
    """Score probes against a gallery, or compare results files.

    Lists, as in --method pca,lda --components 10,20,40, make a sweep.
    """
    from gaitcli.cli.start import invocation

    with invocation(given, "results") as call:
        from gaitcli.cli.evaluation import evaluate

        evaluate(call)
