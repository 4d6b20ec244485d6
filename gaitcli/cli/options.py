"""Options that several commands share, each declared once. `gaitcli.api` parses their values."""

from collections.abc import Callable
from typing import Any

import click
from click import option

from gaitcli.subspaces import DEFAULT_METHOD, METHODS, method_class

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


def switch(name: str, text: str) -> Decorator:
    """An option without a value."""
    return option(name, is_flag=True, help=text)


def output(text: str, required: bool = True) -> Decorator:
    """The file that a command writes."""
    return option("-o", "--output", type=FILE, required=required, help=text)


def model(required: bool = False) -> Decorator:
    """A fitted model to use."""
    return option("--model", type=FILE, required=required, help="A model file from `fit`.")


def output_format(*formats: str) -> Decorator:
    """The form in which a command prints its result."""
    choice = click.Choice(formats)
    return option("--format", "style", type=choice, default="text", help="[default: text]")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Of the values that click passes to a command, those that were typed."""
    return {name: value for name, value in options.items() if value not in (None, False, ())}


class Command(click.Command):
    """A command whose options are completed from gaitcli's tables, once they are needed.

    The list of commands does without them, which keeps `gaitcli --help` quick.
    """

    _complete = False

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """With the names in each table, and an option for each parameter of each method."""
        if not self._complete:
            from pkgutil import resolve_name

            self._complete = True
            for place, parameter in reversed(list(enumerate(self.params))):
                if isinstance(parameter, click.Option) and parameter.name in _TABLES:
                    names = ", ".join(resolve_name(_TABLES[parameter.name]))
                    parameter.help = (parameter.help or "").format(names)
                if parameter.name == "method":
                    self.params[place + 1 : place + 1] = _method_options()
        return super().get_params(ctx)


_TABLES = {
    "method": "gaitcli.subspaces:METHODS",
    "kind": "gaitcli.templates.kinds:KINDS",
    "metric": "gaitcli.matching.metrics:METRICS",
    "classifier": "gaitcli.matching.gallery:CLASSIFIERS",
    "figure": "gaitcli.reports.figures:FIGURES",
}


def _method_options() -> list[click.Option]:
    from dataclasses import fields

    owners: dict[str, dict[str, Any]] = {}
    for method in METHODS:
        for field in fields(method_class(method)):
            if field.name != "seed":
                owners.setdefault(field.name, {})[method] = field
    options = []
    for name, by_method in owners.items():
        field, typed = next(iter(by_method.values())), name.replace("_", "-")
        is_switch = isinstance(field.default, bool)
        users = [
            method if is_switch or own.default is None else f"{method} (default {own.default})"
            for method, own in by_method.items()
        ]
        words = f"{field.metadata.get('help', '')} For {', '.join(users)}.".strip()
        if is_switch:
            prefix = "no-" if field.default else ""
            options.append(click.Option([f"--{prefix}{typed}"], is_flag=True, help=words))
        else:
            options.append(click.Option([f"--{typed}"], metavar="VALUE", help=words))
    return options


sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=FILE)

finding = together(
    option("--layout", help="A preset, a TOML file or a pattern like '{subject}/{take}'."),
    option("--select", metavar="SELECTOR", help="Use only these, as in 'condition=nm take=1-4'."),
    option(
        "--kind",
        metavar="KIND",
        help="The template: {}, or your own FILE.py:FUNCTION. [default: gei, or the preset's]",
    ),
)

reading = together(
    finding,
    switch("--gabor", "Replace each template by its 40 Gabor magnitudes."),
    option("--size", metavar="HxW", help="Height x width. [default: 128x88]"),
    switch("--aligned", "The frames are already cropped and centred."),
    option("--centre", metavar="PART", help="Centre frames on: upper (half) or head."),
    switch("--no-isolate", "Keep specks, and frames that show only a fragment."),
    switch("--keep-blank", "Average blank frames in."),
    switch("--keep-cut", "Keep walkers cut by the side of the picture."),
    switch("--no-align", "Scale the whole frame instead of the walker."),
    switch("--no-mirror", "Leave walkers facing the way they walked."),
    option("--cycle-frames", metavar="N", help="Frames in a cycle. [default: measured]"),
    option("--cycle-overlap", metavar="X", help="Share of a cycle. [default: 0]"),
    option("--frame-step", metavar="N", help="Use every Nth frame."),
    option("--min-frames", metavar="N", help="Skip shorter sequences. [default: 4]"),
    option("--mask-level", metavar="X", help="Cut soft masks at this contrast."),
    option("--array", metavar="NAME", help="The frames, in a file with several arrays."),
    option("--frame-axis", metavar="AXIS", help="In arrays of frames, time is: first or last."),
    switch("--strict", "Fail on any file left unread or listed value left unmatched."),
)

protocol = option("--protocol", help="A built-in protocol or a TOML file. [default: the data's]")

splitting = together(
    protocol,
    option("--split", type=FILE, help="A JSON file with TRAIN_SET, TEST_SET and PROBE_SET."),
    option("--train", metavar="SELECTOR", help="The training set. [default: the protocol's]"),
    option("--gallery", metavar="SELECTOR", help="The enrolled sequences."),
    option("--test", metavar="SELECTOR", help="Limit the gallery and the probes to these."),
)

learning = together(
    option(
        "--method",
        metavar="METHOD",
        help=f"{{}}, or your own FILE.py:CLASS or MODULE:CLASS. [default: {DEFAULT_METHOD}]",
    ),
    option(
        "--param", multiple=True, metavar="NAME=VALUE", help="For your own class's constructor."
    ),
    option("--seed", metavar="N", help="For all that is drawn at random. [default: 0]"),
)

matching = together(
    option("--classifier", metavar="NAME", help="{}. [default: by method]"),
    option("--metric", metavar="NAME", help="{}. [default: by method]"),
)

running = together(
    option("-j", "--jobs", metavar="N", help="Cores to use. [default: all allowed]"),
    option("--memory", metavar="SIZE", help="The memory to work in. [default: 1G]"),
    option("--scheduler", metavar="ADDRESS", help="Run the work on this Dask scheduler."),
    option("-q", "--quiet", is_flag=True, help="No progress or notes."),
)
