"""The command `gaitcli templates`."""

from typing import Any

import click

from gaitcli.cli import options


@click.command("templates", cls=options.Command)
@options.sources
@options.output("The templates file to write.")
@options.reading
@options.protocol
@options.switch("--update", "Reuse the unchanged sequences of the last or an interrupted run.")
@click.option("--shard", metavar="I/N", help="Build only share I of N, to be joined later.")
@options.running
def command(sources: tuple[str, ...], **given: Any) -> None:
    """Turn silhouettes into templates.

    A SOURCE is a folder, archive or manifest of silhouettes, or templates files to join. A template
    is one picture that sums up a walk, such as its gait energy image (gei).

    \b
    Examples:
      gaitcli templates sample_data -o templates.h5
      gaitcli templates walks --layout '{subject}/{take}' --kind agi -o templates.h5
    """
    from gaitcli.stages.api import load

    load(sources, **options.given(given))
