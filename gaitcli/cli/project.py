"""The command `gaitcli project`."""

from typing import Any

import click

from gaitcli.cli import options


@click.command("project", cls=options.Command)
@options.sources
@options.output("The features file to write.")
@options.model(required=True)
@options.reading
@options.running
def command(sources: tuple[str, ...], **given: Any) -> None:
    """Turn templates into features with a model.

    A SOURCE is raw data or templates. Raw data gets the template settings that the model remembers.

    \b
    Example:
      gaitcli project templates.h5 --model model.h5 -o features.h5
    """
    from gaitcli.stages.api import project

    project(sources, **options.given(given))
