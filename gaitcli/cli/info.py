from typing import Any

import click

from gaitcli.cli import options


@click.command("info")
@options.sources
@options.output_format("text", "json")
@options.finding
@options.running
def command(**given: Any) -> None:
    """Say what a folder or any file of gaitcli's holds."""
    from gaitcli.cli.start import invocation

    with invocation(given) as call:
        from gaitcli.cli.invocation import print_result
        from gaitcli.pipeline.describing import describe
        from gaitcli.reports.contents import as_lines
        from gaitcli.reports.formats import as_json

        records = [describe(source, call.reading(), call.machine) for source in call.sources]
    if given["style"] == "json":
        print_result(as_json(records[0] if len(records) == 1 else records))
    else:
        print_result("\n".join(map(as_lines, records)))
