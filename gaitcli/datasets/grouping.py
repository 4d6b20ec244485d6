"""Deciding what a walk is in a source: a folder, a file, or a series of frames in a shared folder.

To *split* a folder is to give each video, array, animation and series of frames in it a `Folder`,
so that every later step sees one walk a folder. A folder that fits the layout is a walk and stays
whole. Folders are split in these cases (see `labelling` for the label depth):

1. No folder fits the layout, but files do.
2. Most frames would take a label from the source's name, while their files fit below it.
3. Beside folders that are walks, other walks are single files that fit at the same depth.
4. All the folders that fit lie in one wrapping folder, and hold several walks that fit too.

Without a layout, they are split if a preset fits the files, or if no labels are needed.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from gaitcli.core.errors import GaitError
from gaitcli.datasets.files import ANIMATED, File, Folder, folder_of, is_image, reader_for
from gaitcli.datasets.frame_order import holds_several_walks
from gaitcli.datasets.labelling import (
    FRAME_LABEL,
    layout_for,
    match_folder,
    recognise,
    sample_of,
    without_ignored,
)
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.sequences import Content, some_files, usual_content

_FOLDERS_TRIED = 20  # Splitting a folder on trial goes through the names of all its frames.
_FRAME_NUMBER = re.compile(r"[-_. ]*[0-9]+$")
# A pattern describes the names of frames if it has `{frame}` or ends in `*`.
_DESCRIBES_FRAMES = re.compile(rf"\{{\s*{FRAME_LABEL}\s*[:}}]|\*(\.\w+)?$", re.IGNORECASE)


def group_into_walks(
    folders: list[Folder], layout: Layout | None, kind: str | None, labelled: bool
) -> tuple[list[Folder], Layout | None]:
    """A folder for each walk, and the layout: the given one, or a preset that fits, or None."""
    if kind is None and layout:
        kind = layout.kind
    layout = layout_for(folders, layout)
    if layout:
        folders = without_ignored(folders, layout)
    if kind == "image":  # Each file is a finished picture, so there are no walks.
        return folders, layout
    if layout and layout.kind != "image" and (walks := _walks_under(layout, folders)):
        return walks, layout

    sample = sample_of(folders)
    animated = _are_animations(sample)
    if layout is None or layout.kind == "image":
        # A preset of finished pictures was recognised by names alone, which walks may have too.
        if layout and not animated and not any(folder.reader.whole_sequence for folder in sample):
            return folders, layout
        walks = split_folders(folders, None, animated)
        if preset := recognise(walks, pictures_too=False):
            return walks, preset
    if labelled:
        return folders, layout
    # Among walks to identify, a file or a series of frames is a walk by any name.
    walks = []
    for folder in folders:
        walks += _split(folder, None, animated, split_series=_may_hold_several(folder))
    return walks, None


def _walks_under(layout: Layout, folders: list[Folder]) -> list[Folder]:
    """`folders`, split by the four rules at the top of this file. Empty if nothing fits."""
    by_depth: dict[int | None, list[Folder]] = defaultdict(list)
    for folder in folders:
        if folder.holds_frames:
            by_depth[_label_depth(layout, folder)].append(folder)
    frames_at = {
        depth: sum(folder.frame_count or folder.file_count for folder in fitting)
        for depth, fitting in by_depth.items()
        if depth is not None
    }
    if not frames_at:  # Rule 1.
        walks = split_folders(folders, layout, _are_animations(sample_of(by_depth[None])))
        return walks if any(w.frame_count and match_folder(layout, w) for w in walks) else []

    # As in `apply_layout`, the walks lie at the depth with most frames, and at 0 only if need be.
    depth = max(sorted(frames_at.keys() - {0}), key=frames_at.__getitem__, default=0)
    most_at_source = frames_at.get(0, 0) > (frames_at[depth] if depth else 0)
    if most_at_source and _files_fit_below_source(layout, by_depth[0]):  # Rule 2.
        # Splitting drops a folder without files, which would otherwise be an empty walk.
        to_split = by_depth[0] + [folder for folder in folders if not folder.file_count]
    else:
        walk_folders = by_depth.pop(depth)
        others = [folder for fitting in by_depth.values() for folder in fitting]
        to_split = _folders_of_walk_files(layout, others, walk_folders, depth)  # Rule 3.
        if depth and not to_split and _lie_in_a_wrapper(layout, walk_folders, depth):  # Rule 4.
            to_split = walk_folders
    if not to_split:
        return folders
    walks = split_folders(to_split, layout, _are_animations(sample_of(to_split)))
    replaced = set(to_split)
    return [folder for folder in folders if folder not in replaced] + walks


def _files_fit_below_source(layout: Layout, folders: list[Folder]) -> bool:
    # OpenGait's preset is loose enough to fit `nm-01/090/090.pkl` in one subject's folder.
    if layout.generic and all(map(_is_opengait_walk, folders)):
        return False
    return bool(_files_fitting_at(layout, folders, 1))


def _folders_of_walk_files(
    layout: Layout, others: list[Folder], walk_folders: list[Folder], depth: int
) -> list[Folder]:
    """The `others` whose videos, arrays or animations fit at the depth of the `walk_folders`."""
    parents = {posixpath.dirname(folder.path) for folder in walk_folders}
    are_archived = {bool(folder.chain) for folder in walk_folders}
    chosen = []
    for folder in others:
        if folder.path in parents:
            continue  # A file beside walks' folders may be the video that they were made from.
        if bool(folder.chain) not in are_archived and _label_depth(layout, folder):
            continue  # It is a walk itself: archives and the disk each have their depth.
        fits = _files_fitting_at(layout, [folder], depth)
        if fits and (folder.reader.whole_sequence or _are_animations([folder])):
            chosen.append(folder)
    return chosen


def _lie_in_a_wrapper(layout: Layout, walk_folders: list[Folder], depth: int) -> bool:
    """Whether the first label of all `walk_folders` would come from one wrapping folder.

    Under `{subject}/{take}`, `a/b/c.mp4` and `a/d/c.mp4` are two walks of `a`, or the people `b`
    and `d` in the wrapper `a`. Where nothing tells which, that is an error.
    """
    if len({tuple(folder.path.split("/")[: depth + 1]) for folder in walk_folders}) > 1:
        return False
    if layout.pattern.endswith("/") or all(map(_is_opengait_walk, walk_folders)):
        return False
    files = _files_fitting_at(layout, walk_folders, depth + 1)
    if not files:
        return False
    holds_several = any(map(_may_hold_several, walk_folders))
    if holds_several and len(walk_folders) > 1:
        return True
    if not holds_several and depth == 1 and not walk_folders[0].chain:
        return False  # The pattern is their whole path below the source, as with a first person.
    raise _fits_in_two_ways(layout, files[0])


def _fits_in_two_ways(layout: Layout, file: Folder) -> GaitError:
    folder = file._replace(path=posixpath.dirname(file.path), walk_file="")
    as_folder, as_file = match_folder(layout, folder), match_folder(layout, file)
    assert as_folder and as_file
    ending = "*" if file.reader.whole_sequence else file.walk_file.rpartition(".")[2]
    source, _, path = folder.path.partition("/")
    return GaitError(
        f"{source}: the layout fits {path}/{file.frame_files()[0][0]} in two ways; give "
        f"`layout='{layout.pattern}/'` if the folder is the walk, of subject "
        f"'{as_folder.labels['subject']}', or `layout='{layout.pattern}.{ending}'` if "
        f"the file names the walk, of subject '{as_file.labels['subject']}'"
    )


def _label_depth(layout: Layout, folder: Folder) -> int | None:
    match = match_folder(layout, folder)
    return match.label_depth if match else None


def _files_fitting_at(layout: Layout, folders: list[Folder], depth: int) -> list[Folder]:
    """Splits a few of `folders` on trial, and returns the walks that fit at `depth`."""
    sample = sample_of(folders, _FOLDERS_TRIED)
    walks = split_folders(sample, layout, _are_animations(sample))
    return [walk for walk in walks if walk.walk_file and _label_depth(layout, walk) == depth]


def _is_opengait_walk(folder: Folder) -> bool:
    """Whether its pickle is named as in OpenGait's trees: `090/090.pkl`, or one among sensors."""
    if not (folder.reader.aligned and folder.frame_count):
        return False
    stem = folder.frame_files()[0][0].rpartition(".")[0]
    return folder.file_count > 1 or stem == posixpath.basename(folder.path)


def _may_hold_several(folder: Folder) -> bool:
    """Whether it has several videos or arrays, series of frames, or animations."""
    if folder.reader.whole_sequence:
        return sum(reader_for(name) == folder.reader for name, _, _ in folder.files()) > 1
    names = [name for name, _, _ in folder.frame_files()]
    return holds_several_walks(names) or (len(names) > 1 and _are_animations([folder]))


def _are_animations(folders: list[Folder]) -> bool:
    """Whether the picture files in `folders` hold several frames each."""
    return usual_content(some_files(folders, ANIMATED)) == Content.WALK


def is_one_walk(folders: list[Folder]) -> bool:
    """Whether all the frames in `folders` are the masks of a single walk."""
    filled = [folder for folder in folders if folder.frame_count]
    if len(filled) != 1 or _may_hold_several(filled[0]):
        return False
    return usual_content(some_files(filled)) in (Content.MASK, Content.WALK)


def split_folders(folders: list[Folder], layout: Layout | None, animated: bool) -> list[Folder]:
    """A folder for each video, array and series of frames, and if `animated` for each animation."""
    return [walk for folder in folders for walk in _split(folder, layout, animated)]


def _split(
    folder: Folder, layout: Layout | None, animated: bool, split_series: bool = True
) -> Iterator[Folder]:
    """The walks in `folder`, and then a folder of the files that are left, if there are any."""

    def walk(name: str, walk_file: str, files: list[File]) -> Folder:
        part = folder_of(f"{folder.path}/{name}", folder.on_disk, folder.chain, files)
        return part._replace(walk_file=walk_file)

    describes_frames = layout and _DESCRIBES_FRAMES.search(layout.pattern)
    series: dict[str, list[File]] = defaultdict(list)
    others = []
    for file in folder.files():
        name = file[0]
        stem, reader = name.rpartition(".")[0], reader_for(name)
        if reader and (reader.whole_sequence or (animated and name.lower().endswith(ANIMATED))):
            yield walk(stem, name, [file])
        elif not (split_series and is_image(name)):
            others.append(file)
        elif layout and describes_frames:
            series[_series_name(layout, f"{folder.path}/{name}")].append(file)
        else:
            series[_FRAME_NUMBER.sub("", stem)].append(file)
    others += series.pop("", [])
    for name, files in series.items():
        first_frame = files[0][0]
        ending = first_frame.rpartition(".")[2]
        yield walk(name, first_frame if describes_frames else f"{name}.{ending}", files)
    if others:
        yield folder_of(folder.path, folder.on_disk, folder.chain, others)


def _series_name(layout: Layout, frame_path: str) -> str:
    """The labels that a frame's path gives its walk, joined; empty if it does not fit."""
    _, labels = layout.match(frame_path.rpartition(".")[0]) or layout.match(frame_path) or ("", {})
    return "-".join(value for label, value in labels.items() if label != FRAME_LABEL)
