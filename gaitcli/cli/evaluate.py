"""The command `gaitcli evaluate`."""

from typing import Any

import click

from gaitcli.cli import options
from gaitcli.cli.printing import print_result


@click.command("evaluate", cls=options.Command)
@options.sources
@options.grouped(
    "What to report",
    options.output_format(*options.FORMATS),
    click.option(
        "--names",
        metavar="LIST",
        help="A name for each run, or for each source, as in 'LDA,Ours'. "
        "[default: the method and what differs]",
    ),
    click.option(
        "--ranks", metavar="LIST", help="The ranks to report. [default: the protocol's, or 1,5]"
    ),
    options.switch("--ranks-only", "Leave out mAP, mINP, verification and intervals."),
)
@options.grouped(
    "Files to write",
    options.output("A results file, for later tables, figures and comparisons.", required=False),
    click.option("--report", type=options.FILE, help="A self-contained HTML page."),
    click.option(
        "--pictures",
        type=options.FILE,
        help="Take the report's pictures from these templates, if SOURCE has none.",
    ),
    click.option("--matches", type=options.FILE, help="The best matches of each probe, as CSV."),
    click.option("--top", metavar="N", help="How many matches --matches lists. [default: 5]"),
    click.option(
        "--scores", type=options.FILE, help="A folder of scores for pyeer and bob.measure."
    ),
)
@options.splitting
@options.grouped(
    options.SPLITTING,
    click.option(
        "--probe",
        multiple=True,
        metavar="NAME:SELECTOR",
        help="A set of test sequences to go with --gallery; repeatable.",
    ),
    click.option(
        "--axis",
        metavar="LABEL",
        help="Match against each value of this label separately, as in a view table.",
    ),
    click.option(
        "--unmated",
        metavar="RULE",
        help="What to do with probes of people who are not enrolled: leave-out or miss.",
    ),
    click.option(
        "--per-subject",
        metavar="K",
        help="Split at random, with K walks of each subject enrolled. [default: 3]",
    ),
    click.option("--repeats", metavar="N", help="How many random splits to make. [default: 10]"),
)
@options.learning
@options.grouped("Learning", options.model())
@options.matching
@options.reading
@options.running
def command(sources: tuple[str, ...], style: str, **given: Any) -> None:
    """Score probes against a gallery, or compare runs.

    A SOURCE is raw data, templates, features or results. The gallery holds the enrolled
    sequences, the probes are the test sequences, and a protocol says which are which.

    Lists make a sweep, with a run for each combination. --method, its parameters, --kind, --seed,
    --classifier and --metric take them, and whole numbers may be ranges such as 1-14 or 10-100:10.

    \b
    Examples:
      gaitcli evaluate sample_data
      gaitcli evaluate sample_data --method lda,robust --format latex
      gaitcli evaluate sample_data --method pca --components 1-14 -o sweep.h5
      gaitcli evaluate lda.h5 embeddings.npz --names 'LDA,Ours'
    """
    from gaitcli.stages.api import evaluate

    results = evaluate(sources, **options.given(given))
    # Under --quiet the table is the only result unless it went to a file.
    if not (given["quiet"] and style == "text" and (given["output"] or given["report"])):
        print_result(results.table(style))
