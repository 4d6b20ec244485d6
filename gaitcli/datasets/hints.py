"""Deriving a layout's pattern from the paths that it should describe."""

import re
from collections import Counter
from itertools import count
from typing import NamedTuple

from gaitcli.core.catalog import Skip
from gaitcli.datasets import files as names
from gaitcli.datasets.files import Folder
from gaitcli.datasets.frame_order import holds_several_walks
from gaitcli.datasets.grouping import parted
from gaitcli.datasets.labelling import apply_layout, candidates_in
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.sequences import some_files, usual_content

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


# What to tell a user whose source gives no sequence. Only what fits the source is offered.

_LEAST_SHARE = 0.9  # Of the frames, for a pattern to count as fitting.
_MANIFEST = "list the sequences in a CSV manifest with the columns path and subject"
_OWN_FOLDERS = (
    "put each walk's frames in its own folder or, if no frame number repeats, "
    "give each walk's range in a manifest"
)


def why_nothing_matches(
    layout: Layout | None, folders: list[Folder], by_file: bool, unread: list[Skip]
) -> str:
    """The cause and the remedy, in one line."""
    filled = [folder for folder in folders if folder.frame_count or folder.reader.whole_sequence]
    # Pictures may lack an extension, as the Yale faces do.
    sample = some_files(filled or [folder for folder in folders if folder.file_count])
    content = usual_content(sample)
    if not filled and not content:
        if not unread:
            return "holds no pictures"
        skip = max(unread, key=lambda skip: skip.frames)
        return skip.reason if skip.path == "." else f"nothing to read; {skip.path}: {skip.reason}"

    example = sample[0].path.partition("/")[2]
    advice = _advice(layout, filled or folders, by_file, content)
    if layout is None:
        return f"no preset fits paths such as '{example}'; {advice}"
    what = "files" if by_file else "folders of frames"
    return f"expected {what} at '{layout.pattern}', but found paths such as '{example}'; {advice}"


def _advice(layout: Layout | None, folders: list[Folder], by_file: bool, content: str) -> str:
    """`content` is what most of the files hold: "grey", "mask" or "walk"."""
    fullest = max(folders, key=lambda folder: folder.frame_count or folder.file_count)
    listed = [file[0] for file in fullest.frame_files() or fullest.files()]
    if len(listed) > 1 and (
        content == "walk" or (content == "mask" and holds_several_walks(listed))
    ):
        folders = parted(folders, None, animated=content == "walk")
    finished = content != "walk" and (by_file or content == "grey" or not fullest.frame_count)
    flat_layout = layout if layout and "/" not in layout.pattern else None
    if content == "mask" and not finished and flat_layout and _fits(flat_layout, folders, True):
        return f"{_OWN_FOLDERS}; only if each file is a finished template, use `kind='image'`"
    if layout and not by_file and content != "walk" and _fits(layout, folders, by_file=True):
        return "if each file is a finished template, use `kind='image'`"

    pattern = _pattern_for(folders, finished)
    if pattern is None or not _fits(Layout(pattern, pattern), folders, finished):
        flat = "/" not in fullest.path and content == "mask" and not finished
        return _OWN_FOLDERS if flat else f"no one pattern fits them, so {_MANIFEST}"
    options = f"`layout='{pattern}'`" + " `kind='image'`" * finished
    cause = "the files are grey pictures, not masks, so " * (content == "grey")
    return f"{cause}try {options}, and check with 'gaitcli info' that the labels are the right ones"


def _pattern_for(folders: list[Folder], by_file: bool) -> str | None:
    """A pattern for the paths at the depth where most frames lie."""
    candidates = list(candidates_in(folders, by_file))
    paths = []
    for candidate in [c for c in candidates if c.weight] or candidates:
        has_extension = by_file and names.is_image(candidate.path)
        path = candidate.path.rpartition(".")[0] if has_extension else candidate.path
        paths.append(path.split("/")[1:])
    [(depth, _)] = Counter(map(len, paths)).most_common(1)
    return derived_pattern([path for path in paths if len(path) == depth])


def _fits(layout: Layout, folders: list[Folder], by_file: bool) -> bool:
    sequences = apply_layout(layout, folders, by_file).sequences
    used = sum(1 if sequence.single else sequence.folder.frame_count for sequence in sequences)
    # An archive beside its unpacked copy counts once.
    frames = {folder.path: folder.frame_count for folder in folders}
    return used > 0 and used >= _LEAST_SHARE * sum(frames.values())
