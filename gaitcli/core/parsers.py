"""Parsers for the values of options, whether typed on a command line or given in Python.

Each takes the text or the value itself, and raises a ValueError that says what it expects.
"""

import ast
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice, product
from typing import Any

from gaitcli.core import limits
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.usercode import is_reference

Parser = Callable[[Any], Any]

MOST = 1_000_000_000  # Of anything that an option counts.
MOST_LISTED = 1000  # Values of one option.
_MOST_INCHES = 40  # A poster.
_LEAST_MEMORY, _MOST_MEMORY = 64 << 20, 1 << 50
_BETWEEN_STEPS = re.compile(r"(?<!\d[eE])\+")  # Not the sign in 1e+3.


def parsed(name: str, value: Any, parse: Parser) -> Any:
    """`parse(value)`, or an error that names the option, the value and what is expected."""
    value = plain(value)
    try:
        return parse(value.strip() if isinstance(value, str) else value)
    except GaitError:
        raise
    except (ValueError, TypeError) as error:
        raise UsageError(f"`{name}` is {value!r}: {error}") from error


def plain(value: Any) -> Any:
    """Python's own number, truth value or text for a numpy scalar. Anything else stays as it is."""
    if getattr(value, "shape", None) != () or not hasattr(value, "item"):
        return value
    # Through its text, a float32 0.95 stays 0.95.
    return float(str(value)) if getattr(value.dtype, "kind", "") == "f" else value.item()


def unchanged(value: Any) -> Any:
    """For a value that is checked where it is used."""
    return value


def text(value: Any) -> str:
    """A text or a path."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError("expected a text")
    return str(value)


def whole(low: int = 1, high: int = MOST) -> Parser:
    """The parser for a whole number from `low` to `high`."""

    def parse(value: Any) -> int:
        if not re.fullmatch(r"\d{1,20}", str(value)) or not low <= int(value) <= high:
            raise ValueError(f"expected a whole number from {low} to {high:,}")
        return int(value)

    return parse


def number(low: float, below: float = math.inf) -> Parser:
    """The parser for a number that is at least `low` and under `below`, and never `nan`."""

    def parse(value: Any) -> float:
        try:
            given = float(value)
        except ValueError:
            raise ValueError("expected a plain number, such as 0.01") from None
        if not low <= given < below:
            upper_limit = f" and below {below}" if below < math.inf else ""
            raise ValueError(f"expected at least {low}{upper_limit}")
        return given

    return parse


def switch(value: Any) -> bool:
    """On or off."""
    if value not in (True, False):
        raise ValueError("expected True or False")
    return bool(value)


def one_of(choices: Iterable[str]) -> Parser:
    """The parser for one of the names in `choices`, in any letter case."""

    def parse(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return str(value).lower()

    return parse


def several(parse_one: Parser, ranges: bool = False) -> Parser:
    """The parser for an iterable, a text with commas, or one value. Repeats are dropped.

    With `ranges`, an item may be FIRST-LAST or FIRST-LAST:STEP, in whole numbers. So may each
    of a chain's values, as in 20+1-14.
    """

    def parse(value: Any) -> list[Any]:
        items: list[Any] = []
        for item in _items(value):
            items += islice(_spelled_out(item) if ranges else [item], MOST_LISTED + 1)
            if len(items) > MOST_LISTED:
                raise ValueError(f"expected at most {MOST_LISTED:,} values")
        distinct: list[Any] = []
        for item in map(parse_one, items):
            # One component is not the same as the share 1.0 of them.
            if not any(type(item) is type(other) and item == other for other in distinct):
                distinct.append(item)
        if not distinct:
            raise ValueError("expected at least one value")
        return distinct

    return parse


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    # An ensemble can be iterated over, but is one estimator.
    is_one = isinstance(value, bytes | Mapping) or callable(value) or hasattr(value, "fit")
    if is_one or not isinstance(value, Iterable):
        return [value]
    return map(plain, sorted(value) if type(value) in (set, frozenset) else value)


def _spelled_out(item: Any) -> Iterable[Any]:
    if isinstance(item, str) and len(words := _BETWEEN_STEPS.split(item)) > 1:
        by_word = [map(str, islice(_spelled_out(word.strip()), MOST_LISTED + 1)) for word in words]
        return map("+".join, product(*by_word))
    match = isinstance(item, str) and re.fullmatch(r"(\d{1,20})-(\d{1,20})(?::(\d{1,20}))?", item)
    if not match:
        return [item]
    first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
    if last < first or not step:
        raise ValueError("expected a rising range, such as 1-14 or 10-100:10")
    return range(first, last + 1, step)


def names(value: Any) -> list[str]:
    """Distinct names, from a list or from a text with commas."""
    listed = [str(item).strip() for item in _items(value)]
    if not listed or not all(listed) or len(set(listed)) < len(listed):
        raise ValueError("expected names that differ and are not empty, such as 'LDA,Ours'")
    return listed


def size(value: Any) -> tuple[int, int]:
    """(height, width), from that or from `HEIGHTxWIDTH`."""
    typed = value if isinstance(value, str) else "x".join(map(str, value))
    match = re.fullmatch(r"(\d+)[xX×](\d+)", typed)
    if not match or not all(2 <= int(side) <= limits.TEMPLATE_SIDE for side in match.groups()):
        raise ValueError(f"expected HEIGHTxWIDTH, each from 2 to {limits.TEMPLATE_SIDE}")
    return int(match[1]), int(match[2])


def sizes(value: Any) -> list[tuple[int, int]]:
    """One size or several. A pair of numbers is one size."""
    items = list(_items(value))
    is_pair = not isinstance(value, str) and all(str(item).isdigit() for item in items)
    distinct: list[tuple[int, int]] = several(size)([items] if is_pair else items)
    return distinct


def span(value: Any) -> tuple[int, int]:
    """(first, last), from that or from `FIRST-LAST`, in whole numbers from 1."""
    typed = value if isinstance(value, str) else "-".join(map(str, value))
    match = re.fullmatch(r"(\d{1,9})-(\d{1,9})", typed)
    if not match or not 1 <= int(match[1]) < int(match[2]):
        raise ValueError("expected a rising range, such as 1-20")
    return int(match[1]), int(match[2])


def inches(value: Any) -> tuple[float, float]:
    """(width, height), from that or from `WIDTHxHEIGHT`."""
    typed = value if isinstance(value, str) else "x".join(map(str, value))
    match = re.fullmatch(r"(\d+(?:\.\d+)?)[xX×](\d+(?:\.\d+)?)", typed)
    if not match or not all(1 <= float(side) <= _MOST_INCHES for side in match.groups()):
        raise ValueError(f"expected WIDTHxHEIGHT in inches, each from 1 to {_MOST_INCHES}")
    return float(match[1]), float(match[2])


def assignments(value: Any) -> dict[str, Any]:
    """Values by name, from a dictionary or from one or several texts NAME=VALUE."""
    if isinstance(value, Mapping):
        return dict(value)
    by_name = {}
    for assignment in [value] if isinstance(value, str) else value:
        name, equals, word = (piece.strip() for piece in text(assignment).partition("="))
        if not equals or not name.isidentifier():
            raise ValueError("expected NAME=VALUE")
        if name in by_name:
            raise ValueError(f"{name} is given twice; list its values with commas")
        by_name[name] = word
    return by_name


def arguments(value: Any) -> dict[str, list[Any]]:
    """The values to try for each argument of a user's code.

    In a dictionary, a list or a range holds several values, and anything else is one value. In a
    text NAME=VALUE, commas outside brackets and quotes separate Python literals or words.
    """
    lists = {}
    for name, given in assignments(value).items():
        if not isinstance(value, Mapping):
            given = [_literal(word) for word in _split_outside_brackets(given)]
        lists[name] = given if isinstance(given, list | range) else [given]
        if not 1 <= len(lists[name]) <= MOST_LISTED:
            raise ValueError(f"expected 1 to {MOST_LISTED:,} values of {name}")
    return {name: [plain(item) for item in items] for name, items in lists.items()}


def _split_outside_brackets(typed: str) -> list[str]:
    words, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", typed, re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            words.append("")
        else:
            words[-1] += token
    words = [word.strip() for word in words]
    if len(words) > 1 and not all(words):
        raise ValueError("expected a value on both sides of each comma")
    return list(dict.fromkeys(words))


def _literal(word: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(word)
    return {"true": True, "false": False}.get(word, word)


def by_step(value: Any) -> list[Any]:
    """A value for each step of a chain from a text A+B, with None for an empty one, or [value]."""
    words = _BETWEEN_STEPS.split(value) if isinstance(value, str) else []
    return [_literal(word) if word else None for word in words] if len(words) > 1 else [value]


def components(value: Any) -> int | float | str:
    """What `axes` gives, or for a chain a text such as `20+10`, or `20+` to leave a default."""
    words = [word.strip() for word in str(value).split("+")]
    if len(words) == 1 or not any(words):
        return axes(value)
    return "+".join(word and str(axes(word)) for word in words)


def axes(value: Any) -> int | float:
    """A count of axes, or a share of the eigenvalue sum."""
    typed = str(value)
    if re.fullmatch(r"0*[1-9]\d{0,8}", typed):
        return int(typed)
    if re.fullmatch(r"\d*\.\d+|[\d.]+%", typed):
        share = float(typed.rstrip("%")) / (100 if "%" in typed else 1)
        if 0 < share <= 1:
            return share
    raise ValueError("expected a count such as 20, or a share such as 0.95")


def steps(typed: str, built_in: Iterable[str]) -> list[str]:
    """The methods in a text such as `pca+my.py:Mine`, with the `built_in` names in lower case.

    A + ends a step if it follows a built-in name or a whole reference, and else is part of a path.
    """
    names: list[str] = []
    pending: list[str] = []
    words = typed.split("+")
    for index, word in enumerate(words):
        pending.append(word)
        name = "+".join(pending).strip()
        if name.lower() in built_in:
            path = re.match(r"(.+?\.py):", "+".join(words[index:]))
            if path and os.path.isfile(path[1]):
                raise ValueError(
                    f"{path[1]} is a file, but reads as a chain that begins with {name}; put ./ "
                    "before it for the file, or after the + for the chain"
                )
            name = name.lower()
        elif not is_reference(name):
            continue
        names.append(name)
        pending = []
    if pending:
        raise ValueError(
            f"expected FILE.py:CLASS, MODULE:CLASS or one of {', '.join(built_in)}, or several "
            "joined by +"
        )
    return names


def memory(value: Any) -> int:
    """Bytes, from their number or from a text such as `500M`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT])(?:I?B)?", str(value).upper())
    amount = value if isinstance(value, int) else 0
    if match:
        amount = float(match[1]) * 1024 ** (2 + "MGT".index(match[2]))
    if not _LEAST_MEMORY <= amount <= _MOST_MEMORY:
        raise ValueError(f"expected a size such as 500M or 4G, from {_LEAST_MEMORY >> 20}M")
    return int(amount)


def shard(value: Any) -> tuple[int, int]:
    """(number, shares), from that or from `I/N`."""
    typed = value if isinstance(value, str) else "/".join(map(str, value))
    match = re.fullmatch(r"(\d+)/(\d+)", typed)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 100_000:
        raise ValueError("expected I/N, where I counts from 1 to N")
    return int(match[1]), int(match[2])
