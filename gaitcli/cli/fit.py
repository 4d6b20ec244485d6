"""The command `gaitcli fit`."""

from typing import Any

import click

from gaitcli.cli import options


@click.command("fit", cls=options.Command)
@options.sources
@options.output("The model file to write.")
@options.learning
@options.splitting
@options.reading
@options.running
def command(sources: tuple[str, ...], **given: Any) -> None:
    """Learn a subspace from the training set."""
    from gaitcli.api.stages import fit

    fit(sources, **options.given(given))
