"""Options that hold several values, and the combinations of them that `evaluate` runs."""

from itertools import product
from math import prod
from typing import Any

from gaitcli.core import parsers as values
from gaitcli.core.errors import UsageError

# Beside these, `method`, `components` and every parameter of a method may be lists.
SWEPT_OPTIONS = ("kind", "seed", "classifier", "metric")
MOST_RUNS = values.MOST_LISTED

Lists = dict[str, list[Any]]


def listed_values(options: dict[str, Any], parameters: dict[str, Any]) -> Lists:
    """The values of each option and parameter that a sweep may vary, be they one or several."""
    lists = {name: options[name] for name in SWEPT_OPTIONS if isinstance(options.get(name), list)}
    # A method checks its own parameters, so here they are only split.
    split = values.several(lambda value: value, ranges=True)
    return lists | {name: values.parsed(name, value, split) for name, value in parameters.items()}


def combinations(lists: Lists) -> list[dict[str, Any]]:
    """Every choice of one value from each list. The last list changes fastest."""
    require_few_runs(prod(map(len, lists.values())))
    return [dict(zip(lists, chosen)) for chosen in product(*lists.values())]


def require_few_runs(count: int) -> None:
    """Refuses a sweep that would take days and give a table that nobody can read."""
    if count > MOST_RUNS:
        raise UsageError(
            f"this sweep has at least {count:,} runs, and the limit is {MOST_RUNS:,}; give "
            "shorter lists, or ranges with a step such as 10-200:10"
        )
