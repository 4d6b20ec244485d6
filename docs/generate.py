"""Writes what follows from the declarations of the options: `make docs` runs it.

That is the tables of commands.md, all of python-reference.md, and the stub file from which editors
and type checkers learn the signatures.
"""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import gaitcli
from gaitcli.cli.commands import gaitcli as command_line
from gaitcli.cli.options import StageCommand, as_typed
from gaitcli.core.declarations import Option, Options

ROOT = Path(__file__).parent.parent
MARK = "<!-- `make docs` writes the rest of this page from gaitcli/stages/options.py. -->\n"
PUBLIC = {name: getattr(gaitcli, name) for name in gaitcli.__all__}
FUNCTIONS = {
    name: thing
    for name, thing in PUBLIC.items()
    if inspect.isfunction(thing) and thing.__module__ == "gaitcli.api"
}
REFERENCE_HEAD = """\
# Python reference

<!-- `make docs` writes this page from the docstrings. -->

These are all the public names, and [Python](python.md) shows them at work. `**options` are the
[options of the command](commands.md) of the same name, or of `templates` for `load`, with
underscores for hyphens. `help(gaitcli.fit)` and your editor list them.

## Functions
"""
ESTIMATORS_HEAD = """
## Estimators

Each has `fit`, `transform`, `fit_transform`, `get_params`, `set_params` and
`get_feature_names_out`, and `n_features_in_` once it is fitted. Its parameters are the
[options](commands.md#learning) of the same names. Derive [your own](own-work.md) from `Method`, and
declare its parameters with `gaitcli.parameter(default, help)`.

| Class | `--method` | Parameters |
|---|---|---|
"""
STUB_HEAD = """\
# `make docs` writes this file from gaitcli/api.py and gaitcli/stages/options.py.
from collections.abc import Callable, Iterable
from typing import Any

from gaitcli.api import File, Source
"""


def generated_files() -> dict[Path, str]:
    """What each generated file should hold."""
    commands = ROOT / "docs" / "commands.md"
    by_hand = commands.read_text("utf-8").partition(MARK)[0]
    return {
        commands: by_hand + MARK + option_tables(),
        ROOT / "docs" / "python-reference.md": python_reference(),
        ROOT / "gaitcli" / "__init__.pyi": stub(),
    }


def option_tables() -> str:
    """A table for each command's own options, and one for each group that commands share."""
    groups: dict[str, dict[str, Option]] = defaultdict(dict)
    users: dict[tuple[str, str], list[str]] = defaultdict(list)
    for command_name, command in command_line.commands.items():
        assert isinstance(command, StageCommand)
        for name, option in command.options_class.declared().items():
            title = (
                f"Options of {command_name}" if option.group == Options.heading else option.group
            )
            groups[title][name] = option
            users[title, name].append(command_name)

    text = ""
    for title in sorted(groups, key=lambda title: not title.startswith("Options of")):
        commands = max((users[title, name] for name in groups[title]), key=len)
        text += f"\n## {title}\n\n"
        if not title.startswith("Options of"):
            text += f"For {_listed(commands)}.\n\n"
        text += "| Option | Meaning | Default |\n|---|---|---|\n"
        for name, option in groups[title].items():
            text += _row(name, option, users[title, name] if users[title, name] != commands else [])
    return text


def _listed(commands: list[str]) -> str:
    if len(commands) == len(command_line.commands):
        return "every command"
    return " and ".join(", ".join(f"`{name}`" for name in commands).rsplit(", ", 1))


def _row(name: str, option: Option, only_for: list[str]) -> str:
    typed = f"`{option.typed_name(name)} {option.metavar}".strip() + "`"
    if option.short:
        typed = f"`{option.short}`, {typed}"
    meaning = re.sub(r"--[\w-]+", r"`\g<0>`", as_typed(option.description()))
    if option.repeatable:
        meaning += " May be repeated."
    if only_for:
        meaning += f" Only for {_listed(only_for)}."
    default = option.default if option.metavar and option.default is not None else ""
    if option.required or option.command_requires:
        default = "required"
    return f"| {typed} | {meaning} | {default} |\n"


def python_reference() -> str:
    """Each public name, from its docstring."""
    text = REFERENCE_HEAD
    for name, function in FUNCTIONS.items():
        written = inspect.unwrap(function)
        text += f"\n### {name}\n\n`gaitcli.{name}{_brief(written)}`\n\n{_markdown(written)}"
    text += "\n## Classes\n"
    estimators: dict[str, Any] = {}
    for name, thing in PUBLIC.items():
        if inspect.isclass(thing) and issubclass(thing, gaitcli.Method):
            estimators[name] = thing
        elif inspect.isclass(thing):
            text += f"\n### {name}\n\n{_markdown(thing)}{_methods(thing)}"
    text += ESTIMATORS_HEAD
    for name, method in estimators.items():
        if method is not gaitcli.Method:
            parameters = ", ".join(f"`{k}={v!r}`" for k, v in method().get_params().items())
            text += f"| `{name}` | `{method().name}` | {parameters} |\n"
    return text


def _brief(function: Any) -> str:
    """Its signature without types."""
    signature = inspect.signature(function)
    parameters = [
        item.replace(annotation=item.empty)
        for item in signature.parameters.values()
        if item.name != "self"
    ]
    bare = signature.replace(parameters=parameters, return_annotation=signature.empty)
    return str(bare).replace("**keywords", "**options")


def _markdown(thing: Any) -> str:
    """A docstring's text, with its parameters or attributes as a list."""
    pieces = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(thing) or "")
    text = pieces[0] + "\n"
    for heading, body in zip(pieces[1::2], pieces[2::2]):
        if heading == "Returns":
            text += f"\nReturns: {body.splitlines()[0]}.\n"
            continue
        text += "\n"
        for name, kind, words in re.findall(r"^(\S.*?) : (.*)\n((?:    .*\n?)+)", body, re.M):
            text += f"- `{name}` ({kind}): {' '.join(words.split())}\n"
    return text


def _methods(cls: type) -> str:
    """The methods that are documented for users, which are those with a Parameters section."""
    lines = []
    for name, function in inspect.getmembers(cls, inspect.isfunction):
        docstring = inspect.getdoc(function) or ""
        if not name.startswith("_") and re.search(r"^(Parameters|Returns)\n-", docstring, re.M):
            lines.append(f"- `{name}{_brief(function)}`: {docstring.splitlines()[0]}\n")
    return "".join(lines)


def stub() -> str:
    """The functions with all their keywords, and an import for every other name."""
    text = STUB_HEAD
    imported = sorted((t.__module__, name) for name, t in PUBLIC.items() if name not in FUNCTIONS)
    text += "".join(f"from {module} import {name} as {name}\n" for module, name in imported)
    text += "\n__version__: str\n__all__: list[str]\n"
    for name, function in FUNCTIONS.items():
        # The source has the types under their short names, which the objects have lost.
        source = inspect.getsource(inspect.unwrap(function))
        header = re.search(r"def \w+\((.*?)\) -> (\w+):", source, re.S)
        assert header
        lines = [line for line in re.split(r",\s+", header[1].strip().rstrip(",")) if line]
        if hasattr(function, "__wrapped__"):
            keywords = list(inspect.signature(function).parameters.values())[len(lines) - 1 :]
            star = [] if lines[0].startswith("*") else ["*"]
            lines = [*lines[:-1], *star, *map(str, keywords)]
        body = "".join(f"    {line},\n" for line in lines)
        summary = (function.__doc__ or "").splitlines()[0]
        text += f'\ndef {name}(\n{body}) -> {header[2]}:\n    """{summary}"""\n'
    return text


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_text(content, "utf-8")
