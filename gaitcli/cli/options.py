"""Options that several commands share, each declared once. `gaitcli.api` parses their values."""

from collections.abc import Callable
from typing import Any

import click
from click import option

from gaitcli.cli.helping import GROUP, RUNNING
from gaitcli.cli.helping import Command as Command
from gaitcli.methods import DEFAULT_METHOD

Decorator = Callable[[Any], Any]
FILE = click.Path(readable=False)
FORMATS = ("text", "json", "csv", "markdown", "latex")


def together(*decorators: Decorator) -> Decorator:
    """Several decorators as one."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def grouped(title: str, *decorators: Decorator) -> Decorator:
    """Options that the help lists under `title`. Those of no group come first, as "Options"."""

    def apply(function: Any) -> Any:
        before = len(getattr(function, "__click_params__", ()))
        function = together(*decorators)(function)
        for parameter in function.__click_params__[before:]:
            vars(parameter).setdefault(GROUP, title)
        return function

    return apply


def switch(name: str, text: str) -> Decorator:
    """An option without a value."""
    return option(name, is_flag=True, help=text)


def selector(name: str, text: str) -> Decorator:
    """An option that takes a selector. Of two, click would silently keep the second."""

    def only_one(context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(values) > 1:
            raise click.UsageError(f"{name} is given twice; put all terms in one pair of quotes")
        return values[0] if values else None

    return option(name, metavar="SELECTOR", multiple=True, callback=only_one, help=text)


def output(text: str, required: bool = True) -> Decorator:
    """The file that a command writes."""
    return option("-o", "--output", type=FILE, required=required, help=text)


def model(required: bool = False) -> Decorator:
    """A fitted model to use."""
    return option("--model", type=FILE, required=required, help="Use this model, written by `fit`.")


def output_format(*formats: str) -> Decorator:
    """The form in which a command prints its result."""
    choice, words = click.Choice(formats), "How to print the result. [default: text]"
    return option("--format", "style", type=choice, default="text", help=words)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Of the values that click passes to a command, those that were typed."""
    return {name: value for name, value in options.items() if value not in (None, False, ())}


sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=FILE)

finding = grouped(
    "Finding sequences",
    option(
        "--layout",
        metavar="LAYOUT",
        help="How paths give labels: a layout listed below, a TOML file or a pattern like "
        "'{subject}/{take}'. [default: recognised]",
    ),
    selector("--select", "Use only these sequences, as in 'condition=nm take=1-4'."),
    option(
        "--values",
        metavar="COLUMNS",
        help="The columns of a CSV file that are values, by name or as FIRST:LAST. "
        "All others are labels.",
    ),
    option(
        "--kind",
        metavar="KIND",
        help="The template: {}, or your own FILE.py:FUNCTION. [default: gei, or the preset's]",
    ),
)

_building = grouped(
    "Building templates from frames",
    switch("--gabor", "Replace each template by its 40 Gabor magnitudes."),
    option("--size", metavar="HxW", help="The height and width of a template. [default: 128x88]"),
    switch("--aligned", "The frames are already cropped and centred; leave them so."),
    option(
        "--centre", metavar="PART", help="Centre each frame on the `upper` half, `head` or `body`."
    ),
    switch("--no-isolate", "Keep specks, and frames that show only a fragment."),
    switch("--keep-blank", "Count blank frames in the average instead of dropping them."),
    switch("--keep-cut", "Keep walkers cut by the side of the picture."),
    switch("--no-align", "Scale the whole frame instead of the walker."),
    switch("--no-mirror", "Leave walkers facing the way they walked."),
    option(
        "--cycle-frames",
        metavar="N",
        help="Fix the length of a gait cycle, in frames. [default: measured]",
    ),
    option("--cycle-overlap", metavar="X", help="Let cycles overlap by this share. [default: 0]"),
    option("--frame-step", metavar="N", help="Use every Nth frame."),
    option(
        "--min-frames", metavar="N", help="Skip sequences with fewer usable frames. [default: 4]"
    ),
    option(
        "--mask-level",
        metavar="X",
        help="Accept soft masks, and cut them at this share of their contrast.",
    ),
    option(
        "--array", metavar="NAME", help="The array that holds the frames, in files with several."
    ),
    option(
        "--frame-axis",
        metavar="AXIS",
        help="Whether time is the `first` or `last` axis of such an array.",
    ),
    switch("--strict", "Fail on any file left unread or listed value left unmatched."),
)

_segmenting = grouped(
    "Finding the walker in videos",
    option(
        "--segmenter",
        metavar="NAME",
        help="`median` subtracts the background, and `none` takes the frames as masks. "
        "[default: by what the video shows]",
    ),
    option("--video-side", metavar="N", help="Scale the shorter side down to this. [default: 240]"),
    option(
        "--video-sensitivity",
        metavar="X",
        help="Higher finds fainter clothes, and more noise. [default: 1]",
    ),
)

reading = together(finding, _building, _segmenting)

SPLITTING = "Splitting into training set, gallery and probes"

protocol = option(
    "--protocol",
    metavar="PROTOCOL",
    help="The split: a protocol listed below, or a TOML file. "
    "[default: the layout's, or else leave-one-out]",
)

splitting = grouped(
    SPLITTING,
    protocol,
    option("--split", type=FILE, help="A JSON file with TRAIN_SET, TEST_SET and PROBE_SET."),
    selector("--train", "The sequences to learn from. [default: the protocol's]"),
    selector("--gallery", "The enrolled sequences, in place of a protocol."),
    selector("--test", "Limit the gallery and the probes to these."),
)

learning = grouped(
    "Learning",
    option(
        "--method",
        metavar="METHOD",
        help="What to learn: {}, or your own FILE.py:CLASS or MODULE:CLASS. "
        f"[default: {DEFAULT_METHOD}]",
    ),
    option(
        "--param",
        multiple=True,
        metavar="NAME=VALUE",
        help="An argument for your own class's constructor; repeatable.",
    ),
    option("--seed", metavar="N", help="The seed of all that is drawn at random. [default: 0]"),
)

matching = grouped(
    "Matching",
    option(
        "--classifier",
        metavar="NAME",
        help="How a subject's gallery templates give one distance: {}. [default: by method]",
    ),
    option(
        "--metric",
        metavar="NAME",
        help="The distance between two features: {}. [default: by method]",
    ),
)

running = grouped(
    RUNNING,
    option("-j", "--jobs", metavar="N", help="Cores to use. [default: all allowed]"),
    option("--memory", metavar="SIZE", help="The memory to work in, such as 500M. [default: 1G]"),
    option("--scheduler", metavar="ADDRESS", help="Run the work on this Dask scheduler."),
    option("-q", "--quiet", is_flag=True, help="Print no progress and no notes."),
)
