"""Options that several commands share, each declared once. None means "not given"."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click import Choice, IntRange, option

from gaitcli.cli import values
from gaitcli.cli.values import Parsed
from gaitcli.settings import CLASSIFIERS, DEFAULT_METHOD, KINDS, METHODS, METRICS

Decorator = Callable[[Any], Any]
FILE = click.Path(path_type=Path, readable=False)
COUNT = IntRange(1, values.MOST)
FORMATS = ("text", "json", "csv", "markdown", "latex")


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def switch(name: str, text: str) -> Decorator:
    """`--no-x` sets x to False, and any other switch sets its name to True."""
    target = name.removeprefix("--").removeprefix("no-").replace("-", "_")
    on = not name.startswith("--no-")
    return option(
        name, target, is_flag=True, help=text, callback=lambda _, __, set_: on if set_ else None
    )


def output(text: str, required: bool = True) -> Decorator:
    return option("-o", "--output", type=FILE, required=required, help=text)


def model(required: bool = False) -> Decorator:
    return option("--model", type=FILE, required=required, help="A model file from `fit`.")


def output_format(*formats: str) -> Decorator:
    return option("--format", "style", type=Choice(formats), default="text", help="[default: text]")


sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=FILE)
kind = option("--kind", type=Choice(KINDS), help="The template. [default: gei, or the preset's]")

finding = together(
    option("--layout", help="A preset, a TOML file or a pattern like '{subject}/{take}'."),
    option("--select", metavar="SELECTOR", help="Use only these, as in 'condition=nm take=1-4'."),
    kind,
)

reading = together(
    finding,
    switch("--gabor", "Replace each template by its 40 Gabor magnitudes."),
    option("--size", type=Parsed("HxW", values.size), help="Height x width. [default: 128x88]"),
    switch("--aligned", "The frames are already cropped and centred."),
    switch("--no-isolate", "Keep specks, and frames that show only a fragment."),
    switch("--keep-blank", "Average blank frames in."),
    switch("--keep-cut", "Keep walkers cut by the side of the picture."),
    switch("--no-align", "Scale the whole frame instead of the walker."),
    switch("--no-mirror", "Leave walkers facing the way they walked."),
    option(
        "--cycle-frames",
        type=IntRange(2, values.MOST),
        help="Frames in a cycle. [default: measured]",
    ),
    option("--cycle-overlap", type=values.number(0, 1), help="Share of a cycle. [default: 0]"),
    option("--frame-step", type=COUNT, help="Use every Nth frame."),
    option("--min-frames", type=COUNT, help="Skip shorter sequences. [default: 4]"),
    option("--mask-level", type=values.number(0.001, 1), help="Cut soft masks at this contrast."),
    switch("--strict", "Fail on any file left unread or listed value left unmatched."),
)

protocol = option("--protocol", help="A built-in protocol or a TOML file. [default: the data's]")

splitting = together(
    protocol,
    option("--train", metavar="SELECTOR", help="The training set. [default: the protocol's]"),
    option("--gallery", metavar="SELECTOR", help="The enrolled sequences."),
    option("--test", metavar="SELECTOR", help="Limit the gallery and the probes to these."),
)

learning = together(
    option(
        "--method",
        type=Parsed("name", values.method, many=True),
        help=f"{', '.join(METHODS)}. [default: {DEFAULT_METHOD}]",
    ),
    option(
        "--components",
        type=Parsed("K", values.components, many=True),
        help="Axes to keep: a count, or a share of the eigenvalue sum.",
    ),
    option(
        "--shrinkage",
        type=values.number(0, values.MOST),
        help="Add this times its mean diagonal to S_w.",
    ),
    option("--pca-components", type=COUNT, help="lda: solve in this many PCA axes. [default: all]"),
    option("--between-axes", type=COUNT, help="dlda: axes of S_b to keep. [default: all]"),
    switch("--no-whiten", "dlda: do not scale the axes."),
    option("--parts", type=IntRange(1, 10_000), help="rsm: random subspaces. [default: 200]"),
    option(
        "--seed", type=IntRange(0, 2**63 - 1), help="For all that is drawn at random. [default: 0]"
    ),
)

matching = together(
    option("--classifier", type=Choice(CLASSIFIERS), help="[default: by method]"),
    option("--metric", type=Choice(METRICS), help="[default: by method]"),
)

running = together(
    option("-j", "--jobs", type=IntRange(1, 1024), help="Cores to use. [default: all allowed]"),
    option("--memory", type=Parsed("size", values.memory), default="1G", help="[default: 1G]"),
    option("--scheduler", metavar="ADDRESS", help="Run the work on this Dask scheduler."),
    option("-q", "--quiet", is_flag=True, help="No progress or notes."),
)
