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
@click.option("--shard", metavar="I/N", help="Do one of N shares.")
@options.running
def command(sources: tuple[str, ...], **given: Any) -> None:
    """Turn silhouettes into templates."""
    from gaitcli.api.stages import load

    load(sources, **options.given(given))
