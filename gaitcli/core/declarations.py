"""How an option is declared, checked and swept. `stages/options.py` declares them all.

A declaration is a field of a dataclass. The command line, the signatures of the Python functions
and the reference pages are all made from these fields.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from itertools import product
from math import prod
from typing import Any, ClassVar, Self, dataclass_transform

from gaitcli.core import parsers
from gaitcli.core.errors import UsageError
from gaitcli.core.settings import mention

MOST_RUNS = parsers.MOST_LISTED  # More would take days, and give a table that nobody can read.


@dataclass(frozen=True)
class Option:
    """All that is known of one option."""

    help: str  # Other options stand in backticks, as in an error's text.
    parse: parsers.Parser  # From what was typed or passed to the value of the field.
    metavar: str = ""  # What stands for the value in the help. A switch has none.
    python_type: str = "str"  # What a Python function takes for it.
    default: Any = None  # As it is shown. The field is None until the option is given.
    choices: Callable[[], Iterable[str]] | None = None  # Names for the help and the shell.
    short: str = ""  # Such as "-o".
    sweeps: bool = False  # Whether `evaluate` takes a list, and makes a run for each value.
    ranges: bool = False  # Whether that list may hold ranges such as 1-14.
    parse_list: parsers.Parser | None = None  # For a list that commas alone cannot take apart.
    # Whether it holds values by name, as in NAME=VALUE. `parse` then gives a list for each name,
    # and each name is swept as an option of its own, called OPTION.NAME.
    keyed: bool = False
    repeatable: bool = False  # Whether the command line takes it several times.
    only_once: bool = False  # Whether it refuses a second one, where click would keep the last.
    required: bool = False
    command_requires: bool = False  # The Python function can return its result instead.
    command_only: bool = False
    writes: str = ""  # For an output file, its kind: see `check_outputs`.
    group: str = ""  # The title under which the help lists it.

    @property
    def turns_off(self) -> bool:
        """Whether it is a switch that is on by default, and so is typed as --no-NAME."""
        return self.default is True

    def typed_name(self, name: str) -> str:
        """The option `name` as it is typed on the command line."""
        return ("--no-" if self.turns_off else "--") + name.replace("_", "-")

    def values_of(self, name: str, given: Any) -> dict[str, list[Any]]:
        """The parsed values of the option `name`, under that name or, if `keyed`, by NAME.KEY."""
        if self.keyed:
            by_key = parsers.parsed(name, given, self.parse)
            return {f"{name}.{key}": values for key, values in by_key.items()}
        if not self.sweeps:
            return {name: [parsers.parsed(name, given, self.parse)]}
        parse_list = self.parse_list or parsers.several(self.parse, self.ranges)
        return {name: parsers.parsed(name, given, parse_list)}

    def description(self) -> str:
        """Its help, with the names of its choices in the place of {}."""
        if self.choices and "{}" in self.help:
            return self.help.replace("{}", ", ".join(self.choices()))
        return self.help


def option(metavar: str, parse: parsers.Parser, help: str, **details: Any) -> Any:
    """Declares an option that takes a value. `details` are further fields of `Option`."""
    return field(default=None, metadata={"option": Option(help, parse, metavar, **details)})


def flag(help: str, short: str = "") -> Any:
    """Declares a switch that is off unless it is given."""
    declaration = Option(help, parsers.switch, python_type="bool", short=short)
    return field(default=False, metadata={"option": declaration})


def switch(help: str, default: bool) -> Any:
    """Declares a switch that a model or a layout sets unless it is given, so it may be None."""
    declaration = Option(help, parsers.switch, python_type="bool", default=default)
    return field(default=None, metadata={"option": declaration})


@dataclass_transform(kw_only_default=True)
@dataclass(init=False, eq=False, repr=False)
class Options:
    """A group of options, checked and parsed. A stage's options derive from all its groups."""

    heading: ClassVar[str] = "Options"  # Under which the help lists the group.
    runs_sweeps: ClassVar[bool] = False

    # Declared options that are no fields, because they are the parameters of methods.
    parameters: dict[str, Any] = field(default_factory=dict)
    # All the values of each option that was given several. Its field holds the first.
    sweeps: dict[str, list[Any]] = field(default_factory=dict)
    as_given: dict[str, Any] = field(default_factory=dict)  # Unparsed, for messages.

    def __init_subclass__(cls) -> None:
        dataclass(init=False, eq=False, repr=False)(cls)

    def __init__(self, **values: Any) -> None:
        # If `dataclass` wrote this for every group, each command would start 20 ms later.
        vars(self).update({"parameters": {}, "sweeps": {}, "as_given": {}} | values)

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Every option by name: the stage's own, and then those of each group."""
        declarations = {item.name: item.metadata.get("option") for item in fields(cls)}
        options = {}
        for group in cls.__mro__:
            heading = vars(group).get("heading", Options.heading)
            for name in getattr(group, "__annotations__", ()):
                if declaration := declarations.get(name):
                    options[name] = replace(declaration, group=heading)
        return options

    @classmethod
    def parse(cls, keywords: dict[str, Any]) -> Self:
        """The options from what was typed or passed. None stands for an option that was not."""
        declared = cls.declared()
        as_given = _known_keywords(keywords, declared)
        lists: dict[str, list[Any]] = {}
        for name, value in as_given.items():
            lists |= declared[name].values_of(name, value)
        sweeps = {name: values for name, values in lists.items() if len(values) > 1}
        if sweeps and not cls.runs_sweeps:
            name = next(iter(sweeps)).partition(".")[0]
            raise UsageError(f"several values of `{name}` make a sweep, which evaluate runs")
        first_values = {name: values[0] for name, values in lists.items()}
        return cls(sweeps=sweeps, as_given=as_given).with_values(first_values)

    def with_values(self, values: dict[str, Any]) -> Self:
        """A copy in which these options have these values."""
        names = {item.name for item in fields(self)}
        changes: dict[str, Any] = {}
        parameters = dict(self.parameters)
        for full_name, value in values.items():
            name, _, key = full_name.partition(".")
            if key:
                changes[name] = changes.get(name, getattr(self, name) or {}) | {key: value}
            elif name in names:
                changes[name] = value
            else:
                parameters[name] = value
        return replace(self, parameters=parameters, **changes)

    def given(self, *names: str) -> dict[str, Any]:
        """The values of those options among `names` that were given, or else of all that were."""
        values = {
            item.name: getattr(self, item.name)
            for item in fields(self)
            if "option" in item.metadata and getattr(self, item.name) is not item.default
        }
        values |= self.parameters
        return {name: values[name] for name in names or values if name in values}

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raises an error if any of the options `names` was given."""
        given = self.given()
        for name in names:
            if name in given:
                raise UsageError(f"{mention(name, given[name])} does not apply {reason}")

    def listed(self, name: str) -> list[Any]:
        """All the values that an option was given, which may be none."""
        return self.sweeps.get(name) or list(self.given(name).values())

    def variants(self, *names: str) -> list[Self]:
        """A copy for each combination of the values of `names`. The last one changes fastest.

        A keyed option stands for all its keys. OPTION.KEY names one of them.
        """
        swept = {
            full_name: values
            for name in names
            for full_name, values in self.sweeps.items()
            if name in (full_name, full_name.partition(".")[0])
        }
        require_few_runs(prod(map(len, swept.values())))
        return [self.with_values(dict(zip(swept, values))) for values in product(*swept.values())]


def _known_keywords(keywords: dict[str, Any], declared: dict[str, Option]) -> dict[str, Any]:
    """The keywords that have a value, under their options' names. Any other name is an error."""
    known = {}
    for name, value in keywords.items():
        value = parsers.plain(value)
        if name.startswith("no_") and isinstance(value, bool):  # As it is typed: --no-mirror.
            name = name.removeprefix("no_")
            value = False if value else None
        if name not in declared:
            raise UsageError(f"there is no option '{name}' here{did_you_mean(name, declared)}")
        if value is not None:
            known[name] = value
    return known


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest of `names`, or else all of them."""
    from difflib import get_close_matches

    if nearest := get_close_matches(word, list(names), n=1, cutoff=0.7):
        return f"; did you mean '{nearest[0]}'?"
    return f"; there are {', '.join(names)}"


def require_few_runs(count: int) -> None:
    """Refuses a sweep of more than `MOST_RUNS` runs."""
    if count > MOST_RUNS:
        raise UsageError(
            f"this sweep has at least {count:,} runs, and the limit is {MOST_RUNS:,}; give "
            "shorter lists, or ranges with a step such as 10-200:10"
        )
