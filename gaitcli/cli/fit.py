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
    """Learn a model from the training set.

    A SOURCE is raw data, templates or features. The model turns templates into features, in which
    one person's walks lie close together.

    \b
    Examples:
      gaitcli fit templates.h5 -o model.h5
      gaitcli fit sample_data --method lda --train 'condition=nm take=1-4' -o model.h5
    """
    from gaitcli.stages.api import fit

    fit(sources, **options.given(given))
