from typing import Any

import click

from gaitcli.cli import options, values


@click.command("templates")
@options.sources
@options.output("The templates file to write.")
@options.reading
@options.protocol
@options.switch("--update", "Reuse the unchanged sequences of the last or an interrupted run.")
@click.option("--shard", type=values.Parsed("I/N", values.shard), help="Do one of N shares.")
@options.running
def command(**given: Any) -> None:
    """Turn silhouettes into templates."""
    from gaitcli.cli.start import invocation

    with invocation(given, "templates") as call:
        from dataclasses import replace

        from gaitcli.pipeline.sources import open_sources
        from gaitcli.store.rows_file import write_templates
        from gaitcli.store.spool import spool_beside

        with spool_beside(given["output"]) as spool:
            data = open_sources(call.sources, call.reading(), call.machine, spool=spool)
            data = replace(data, protocol=call.protocol(data.protocol))
            write_templates(given["output"], data, call.machine)
