"""The command `gaitcli plot`."""

from typing import Any

import click

from gaitcli.cli import options


@click.command("plot", cls=options.Command)
@options.sources
@options.output("The picture to write: .png, .svg or .pdf.")
@click.option("--figure", metavar="NAME", help="{}. [default: the one that suits the file]")
@options.reading
@options.running
def command(sources: tuple[str, ...], **given: Any) -> None:
    """Draw one walk, templates, the axes of a model, features or results.

    \b
    Examples:
      gaitcli plot templates.h5 -o sheet.png
      gaitcli plot sample_data/001/nm-01/090 --figure walk -o walk.png
      gaitcli plot results.h5 --figure cmc -o cmc.pdf
    """
    from gaitcli.stages.info import plot

    plot(sources, **options.given(given))
