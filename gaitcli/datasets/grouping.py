"""Whether a layout describes a source's folders, or the files and series of frames in them.

A pattern describes paths below the source. So a folder that fits is a walk, unless it would take a
label from the source's own name or from a wrapping folder while its files fit one level down.

Each walk is given a `Folder` of its own, so that everything after this step sees one a folder.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from gaitcli.core.errors import GaitError
from gaitcli.datasets import files as names
from gaitcli.datasets.files import ANIMATED, File, Folder, folder_of, reader_for
from gaitcli.datasets.frame_order import holds_several_walks
from gaitcli.datasets.labelling import (
    FRAME_LABEL,
    label_depth,
    labels_for,
    layout_for,
    prepared,
    recognise,
    sample_of,
)
from gaitcli.datasets.layouts import Layout

_FOLDERS_PARTED = 20  # Parting a folder goes through the names of all its frames.
_FRAME_NUMBER = re.compile(r"[-_. ]*[0-9]+$")
_MARKS_FRAMES = re.compile(rf"\{{\s*{FRAME_LABEL}\s*[:}}]|\*(\.\w+)?$", re.IGNORECASE)


def arranged(
    folders: list[Folder], layout: Layout | None, kind: str | None, labelled: bool
) -> tuple[list[Folder], Layout | None]:
    """The folders, with those parted whose files are the walks, and the layout.

    Without a `layout`, it is the preset that is recognised, if any.
    """
    wants_pictures = (kind or (layout and layout.kind)) == "image"
    layout = layout_for(folders, layout)
    folders = prepared(folders, layout) if layout else folders
    if wants_pictures:
        return folders, layout
    if layout and layout.kind != "image" and (walks := _walks_described_by(layout, folders)):
        return walks, layout
    sample = sample_of(folders)
    animated = are_animations(sample)
    if layout is None or layout.kind == "image":
        if layout and not animated and not any(f.reader.whole_sequence for f in sample):
            return folders, layout
        walks = parted(folders, None, animated)
        if preset := recognise(walks, by_file=False):
            return walks, preset
    if labelled:
        return folders, layout
    # In an inbox, a file or a series of frames is a walk by any name.
    parts = (_walks_in(folder, None, animated, _may_hold_several(folder)) for folder in folders)
    return [walk for walks in parts for walk in walks], None


def _walks_described_by(layout: Layout, folders: list[Folder]) -> list[Folder]:
    """`folders`, with those parted whose files the layout describes. Empty if nothing fits."""
    filled = [folder for folder in folders if folder.frame_count or folder.reader.whole_sequence]
    by_depth: dict[int | None, list[Folder]] = defaultdict(list)
    for folder in filled:
        by_depth[label_depth(layout, folder)].append(folder)
    # As in `apply_layout`, walks lie at the depth that has most frames.
    frames = {depth: _frame_files(fitting) for depth, fitting in by_depth.items() if depth}
    depth = max(sorted(frames), key=frames.__getitem__, default=0)
    at_source = by_depth[0]  # These would take a label from the source's own name.
    outweigh_the_rest = _frame_files(at_source) > frames.get(depth, 0)

    if outweigh_the_rest and _files_fit_below_source(layout, at_source):
        # Where the walks are files, a folder without any is not an empty walk.
        to_part = at_source + [folder for folder in folders if not folder.file_count]
    elif walk_folders := by_depth.pop(depth):
        others = [folder for fitting in by_depth.values() for folder in fitting]
        to_part = _with_walks_as_files(layout, others, walk_folders, depth)
        if depth and not to_part and _lie_in_a_wrapper(layout, walk_folders, depth):
            to_part = walk_folders
    else:
        walks = parted(folders, layout, are_animations(sample_of(filled)))
        fits = any(walk.frame_count and label_depth(layout, walk) is not None for walk in walks)
        return walks if fits else []
    if not to_part:
        return folders
    chosen = set(to_part)
    walks = parted(to_part, layout, are_animations(sample_of(to_part)))
    return [folder for folder in folders if folder not in chosen] + walks


def _frame_files(folders: list[Folder]) -> int:
    return sum(folder.frame_count or folder.file_count for folder in folders)


def _files_fit_below_source(layout: Layout, folders: list[Folder]) -> bool:
    # OpenGait's preset is loose enough to fit `nm-01/090/090.pkl` in one subject's folder.
    if layout.generic and all(map(_is_opengait_walk, folders)):
        return False
    return bool(_files_fit_at(layout, folders, 1))


def _files_fit_at(layout: Layout, folders: list[Folder], depth: int) -> list[Folder]:
    """A few of the files and series in `folders` that fit with their first label at `depth`."""
    sample = sample_of(folders, _FOLDERS_PARTED)
    walks = parted(sample, layout, are_animations(sample))
    return [walk for walk in walks if walk.named_as and label_depth(layout, walk) == depth]


def _with_walks_as_files(
    layout: Layout, folders: list[Folder], walk_folders: list[Folder], depth: int
) -> list[Folder]:
    """Those of `folders` whose videos, arrays or animations fit as the `walk_folders` do.

    A file that lies beside walks' folders may be what they were made from, so it is no walk.
    """
    archived = {bool(folder.chain) for folder in walk_folders}
    parents = {posixpath.dirname(folder.path) for folder in walk_folders}
    return [
        folder
        for folder in folders
        if folder.path not in parents
        # Archives may add folders of their own, and so have their walks at another depth.
        and (bool(folder.chain) in archived or not label_depth(layout, folder))
        and _files_fit_at(layout, [folder], depth)
        and (folder.reader.whole_sequence or are_animations([folder]))
    ]


def _lie_in_a_wrapper(layout: Layout, walk_folders: list[Folder], depth: int) -> bool:
    """Whether all of `walk_folders` lie in one folder at `depth`, which only wraps the data.

    `a/b/c.mp4` and `a/d/c.mp4` are one person's two walks, or two people in a wrapping folder.
    Further down, or in an archive, nothing tells which, so that is an error.
    """
    if len({tuple(folder.path.split("/")[: depth + 1]) for folder in walk_folders}) > 1:
        return False
    if layout.pattern.endswith("/") or all(map(_is_opengait_walk, walk_folders)):
        return False
    files = _files_fit_at(layout, walk_folders, depth + 1)
    if not files:
        return False
    holds_several = any(map(_may_hold_several, walk_folders))
    if holds_several and len(walk_folders) > 1:
        return True
    if not holds_several and depth == 1 and not walk_folders[0].chain:
        return False  # The pattern is their whole path below the source, as with a first person.
    file = files[0]
    folder = file._replace(path=posixpath.dirname(file.path), named_as="")
    ending = "*" if file.reader.whole_sequence else file.named_as.rpartition(".")[2]
    source, _, path = folder.path.partition("/")
    raise GaitError(
        f"{source}: the layout fits {path}/{file.frame_files()[0][0]} in two ways; give "
        f"`layout='{layout.pattern}/'` if the folder is the walk, of subject "
        f"'{labels_for(layout, folder)['subject']}', or `layout='{layout.pattern}.{ending}'` if "
        f"the file names the walk, of subject '{labels_for(layout, file)['subject']}'"
    )


def _is_opengait_walk(folder: Folder) -> bool:
    """Whether its pickle is named as in OpenGait's trees: `090/090.pkl`, or one among sensors."""
    if not (folder.reader.aligned and folder.frame_count):
        return False
    stem = folder.frame_files()[0][0].rpartition(".")[0]
    return folder.file_count > 1 or stem == posixpath.basename(folder.path)


def _may_hold_several(folder: Folder) -> bool:
    if folder.reader.whole_sequence:
        return sum(reader_for(file[0]) is folder.reader for file in folder.files()) > 1
    listed = [file[0] for file in folder.frame_files()]
    return holds_several_walks(listed) or (len(listed) > 1 and are_animations([folder]))


def is_one_walk(folders: list[Folder]) -> bool:
    """Whether all the frames in `folders` are the masks of a single walk."""
    from gaitcli.datasets.sequences import some_files, usual_content

    filled = [folder for folder in folders if folder.frame_count]
    if len(filled) != 1 or _may_hold_several(filled[0]):
        return False
    return usual_content(some_files(filled)) in ("mask", "walk")


def are_animations(folders: list[Folder]) -> bool:
    """Whether the pictures in `folders` are files of several frames each."""
    from gaitcli.datasets.sequences import some_files, usual_content

    return usual_content(some_files(folders, ANIMATED)) == "walk"


def parted(folders: list[Folder], layout: Layout | None, animated: bool) -> list[Folder]:
    """A folder for each file that is a walk, and for each series of frames."""
    return [walk for folder in folders for walk in _walks_in(folder, layout, animated, True)]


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
