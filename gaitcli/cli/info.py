"""The command `gaitcli info`."""

from typing import Any

import click

from gaitcli.cli import options
from gaitcli.cli.printing import print_result


@click.command("info", cls=options.Command)
@options.sources
@options.output_format("text", "json")
@options.finding
@options.running
def command(sources: tuple[str, ...], style: str, **given: Any) -> None:
    """Say what a folder or a file holds."""
    from gaitcli.api.inspecting import info

    print_result(info(sources, style, **options.given(given)))
