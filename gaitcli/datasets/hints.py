"""What to tell a user whose source gives no sequence.

Where it can, the message offers a pattern. That is derived from the source's paths and tried on
them first, but never used without the user's word.
"""

import re
from collections import Counter
from typing import NamedTuple

from gaitcli.core.catalog import Skip
from gaitcli.datasets.files import Folder, is_image
from gaitcli.datasets.frame_order import holds_several_walks
from gaitcli.datasets.grouping import split_folders
from gaitcli.datasets.labelling import apply_layout, candidates_in
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.sequences import Content, some_files, usual_content

_LEAST_SHARE = 0.9  # Of the frames, for a pattern to count as fitting.
_MANIFEST = "list the sequences in a CSV manifest with the columns path and subject"
_FOLDER_EACH = (
    "put each walk's frames in its own folder or, if no frame number repeats, "
    "give each walk's range in a manifest"
)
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


def why_nothing_matches(
    layout: Layout | None, folders: list[Folder], by_file: bool, unread: list[Skip]
) -> str:
    """The cause and the remedy, in one line."""
    filled = [folder for folder in folders if folder.holds_frames]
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


def _advice(
    layout: Layout | None, folders: list[Folder], by_file: bool, content: Content | None
) -> str:
    """The remedy, for a source in which most files hold `content`."""
    fullest = max(folders, key=lambda folder: folder.frame_count or folder.file_count)
    names = [name for name, _, _ in fullest.frame_files() or fullest.files()]
    are_walks, are_masks = content == Content.WALK, content == Content.MASK
    if len(names) > 1 and (are_walks or (are_masks and holds_several_walks(names))):
        folders = split_folders(folders, None, animated=are_walks)
    # Whether each file seems to be a finished template, and else a frame of a walk.
    finished = not are_walks and (by_file or content == Content.GREY or not fullest.frame_count)
    are_frames = are_masks and not finished

    if layout and not by_file and not are_walks and _fits(layout, folders, by_file=True):
        if are_frames and "/" not in layout.pattern:
            return f"{_FOLDER_EACH}; only if each file is a finished template, use `kind='image'`"
        return "if each file is a finished template, use `kind='image'`"

    pattern = _pattern_for(folders, finished)
    if pattern is None or not _fits(Layout(pattern, pattern), folders, finished):
        if are_frames and "/" not in fullest.path:
            return _FOLDER_EACH
        return f"no one pattern fits them, so {_MANIFEST}"
    options = f"`layout='{pattern}'`"
    if finished:
        options += " `kind='image'`"
    advice = f"try {options}, and check with 'gaitcli info' that the labels are the right ones"
    if content == Content.GREY:
        return f"the files are grey pictures, not masks, so {advice}"
    return advice


def _pattern_for(folders: list[Folder], by_file: bool) -> str | None:
    """A pattern for the paths at the depth where most frames lie."""
    candidates = list(candidates_in(folders, by_file))
    paths = []
    for candidate in [c for c in candidates if c.frame_count] or candidates:
        has_extension = by_file and is_image(candidate.path)
        path = candidate.path.rpartition(".")[0] if has_extension else candidate.path
        paths.append(path.split("/")[1:])
    [(depth, _)] = Counter(map(len, paths)).most_common(1)
    return _derive_pattern([path for path in paths if len(path) == depth])


def _fits(layout: Layout, folders: list[Folder], by_file: bool) -> bool:
    """Whether the layout puts nearly all the frames into sequences."""
    sequences = apply_layout(layout, folders, by_file).sequences
    used = sum(1 if sequence.single else sequence.folder.frame_count for sequence in sequences)
    # An archive beside its unpacked copy counts once.
    frames = {folder.path: folder.frame_count for folder in folders}
    return used > 0 and used >= _LEAST_SHARE * sum(frames.values())


class _Field(NamedTuple):
    """A stretch of the paths between two separators."""

    values: set[str]
    word_before: str  # As in `cam_1`, where it says what the values are.
    separator_after: str


def _derive_pattern(paths: list[list[str]]) -> str | None:
    """A pattern for `paths`, which are lists of names and equally long.

    What changes from path to path becomes a label, and is named by what its values look like.
    """
    levels = [{name.strip() for name in level} for level in zip(*paths)]
    while len(levels) > 1 and len(levels[0]) == 1:  # Wrapping folders.
        levels.pop(0)
    fields = [field for level in levels for field in _fields(level)]
    changing = [index for index, field in enumerate(fields) if len(field.values) > 1]
    if not changing:
        return "{subject}" if fields else None

    usual = {index: _usual_label(fields[index]) for index in changing}
    undecided = [index for index in changing if usual[index] is None]
    named_subject = [index for index in changing if usual[index] == "subject"]
    most_varied = max(changing, key=lambda index: len(fields[index].values))
    labels = {(named_subject or undecided or [most_varied])[0]: "subject"}
    for index in sorted(changing, key=lambda index: usual[index] is None):
        is_numeric = all(value.isdigit() for value in fields[index].values)
        choices = [usual[index], "take"] if is_numeric else [usual[index], "condition", "take"]
        choices += [f"label{number}" for number in range(1, len(changing) + 1)]
        free = [name for name in choices if name and name not in labels.values()]
        labels.setdefault(index, free[0])
    pieces = [
        (f"{{{labels[index]}}}" if index in labels else "*") + field.separator_after
        for index, field in enumerate(fields)
    ]
    return "".join(pieces).removesuffix("/")


def _fields(level: set[str]) -> list[_Field]:
    """One level's names, cut at their separators if they all have the same ones."""
    pieces = [_SEPARATOR.split(name) for name in level]
    separators = {tuple(name[1::2]) for name in pieces}
    if len(level) == 1 or len(separators) > 1 or not all(map(all, pieces)):
        return [_Field(level, "", "/")]
    columns = [set(column) for column in zip(*(name[::2] for name in pieces))]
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
