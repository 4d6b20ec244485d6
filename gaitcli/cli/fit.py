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

    with invocation(given, "model") as call:
        from gaitcli.pipeline.accounting import require_whole
        from gaitcli.pipeline.fitting import fit_model

        method = call.method()
        call.check_protocol()
        data = call.data("templates")
        require_whole(data)
        protocol = call.protocol(data.protocol)
        call.check_selectors(protocol.own_selectors() if protocol else [], data)
        fit_model(given["output"], data, protocol, method, call.machine)
