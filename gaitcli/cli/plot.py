from typing import Any

import click

from gaitcli.cli import options

FIGURES = ("sheet", "axes", "features", "cmc", "roc", "det", "views", "components")


@click.command("plot")
@options.sources
@options.output("The picture to write: .png, .svg or .pdf.")
@click.option("--figure", type=click.Choice(FIGURES), help="[default: the one that suits the file]")
@options.reading
@options.running
def command(**given: Any) -> None:
    """Draw templates, a model's axes, features or results."""
    from gaitcli.cli.start import invocation

    with invocation(given, "picture") as call:
        from gaitcli.pipeline.plotting import plot

        plot(call.sources, given["output"], given["figure"], call.reading(), call.machine)
