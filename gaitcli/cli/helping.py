"""The help of a command: options in titled groups, with the names from gaitcli's tables."""

import textwrap
from collections.abc import Iterable
from typing import Any

import click
from click.shell_completion import CompletionItem

from gaitcli.methods import METHODS, method_class

GROUP = "help_group"  # The attribute of an option that holds the title of its group.
RUNNING = "Running"

# Where the values of an option are listed. They take the place of {} in its help.
_TABLES = {
    "method": "gaitcli.methods:METHODS",
    "kind": "gaitcli.templates.kinds:KINDS",
    "metric": "gaitcli.methods.metrics:METRICS",
    "classifier": "gaitcli.methods.gallery:CLASSIFIERS",
    "figure": "gaitcli.reports.figures:FIGURES",
}
# These lists are long, so each has a section of its own. Their options also take files.
_SECTIONS = {
    "protocol": ("Protocols", "gaitcli.evaluation.protocol:built_in_protocols"),
    "layout": ("Layouts", "gaitcli.datasets.layouts:presets"),
}


def _names(place: str) -> list[str]:
    from pkgutil import resolve_name

    table = resolve_name(place)
    return list(table() if callable(table) else table)


class _Listed(click.ParamType):
    """Any text, which the shell completes from a table. `gaitcli.api` checks it."""

    name = "text"

    def __init__(self, place: str) -> None:
        self._place = place

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        """The names that fit the last item of a list, or else files."""
        head, comma, start = incomplete.rpartition(",")
        fitting = [name for name in _names(self._place) if name.startswith(start)]
        items = [CompletionItem(head + comma + name) for name in fitting]
        return items or [CompletionItem(incomplete, type="file")]


class Command(click.Command):
    """A command whose options are completed from gaitcli's tables, once they are needed.

    The list of commands does without them, which keeps `gaitcli --help` quick.
    """

    _complete = False

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """With the names in each table, and an option for each parameter of each method."""
        if not self._complete:
            self._complete = True
            for place, parameter in reversed(list(enumerate(self.params))):
                name = parameter.name or ""
                if isinstance(parameter, click.Option) and name in _TABLES:
                    parameter.help = (parameter.help or "").format(", ".join(_names(_TABLES[name])))
                    parameter.type = _Listed(_TABLES[name])
                if name in _SECTIONS:
                    parameter.type = _Listed(_SECTIONS[name][1])
                if name == "method":
                    own = _method_options()
                    for option in own:
                        setattr(option, GROUP, getattr(parameter, GROUP, None))
                    self.params[place + 1 : place + 1] = own
        return super().get_params(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The command's own options, then each group, then the long lists of names."""
        groups: dict[str, list[tuple[str, str]]] = {"Options": []}
        parameters = self.get_params(ctx)
        for parameter in parameters:
            record = parameter.get_help_record(ctx)
            if record and isinstance(parameter, click.Option):
                title = RUNNING if "--help" in parameter.opts else getattr(parameter, GROUP, None)
                groups.setdefault(title or "Options", []).append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)
        for name, (title, place) in _SECTIONS.items():
            if any(parameter.name == name for parameter in parameters):
                _write_names(formatter, f"{title} for --{name}", _names(place))


def _write_names(formatter: click.HelpFormatter, title: str, names: Iterable[str]) -> None:
    # click would break a name at its hyphen.
    lines = textwrap.wrap(", ".join(names), formatter.width - 2, break_on_hyphens=False)
    with formatter.section(title):
        formatter.write("".join(f"  {line}\n" for line in lines))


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
