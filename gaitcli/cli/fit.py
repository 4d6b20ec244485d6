from typing import Any

import click

from gaitcli.cli import options


@click.command("fit")
@options.sources
@options.output("The model file to write.")
@options.learning
@options.splitting
@options.reading
@options.running
def command(**given: Any) -> None:
    """Learn a subspace from the training set."""
    from gaitcli.cli.start import invocation

    with invocation(given) as call:
        from gaitcli.pipeline.fitting import fit_model
        from gaitcli.pipeline.sources import require_whole

        method = call.method()
        call.check_protocol()
        data = call.data("templates")
        require_whole(data)
        call.check_selectors(data)
        fit_model(given["output"], data, call.protocol(data.protocol), method, call.machine)
