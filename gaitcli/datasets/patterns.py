"""Deriving a layout's pattern from the paths that it should describe."""

import re
from itertools import count
from typing import NamedTuple

_SEPARATOR = re.compile(r"([-_.]+)")
# What all the values of a label usually look like. The first form that fits wins.
_USUAL_VALUES = {
    "view": r"(cam|camera|view|angle|deg)\D?\d*|0+|\d+deg|front|back|side|left|right",
    "take": r"(take|seq|sequence|walk|run|trial|rep|session|day|pass|clip)\D?\d+",
    "subject": r"(person|subject|subj|sub|participant|user|id)\D?\d+",
    "condition": (
        r"gallery|probe.?|train|test|val|query|enrolled|[a-l]|nm|bg|cl|f[nsqb]\d\d"
        r"|normal|bag|coat|fast|slow|indoors?|outdoors?"
    ),
}


class _Field(NamedTuple):
    """A stretch of the paths between two separators."""

    values: set[str]
    word_before: str  # As in `cam_1`, where it says what the values are.
    separator_after: str


def derived_pattern(paths: list[list[str]]) -> str | None:
    """A pattern for `paths`, which are lists of names and equally long.

    What changes from path to path becomes a label, and is named by what its values look like.
    """
    levels = [{name.strip() for name in level} for level in zip(*paths)]
    while len(levels) > 1 and len(levels[0]) == 1:  # Wrapping folders.
        levels.pop(0)
    fields = [field for level in levels for field in _fields(level)]
    changing = [place for place, field in enumerate(fields) if len(field.values) > 1]
    if not changing:
        return "{subject}" if fields else None

    usual = {place: _usual_label(fields[place]) for place in changing}
    undecided = [place for place in changing if usual[place] is None]
    named_subject = [place for place in changing if usual[place] == "subject"]
    most_varied = max(changing, key=lambda place: len(fields[place].values))
    labels = {(named_subject or undecided or [most_varied])[0]: "subject"}
    for place in sorted(changing, key=lambda place: usual[place] is None):
        numeric = all(value.isdigit() for value in fields[place].values)
        choices = [usual[place], *(["take"] if numeric else ["condition", "take"])]
        free = [name for name in choices if name and name not in labels.values()]
        spare = next(f"label{n}" for n in count(1) if f"label{n}" not in labels.values())
        labels.setdefault(place, free[0] if free else spare)
    pieces = [
        (f"{{{labels[place]}}}" if place in labels else "*") + field.separator_after
        for place, field in enumerate(fields)
    ]
    return "".join(pieces).removesuffix("/")


def _fields(level: set[str]) -> list[_Field]:
    """One level's names, cut at their separators if they all have the same ones."""
    pieces = [_SEPARATOR.split(name) for name in level]
    separators = {tuple(own[1::2]) for own in pieces}
    if len(level) == 1 or len(separators) > 1 or not all(map(all, pieces)):
        return [_Field(level, "", "/")]
    columns = [set(column) for column in zip(*(own[::2] for own in pieces))]
    # Words that only change together, like a first and a last name, are one label.
    if sum(len(column) == len(level) for column in columns) > 1:
        return [_Field(level, "", "/")]
    words = ["", *(min(column) if len(column) == 1 else "" for column in columns)]
    return [_Field(*field) for field in zip(columns, words, [*separators.pop(), "/"])]


def _usual_label(field: _Field) -> str | None:
    if all(re.fullmatch(r"[0-9]{1,3}", value) for value in field.values):
        angles = [int(value) for value in field.values]
        if all(angle <= 360 and (angle % 15 == 0 or angle % 18 == 0) for angle in angles):
            return "view"
    for label, form in _USUAL_VALUES.items():
        for before in ("", field.word_before):
            if all(re.fullmatch(form, before + value, re.IGNORECASE) for value in field.values):
                return label
    return None
