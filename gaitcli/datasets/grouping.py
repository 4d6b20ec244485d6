"""Folders that hold several walks: a file for each, or frames that their names tell apart.

Each walk is given a `Folder` of its own, so that everything after this step sees one a folder.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from gaitcli.datasets import names
from gaitcli.datasets.folders import Folder, folder_of
from gaitcli.datasets.formats import ANIMATED, reader_for
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.matching import FRAME_LABEL, candidates_in, match, recognise, sample_of
from gaitcli.datasets.names import File
from gaitcli.datasets.numbering import holds_several_walks
from gaitcli.datasets.trees import layout_for, prepared

_FRAME_NUMBER = re.compile(r"[-_. ]*[0-9]+$")
_MARKS_FRAMES = re.compile(rf"\{{\s*{FRAME_LABEL}\s*[:}}]|\*(\.\w+)?$", re.IGNORECASE)


def arranged(
    folders: list[Folder], layout: Layout | None, kind: str | None, labelled: bool
) -> tuple[list[Folder], Layout | None]:
    """The folders, parted into walks if that suits the layout better, and the layout.

    Without a `layout`, it is the preset that is recognised, if any.
    """
    whole = layout_for(folders, layout)
    folders = prepared(folders, whole) if whole else folders
    if (kind or (layout and layout.kind)) == "image":
        return folders, whole
    sample = sample_of(folders)
    as_they_are = _fit(whole, sample)
    # A loose pattern also fits the folder above the walks, and takes its name for everybody's.
    is_doubtful = as_they_are.subjects < 2 and any(map(_may_hold_several, sample))
    if as_they_are.share > 0.5 and not is_doubtful:
        return folders, whole

    animated = are_animations(sample)
    if whole and whole.kind == "image" and not animated and not _are_stacks(sample):
        return folders, whole
    walks = parted(folders, layout, animated)
    finer = layout or recognise(walks, by_file=False)
    in_parts = _fit(finer, sample_of(walks))
    if as_they_are.subjects:  # The pattern may fit the files too, one level off.
        is_better = in_parts.subjects > as_they_are.subjects and in_parts.wrappers == 1
    else:
        is_better = in_parts.share > 0
    if is_better:
        return walks, finer
    if not labelled and not as_they_are.share:
        # In an inbox, a file or a series of frames is a walk by any name.
        parts = (_walks_in(own, None, animated, _may_hold_several(own)) for own in folders)
        return list(chain.from_iterable(parts)), None
    return folders, whole


class _Fit(NamedTuple):
    """How well a layout describes some folders."""

    share: float  # Of the files of frames, those that it puts into walks.
    subjects: int
    wrappers: int  # The different paths above the part that it describes.


def _fit(layout: Layout | None, folders: list[Folder]) -> _Fit:
    if layout is None or layout.kind == "image":
        return _Fit(0, 0, 0)
    used, subjects, wrappers = 0, set(), set()
    for candidate in candidates_in(folders, by_file=False):
        if found := match(layout, candidate):
            used += candidate.weight
            wrappers.add(found[0])
            subjects.add(found[1]["subject"])
    files = sum(folder.frame_count or _stack_count(folder) for folder in folders)
    return _Fit(used / max(1, files), len(subjects), len(wrappers))


def _stack_count(folder: Folder) -> int:
    return folder.file_count if folder.reader.whole_sequence else 0


def _are_stacks(folders: list[Folder]) -> bool:
    return 2 * sum(folder.reader.whole_sequence for folder in folders) > len(folders)


def _may_hold_several(folder: Folder) -> bool:
    if folder.reader.whole_sequence:
        return folder.file_count > 1
    listed = [file[0] for file in folder.frame_files()]
    return holds_several_walks(listed) or (len(listed) > 1 and are_animations([folder]))


def is_one_walk(folders: list[Folder]) -> bool:
    """Whether all the frames in `folders` are the masks of a single walk."""
    from gaitcli.datasets.sampling import some_files, usual_content

    filled = [folder for folder in folders if folder.frame_count]
    if len(filled) != 1 or _may_hold_several(filled[0]):
        return False
    return usual_content(some_files(filled)) in ("mask", "walk")


def are_animations(folders: list[Folder]) -> bool:
    """Whether the pictures in `folders` are files of several frames each."""
    from gaitcli.datasets.sampling import some_files, usual_content

    return usual_content(some_files(folders, ANIMATED)) == "walk"


def parted(folders: list[Folder], layout: Layout | None, animated: bool) -> list[Folder]:
    """A folder for each file that is a walk, and for each series of frames."""
    return [walk for own in folders for walk in _walks_in(own, layout, animated, by_name=True)]


def _walks_in(
    folder: Folder, layout: Layout | None, animated: bool, by_name: bool
) -> Iterator[Folder]:
    marks_frames = layout and _MARKS_FRAMES.search(layout.pattern)
    series: dict[str, list[File]] = defaultdict(list)
    others = []
    for file in folder.files():
        stem, reader = file[0].rpartition(".")[0], reader_for(file[0])
        if reader and (reader.whole_sequence or (animated and file[0].lower().endswith(ANIMATED))):
            yield _part(folder, stem, file[0], [file])
        elif not (by_name and names.is_image(file[0])):
            others.append(file)
        elif layout and marks_frames:
            series[_labels_in(layout, folder, file[0])].append(file)
        else:
            series[_FRAME_NUMBER.sub("", stem)].append(file)
    others += series.pop("", [])
    for name, files in series.items():
        ending = files[0][0].rpartition(".")[2]
        yield _part(folder, name, files[0][0] if marks_frames else f"{name}.{ending}", files)
    if others:
        yield folder_of(folder.path, folder.on_disk, folder.chain, others)


def _labels_in(layout: Layout, folder: Folder, name: str) -> str:
    """The labels that a frame's name gives its walk, joined; empty if it does not fit."""
    path = f"{folder.path}/{name}"
    _, labels = layout.match(path.rpartition(".")[0]) or layout.match(path) or ("", {})
    return "-".join(value for label, value in labels.items() if label != FRAME_LABEL)


def _part(folder: Folder, name: str, named_as: str, files: list[File]) -> Folder:
    part = folder_of(f"{folder.path}/{name}", folder.on_disk, folder.chain, files)
    return part._replace(named_as=named_as)
