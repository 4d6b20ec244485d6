"""The command `gaitcli info`."""

from typing import Any

import click

from gaitcli.cli import options
from gaitcli.cli.printing import print_result


@click.command("info", cls=options.Command)
@options.sources
@options.switch("--sequences", "List each sequence with its frames, passes, cycle and quality.")
@click.option("--holding", metavar="SUBJECTS", help="Say which of the files hold these people.")
@options.output_format(*options.FORMATS)
@options.reading
@options.running
def command(sources: tuple[str, ...], style: str, **given: Any) -> None:
    """Say what a folder or a file holds.

    \b
    Examples:
      gaitcli info sample_data
      gaitcli info templates.h5 --sequences --select 'quality<0.6'
      gaitcli info *.h5 --holding 003
    """
    from gaitcli.stages.info import info

    print_result(info(sources, style, **options.given(given)))
