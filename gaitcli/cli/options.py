"""From the declared options of a stage to a click command, with its help and its completion."""

import re
import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

if TYPE_CHECKING:
    from gaitcli.core.declarations import Option, Options

_MENTION = re.compile(r"""`(\w+)(?:=('[^`]*'|"[^`]*"|[\w.]+))?`""")
_PLAIN_VALUE = re.compile(r"['\"]([\w./:,-]+)['\"]")


def as_typed(text: str) -> str:
    """`text` with each option in backticks as it is typed: `kind='image'` becomes --kind image."""

    def typed(mention: re.Match[str]) -> str:
        name, value = mention[1].replace("_", "-"), mention[2]
        if value is None:
            return f"--{name}"
        if value == "False":
            return f"--no-{name}"
        plain = _PLAIN_VALUE.fullmatch(value)
        return f"--{name} {plain[1] if plain else value}"

    return _MENTION.sub(typed, text)


class StageCommand(click.Command):
    """A command that takes SOURCE... and a stage's options. Its callback gets them as keywords.

    The options are made when they are first needed, which keeps `gaitcli --help` quick.
    """

    @property
    def options_class(self) -> "type[Options]":
        """The options of the stage of this name."""
        from gaitcli.stages.options import BY_COMMAND

        return BY_COMMAND[str(self.name)]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """The sources, and then the options."""
        if not self.params:
            path = click.Path(readable=False)
            sources = click.Argument(["sources"], True, metavar="SOURCE...", nargs=-1, type=path)
            declared = self.options_class.declared()
            self.params = [sources, *(_StageOption(*item) for item in declared.items())]
        return super().get_params(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The options in their groups, and then the lists of names that are too long for a line."""
        groups, long_lists = defaultdict(list), {}
        for parameter in self.get_params(ctx)[1:]:
            title = "Running"  # Of --help.
            if isinstance(parameter, _StageOption):
                declaration, title = parameter.declaration, parameter.declaration.group
                if declaration.choices and "{}" not in declaration.help:
                    heading = f"{declaration.metavar.capitalize()}s for {parameter.opts[-1]}"
                    long_lists[heading] = ", ".join(declaration.choices())
            groups[title].append(parameter.get_help_record(ctx))
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(list(filter(None, records)), col_max=24)
        for heading, names in long_lists.items():
            # click would break a name at its hyphen.
            lines = textwrap.wrap(names, formatter.width - 2, break_on_hyphens=False)
            with formatter.section(heading):
                formatter.write("".join(f"  {line}\n" for line in lines))


class _StageOption(click.Option):
    """It passes on the text that was typed, or None. The stage's `Options` parse that."""

    def __init__(self, name: str, declaration: "Option") -> None:
        self.declaration = declaration
        names = [*filter(None, [declaration.short]), declaration.typed_name(name), name]
        super().__init__(
            names,
            is_flag=not declaration.metavar or None,
            metavar=declaration.metavar or None,
            multiple=declaration.repeatable or declaration.only_once,
            required=declaration.required or declaration.command_requires,
            callback=lambda context, parameter, value: self._as_keyword(value),
        )

    def _as_keyword(self, value: Any) -> Any:
        if value in (None, False, ()):
            return None
        if not self.declaration.metavar:
            return not self.declaration.turns_off
        if self.declaration.only_once and len(value) > 1:
            raise click.UsageError(
                f"{self.opts[-1]} is given twice; put all terms in one pair of quotes"
            )
        return value[0] if self.declaration.only_once else value

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        """Its help is put together only now, since the lists of names take imports."""
        declaration = self.declaration
        self.help = as_typed(declaration.description())
        if declaration.repeatable:
            self.help += " May be repeated."
        if declaration.metavar and declaration.default is not None:
            self.help += f" [default: {declaration.default}]"
        return super().get_help_record(ctx)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """The names that fit the last item of a list, or else files."""
        head, comma, start = incomplete.rpartition(",")
        names = self.declaration.choices() if self.declaration.choices else ()
        items = [CompletionItem(head + comma + name) for name in names if name.startswith(start)]
        return items or [CompletionItem(incomplete, type="file")]
