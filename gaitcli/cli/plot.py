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
    """Draw templates, the axes of a model, features or results."""
    from gaitcli.api.inspecting import plot

    plot(sources, **options.given(given))
