from typing import Any

import click

from gaitcli.cli import options


@click.command("project")
@options.sources
@options.output("The features file to write.")
@options.model(required=True)
@options.reading
@options.running
def command(**given: Any) -> None:
    """Turn templates into features with a model."""
    from gaitcli.cli.start import invocation

    with invocation(given, "features") as call:
        from gaitcli.pipeline.projecting import project

        model = call.model()
        assert model
        project(given["output"], call.data("templates", model=model), model, call.machine)
