"""Choosing a layout for a source's folders, and labelling its sequences with it.

A pattern is matched against the end of a path, so it may fit at several levels of one tree. The
folders above the part that fits are the *wrapper*. A path's *label depth* is the level at which it
gets its first label: 0 is the source's name, 1 a name directly in the source, and so on.

The candidates for a sequence are the folders or, `by_file`, the files, each a finished picture.
"""

import posixpath
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import translate
from sys import intern
from typing import NamedTuple

from gaitcli.core.catalog import Skip
from gaitcli.core.labels import as_label
from gaitcli.datasets.files import (
    File,
    Folder,
    advice_for,
    folder_of,
    is_image,
    reader_for,
    skip_at,
)
from gaitcli.datasets.layouts import Layout, presets
from gaitcli.datasets.sequences import SourceContents, SourceSequence

FRAME_LABEL = "frame"  # In a pattern for the names of frames, it stands for their number.
_FOLDERS_SAMPLED = 400  # Enough to tell which preset fits, however large the source.
_TOP_FOLDERS = 9  # Pictures without an ending, which a sample misses, are looked for in these.
_OUTSIDE = "outside the layout"
_UNLABELLED = "in a folder of unlabelled probes"
_SECOND_COPY = "in a second copy of a sequence"


class Candidate(NamedTuple):
    """A folder, or a `single` file in it, that may be a sequence."""

    path: str
    folder: Folder
    single: File | None
    frame_count: int  # 0 for an empty folder, or a file without a reader.


class Match(NamedTuple):
    """A candidate that fits a layout."""

    candidate: Candidate
    wrapper: str
    labels: dict[str, str]
    label_depth: int


def apply_layout(
    layout: Layout | None, folders: list[Folder], by_file: bool, labelled: bool = True
) -> SourceContents:
    """The sequences in `folders`, and a skip for every file that is in none of them.

    Without `labelled`, whatever the layout does not label is a sequence with empty labels.
    """
    contents = SourceContents([])
    if layout:
        contents = SourceContents([], layout.kind, layout.aligned, layout.protocol, layout.name)
        contents.centre = layout.centre
    matches, misfits = _match_all(layout, folders, by_file)
    entries = list(_without_shared_wrapper(matches))
    labelled_paths = {path for path, _, _ in entries}

    unreadable_names = defaultdict(list)
    for candidate, reason in misfits:
        if not candidate.frame_count:
            if candidate.single:
                unreadable_names[candidate.folder].append(candidate.single[0])
        elif labelled:
            contents.unmatched.append(skip_at(candidate.path, reason, candidate.frame_count))
        else:
            path = candidate.path.partition("/")[2]
            if not path or path in labelled_paths:
                path = candidate.path
            entries.append((path, {}, candidate))
    for folder, names in unreadable_names.items():
        contents.unmatched += folder.skips_for(names)
    if not by_file:
        contents.unmatched += [skip for folder in folders for skip in folder.left_out()]

    # Of an archive and its unpacked copy, which may be incomplete, the fuller one is used.
    sequences: dict[str, SourceSequence] = {}
    for path, labels, candidate in sorted(entries, key=lambda entry: -entry[2].frame_count):
        if path not in sequences:
            sequences[path] = SourceSequence(path, labels, candidate.folder, candidate.single)
        elif candidate.frame_count:
            contents.unmatched.append(Skip(path, _SECOND_COPY, candidate.frame_count, ""))
    contents.sequences = list(sequences.values())
    return contents


def _match_all(
    layout: Layout | None, folders: list[Folder], by_file: bool
) -> tuple[list[Match], list[tuple[Candidate, str]]]:
    """The candidates that are sequences, and the others, each with the reason."""
    matches, misfits = [], []
    for candidate in candidates_in(folders, by_file):
        match = _match(layout, candidate) if layout else None
        if layout is None or match is None:
            misfits.append((candidate, _OUTSIDE))
        elif layout.is_unlabelled(match.labels["subject"], candidate.path):
            misfits.append((candidate, _UNLABELLED))
        else:
            matches.append(match)

    # The source's name gives a label only if no frames fit below it.
    below_source = [match for match in matches if match.label_depth > 0]
    if not any(match.candidate.frame_count for match in below_source):
        below_source = matches
    # A loose pattern also fits a folder that is nested twice. So the sequences lie at one depth,
    # that with most frames. Archives may add folders, and have a depth apart from the disk's.
    on_disk, archived = Counter[int](), Counter[int]()
    for match in below_source:
        frames_at = archived if match.candidate.folder.chain else on_disk
        if by_file or match.candidate.frame_count:
            frames_at[match.label_depth] += max(1, match.candidate.frame_count)
    disk_depth = max(on_disk, key=on_disk.__getitem__, default=None)
    archive_depth = max(archived, key=archived.__getitem__, default=None)

    sequences = []
    for match in matches:
        if match.label_depth == (archive_depth if match.candidate.folder.chain else disk_depth):
            sequences.append(match)
        else:
            misfits.append((match.candidate, _OUTSIDE))
    return sequences, misfits


def _without_shared_wrapper(
    matches: list[Match],
) -> Iterator[tuple[str, dict[str, str], Candidate]]:
    """Each match's path, less the folders that all matches at its depth lie in, and its labels."""
    wrappers = defaultdict(set)
    for match in matches:
        wrappers[match.label_depth].add(match.wrapper)
    shared = {
        depth: posixpath.dirname(posixpath.commonprefix(list(paths)))
        for depth, paths in wrappers.items()
    }
    for candidate, _, labels, depth in matches:
        path = candidate.path.removeprefix(f"{shared[depth]}/") if shared[depth] else candidate.path
        yield path, {name: intern(value) for name, value in labels.items()}, candidate


def candidates_in(folders: list[Folder], by_file: bool) -> Iterator[Candidate]:
    """Each folder or, `by_file`, each file."""
    for folder in folders:
        if not by_file:
            yield Candidate(folder.path, folder, None, folder.frame_count)
            continue
        bare = folder._replace(packed=())  # A file travels to a worker without its folder's list.
        for file in folder.files():
            frame_count = 1 if reader_for(file[0]) else 0
            yield Candidate(f"{folder.path}/{as_label(file[0])}", bare, file, frame_count)


def match_folder(layout: Layout, folder: Folder) -> Match | None:
    """How `folder` fits `layout` as one walk; None if it does not."""
    return _match(layout, Candidate(folder.path, folder, None, folder.frame_count))


def _match(layout: Layout, candidate: Candidate) -> Match | None:
    path, walk_file = candidate.path, candidate.folder.walk_file
    if walk_file:
        fit = _match_file(layout, f"{path.rpartition('/')[0]}/{as_label(walk_file)}")
    elif candidate.single and is_image(path):
        fit = _match_file(layout, path)
    elif candidate.single and advice_for(path):
        return None
    else:
        fit = layout.match(path)
    if fit is None:
        return None
    wrapper, labels = fit
    if walk_file:
        labels.pop(FRAME_LABEL, None)
    return Match(candidate, wrapper, labels, wrapper.count("/") + layout.levels_before_labels)


def _match_file(layout: Layout, path: str) -> tuple[str, dict[str, str]] | None:
    """A file fits without its ending, or with it if the pattern seems to have an ending too."""
    fit = layout.match(path.rpartition(".")[0])
    if fit is None and "." in layout.pattern[-len(".{ext}") :]:
        return layout.match(path)
    return fit


def layout_for(folders: list[Folder], given: Layout | None) -> Layout | None:
    """The layout that the user gave, or else the preset that fits the folders, if any.

    A `generic` layout takes the labels of a preset that describes the same levels of the paths.
    """
    if given and not given.generic:
        return given
    sample = sample_of(folders)
    preset = _preset_with_ignores(sample) or recognise(folders)
    if given is None or preset is None:
        return given or preset
    same_levels = []
    for folder in sample:
        if preset_fit := preset.match(folder.path):
            given_fit = given.match(folder.path)
            same_levels.append(given_fit is not None and given_fit[0] == preset_fit[0])
    if same_levels and all(same_levels):
        return replace(preset, name=given.name, aligned=given.aligned, protocol=given.protocol)
    return given


def _preset_with_ignores(sample: list[Folder]) -> Layout | None:
    """A preset that fits once the files that it ignores, maybe most of a download, are gone."""
    for preset in presets().values():
        may_fit = preset.ignore and any(preset.match(folder.path) for folder in sample)
        if may_fit and recognise(without_ignored(sample, preset)) is preset:
            return preset
    return None


def recognise(folders: list[Folder], pictures_too: bool = True) -> Layout | None:
    """The preset that fits the most frames, if that is over half of them.

    Presets of walks come first, then those of finished pictures, then OpenGait's generic one.
    """
    sample = sample_of(folders)
    preset = _best_preset(sample, by_file=False)
    if preset is None and pictures_too:
        preset = _best_preset([*folders[:_TOP_FOLDERS], *sample], by_file=True)
    are_pickles = bool(sample) and all(folder.reader.aligned for folder in sample)
    if preset is None and are_pickles and sample[0].path.count("/") >= 3:
        return presets()["opengait"]
    return preset


def _best_preset(folders: list[Folder], by_file: bool) -> Layout | None:
    candidates = list(candidates_in(folders, by_file))
    best, most_frames = None, sum(candidate.frame_count for candidate in candidates) / 2
    for preset in presets().values():
        if preset.recognise and (preset.kind == "image") == by_file:
            fitting = [candidate for candidate in candidates if _match(preset, candidate)]
            frames = len(fitting) if by_file else sum(c.frame_count for c in fitting)
            if frames > most_frames:
                best, most_frames = preset, frames
    return best


def sample_of(folders: list[Folder], count: int = _FOLDERS_SAMPLED) -> list[Folder]:
    """Up to `count` of the folders that hold frames, in order, and the same ones in every run."""
    filled = [folder for folder in folders if folder.holds_frames] or folders
    if len(filled) <= count:
        return filled
    # At random, since every nth folder may be the same sensor's.
    return [filled[index] for index in sorted(random.Random(0).sample(range(len(filled)), count))]


def without_ignored(folders: list[Folder], layout: Layout) -> list[Folder]:
    """Drops the files and folders that `layout` ignores, and folders that only lead to walks."""
    if layout.ignore:
        is_ignored = re.compile("|".join(map(translate, layout.ignore)), re.IGNORECASE).match
        kept = []
        for folder in folders:
            if any(map(is_ignored, folder.path.split("/")[1:])):
                continue
            files = [file for file in folder.files() if not is_ignored(file[0])]
            if len(files) < folder.file_count:
                folder = folder_of(folder.path, folder.on_disk, folder.chain, files)
            kept.append(folder)
        folders = kept
    if not layout.also:
        return folders
    # One of a layout's patterns may fit the folder above a walk that another pattern describes.
    parents = {folder.path.rpartition("/")[0] for folder in folders}
    return [
        folder
        for folder in folders
        if folder.file_count or folder.path not in parents or not layout.match(folder.path)
    ]
