"""The command `gaitcli silhouettes`."""

from typing import Any

import click

from gaitcli.cli import options


@click.command("silhouettes", cls=options.Command)
@options.sources
@options.output("The folder to write.")
@click.option(
    "--format",
    type=click.Choice(("png", "opengait")),
    help="A folder of PNG files for each walk, or OpenGait's pickles. [default: png]",
)
@options.reading
@options.running
def command(sources: tuple[str, ...], **given: Any) -> None:
    """Write the cleaned, aligned frames of videos or masks.

    The folder is a SOURCE, and gives the same templates as the one that it was made from. With
    --no-align, it holds the masks of whole frames instead. An earlier folder is replaced only if
    nothing in it has changed.

    \b
    Examples:
      gaitcli silhouettes videos --layout '{subject}_{take}' -o masks
      gaitcli silhouettes sample_data --format opengait -o pickles
    """
    from gaitcli.stages.silhouettes import silhouettes

    silhouettes(sources, **options.given(given))
