"""The options of the stages, by the names that Python uses, and the parser of each."""

import ast
from contextlib import suppress
from pathlib import Path
from typing import Any

from gaitcli.core import parsers as values
from gaitcli.core.errors import UsageError
from gaitcli.core.limits import MOST_REPEATS
from gaitcli.core.parsers import Parser, number, one_of, several, switch, whole
from gaitcli.core.settings import CENTRES, SEGMENTER, mention
from gaitcli.core.usercode import is_reference
from gaitcli.methods import METHODS
from gaitcli.templates.kinds import KINDS


def _as_given(value: Any) -> Any:
    """For values that are checked where they are used."""
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str | Path):
        raise TypeError("expected a text")
    return str(value)


def _listed_or_own(table: dict[str, Any], form: str) -> Parser:
    """A name in `table`, a reference to a user's own code, or that code itself."""

    def parse(value: Any) -> Any:
        if not isinstance(value, str) or is_reference(value):
            return value
        if value.lower() not in table:
            raise ValueError(f"expected FILE.py:{form}, MODULE:{form} or one of {', '.join(table)}")
        return value.lower()

    return parse


def _constructor_arguments(value: Any) -> dict[str, Any]:
    """From a dictionary, or from texts NAME=VALUE whose values are Python literals or words."""
    if isinstance(value, dict):
        return value
    arguments = {}
    for text in [value] if isinstance(value, str) else value:
        name, equals, word = (piece.strip() for piece in text.partition("="))
        if not equals or not name.isidentifier():
            raise ValueError("expected NAME=VALUE")
        if name in arguments:
            raise ValueError(f"{name} is given twice")
        arguments[name] = {"true": True, "false": False}.get(word, word)
        with suppress(ValueError, SyntaxError):
            arguments[name] = ast.literal_eval(word)
    return arguments


Group = dict[str, Parser]

RUNNING: Group = {
    "jobs": whole(1, 1024),
    "memory": values.memory,
    "scheduler": _text,
    "quiet": switch,
}
FINDING: Group = {"layout": _text, "select": _text, "strict": switch, "values": values.names}
TEMPLATES: Group = {
    "kind": several(_listed_or_own(KINDS, "FUNCTION")),
    "size": values.size,
    **dict.fromkeys(("gabor", "aligned", "isolate", "align", "mirror"), switch),
    **dict.fromkeys(("keep_blank", "keep_cut"), switch),
    "centre": one_of(CENTRES),
    "cycle_frames": whole(2),
    "cycle_overlap": number(0, 1),
    "frame_step": whole(),
    "min_frames": whole(),
    "mask_level": number(0.001, 1),
    "segmenter": lambda value: None if one_of((SEGMENTER, "none"))(value) == "none" else SEGMENTER,
    "video_side": whole(60, 1080),
    "video_sensitivity": number(0.1, 10),
}
STACKS: Group = {"array": _text, "frame_axis": one_of(("first", "last"))}
READING = RUNNING | FINDING | TEMPLATES | STACKS
OUTPUT: Group = {"output": Path}
BUILDING: Group = {"protocol": _text, "update": switch, "shard": values.shard}
MODEL: Group = {"model": _as_given}
# Beside these, each parameter of a method is an option.
LEARNING: Group = {
    "method": several(_listed_or_own(METHODS, "CLASS")),
    "components": several(values.components, ranges=True),
    "param": _constructor_arguments,
    "seed": several(whole(0, 2**63 - 1), ranges=True),
}
SPLITTING: Group = dict.fromkeys(("protocol", "split", "train", "gallery", "test"), _text)
PROBING: Group = {
    "probe": _as_given,
    "axis": lambda value: _text(value).lower(),
    "unmated": one_of(("leave-out", "miss")),
    "per_subject": whole(1, MOST_REPEATS),
    "repeats": whole(1, MOST_REPEATS),
}
MATCHING: Group = {"classifier": several(_text), "metric": several(_text), "top": whole()}
REPORTING: Group = {
    "names": values.names,
    "ranks": several(whole(), ranges=True),
    "ranks_only": switch,
    "pictures": _as_given,
    **dict.fromkeys(("report", "matches", "scores"), Path),
}
IDENTIFYING: Group = {"enrolled": _as_given, "threshold": number(0), "fpir": number(1e-6, 1)}
IDENTIFYING["allow_empty"] = switch
_OFF_BY_DEFAULT = ("quiet", "strict", "update", "ranks_only", "gabor", "allow_empty")
_ALL = READING | OUTPUT | BUILDING | MODEL | LEARNING | SPLITTING | PROBING | MATCHING | REPORTING


def parse_options(given: dict[str, Any], allowed: Group) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options in `allowed`, parsed, and the others, which may be parameters of a method.

    None means that an option was not given. `no_mirror=True` is `mirror=False`, as it is typed.
    """
    options, parameters = {}, {}
    for name, value in given.items():
        value = values.plain(value)
        if name.startswith("no_") and isinstance(value, bool):
            name, value = name.removeprefix("no_"), False if value else None
        if value is None or (value is False and name in _OFF_BY_DEFAULT):
            continue
        if name in allowed:
            options[name] = values.parsed(name, value, allowed[name])
        elif "method" in allowed and name not in _ALL:
            parameters[name] = value
        else:
            raise UsageError(
                f"{mention(name)} is not an option here; there are {', '.join(allowed)}"
            )
    return options, parameters
