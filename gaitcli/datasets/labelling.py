"""Matching a source's folders, or its finished pictures, against a layout."""

import posixpath
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import translate
from sys import intern
from typing import NamedTuple

from gaitcli.core.catalog import Skip
from gaitcli.core.labels import as_label, canonical
from gaitcli.datasets import files as names
from gaitcli.datasets.files import File, Folder, advice_for, folder_of, reader_for, skip_at
from gaitcli.datasets.layouts import Layout, presets
from gaitcli.datasets.sequences import SourceContents, SourceSequence

FRAME_LABEL = "frame"  # In a pattern for the names of frames, it stands for their number.
_FOLDERS_SAMPLED = 400
_OUTSIDE = "outside the layout"
_NO_SUBJECT = "in a folder of unlabelled probes"
_NOBODY = ("probe", "probes")  # GREW keeps everybody's unlabelled walks where a subject would be.


class Candidate(NamedTuple):
    """A folder, or a file in it, that may be a sequence."""

    path: str
    folder: Folder
    single: File | None
    weight: int  # The frames it stands for; 0 for what may be no data at all.


class _Match(NamedTuple):
    candidate: Candidate
    wrapper: str  # The folders above the part that the layout describes.
    labels: dict[str, str]

    @property
    def depth(self) -> tuple[int, bool]:
        """Archives may add folders of their own, so they are counted apart."""
        return self.wrapper.count("/"), bool(self.candidate.folder.chain)


def candidates_in(folders: list[Folder], by_file: bool) -> Iterator[Candidate]:
    """Each folder or, with `by_file`, each file."""
    for folder in folders:
        if not by_file:
            yield Candidate(folder.path, folder, None, folder.frame_count)
            continue
        place = folder._replace(packed=())  # Each file travels to a worker without the list.
        for file in folder.files():
            path = f"{folder.path}/{as_label(file[0])}"
            yield Candidate(path, place, file, bool(reader_for(file[0])))


def match(layout: Layout, candidate: Candidate) -> tuple[str, dict[str, str]] | None:
    """Like `Layout.match`; a picture may fit with or without its extension."""
    if candidate.folder.named_as:
        path = f"{candidate.path.rpartition('/')[0]}/{as_label(candidate.folder.named_as)}"
        found = _match_file(layout, path)
        return found and (found[0], {k: v for k, v in found[1].items() if k != FRAME_LABEL})
    if candidate.single and names.is_image(candidate.path):
        return _match_file(layout, candidate.path)
    if candidate.single and advice_for(candidate.path):
        return None
    return layout.match(candidate.path)


def labels_for(layout: Layout, folder: Folder) -> dict[str, str]:
    """The labels that `folder` would have as a walk; none if it does not fit."""
    fit = match(layout, Candidate(folder.path, folder, None, 0))
    return fit[1] if fit else {}


def label_depth(layout: Layout, folder: Folder) -> int | None:
    """How far below the source `folder` gets its first label; None if it does not fit.

    At 0, that label comes from the source's own name.
    """
    fit = match(layout, Candidate(folder.path, folder, None, 0))
    return _label_depth(layout, fit[0]) if fit else None


def _label_depth(layout: Layout, wrapper: str) -> int:
    before_labels = layout.pattern.partition("{")[0].removeprefix("./").lstrip("/")
    return wrapper.count("/") + before_labels.count("/")


def _match_file(layout: Layout, path: str) -> tuple[str, dict[str, str]] | None:
    names_ending = "." in layout.pattern[-6:]
    return layout.match(path.rpartition(".")[0]) or (layout.match(path) if names_ending else None)


def sample_of(folders: list[Folder], count: int = _FOLDERS_SAMPLED) -> list[Folder]:
    """About `count` of the folders that hold frames, from all over the source."""
    filled = [f for f in folders if f.frame_count or f.reader.whole_sequence] or folders
    return filled[:: max(1, len(filled) // count)]


def recognise(folders: list[Folder], by_file: bool | None = None) -> Layout | None:
    """The preset that accounts for the most frames, if that is over half of them.

    `by_file` limits it to the presets of finished pictures, or to the others.
    """
    sample = sample_of(folders)
    # Presets of frames come first: they are the cheaper to try.
    for pictures in (False, True) if by_file is None else (by_file,):
        candidates = list(candidates_in([*folders[:9], *sample] if pictures else sample, pictures))
        scores = {
            layout: sum(max(c.weight, pictures) for c in candidates if match(layout, c))
            for layout in presets().values()
            if layout.recognise and (layout.kind == "image") == pictures
        }
        best = max(scores, key=scores.__getitem__)
        if scores[best] > sum(candidate.weight for candidate in candidates) / 2:
            return best
    if sample and all(f.reader.aligned for f in sample) and sample[0].path.count("/") >= 3:
        return presets()["opengait"]
    return None


def apply_layout(
    layout: Layout | None, folders: list[Folder], by_file: bool, labelled: bool = True
) -> SourceContents:
    """The sequences in `folders`, and a skip for every file that is in none of them.

    Without `labelled`, whatever the layout does not label is a sequence with empty labels.
    """
    found = SourceContents([])
    if layout:
        found = SourceContents([], layout.kind, layout.aligned, layout.protocol, layout.name)
    matches, misfits = _matches(layout, folders, by_file)
    named = list(_below_shared_wrapper(matches))
    taken = {path for path, _, _ in named}
    unknown_files: dict[Folder, list[str]] = {}
    for candidate, reason in misfits:
        if not candidate.weight:
            if candidate.single:
                unknown_files.setdefault(candidate.folder, []).append(candidate.single[0])
        elif labelled:
            found.unmatched.append(skip_at(candidate.path, reason, int(candidate.weight)))
        else:
            path = candidate.path.partition("/")[2]
            named.append((path if path and path not in taken else candidate.path, {}, candidate))
    for folder, files in unknown_files.items():
        found.unmatched += folder.skips_for(files)
    if not by_file:
        found.unmatched += [skip for folder in folders for skip in folder.left_out()]

    # Of an archive and its unpacked copy, which may be incomplete, the fuller one is used.
    sequences: dict[str, SourceSequence] = {}
    for path, labels, candidate in sorted(named, key=lambda entry: -entry[2].weight):
        if path not in sequences:
            sequences[path] = SourceSequence(path, labels, candidate.folder, candidate.single)
        elif candidate.weight:
            copy = Skip(path, "in a second copy of a sequence", int(candidate.weight), "")
            found.unmatched.append(copy)
    found.sequences = list(sequences.values())
    return found


def _matches(
    layout: Layout | None, folders: list[Folder], by_file: bool
) -> tuple[list[_Match], list[tuple[Candidate, str]]]:
    """The candidates that the layout labels, and the others, each with the reason."""
    matches, misfits = [], []
    for candidate in candidates_in(folders, by_file):
        fit = match(layout, candidate) if layout else None
        if fit is None:
            misfits.append((candidate, _OUTSIDE))
        elif canonical(fit[1]["subject"]) in _NOBODY:
            misfits.append((candidate, _NO_SUBJECT))
        else:
            matches.append(_Match(candidate, *fit))
    # The source's own name gives a label only if nothing below it fits.
    below = [m for m in matches if layout and _label_depth(layout, m.wrapper)]
    depths: Counter[tuple[int, bool]] = Counter()
    for fitting in below if any(m.candidate.weight for m in below) else matches:
        depths[fitting.depth] += fitting.candidate.weight or by_file
    # A loose pattern also fits a folder nested twice; sequences lie at the usual depth.
    usual = {depth[1]: depth for depth, frames in depths.most_common()[::-1] if frames}.values()
    misfits += [(found.candidate, _OUTSIDE) for found in matches if found.depth not in usual]
    return [found for found in matches if found.depth in usual], misfits


def _below_shared_wrapper(matches: list[_Match]) -> Iterator[tuple[str, dict[str, str], Candidate]]:
    """Each match's path without the folders that all of them lie in, and its labels."""
    wrappers = {found.wrapper for found in matches}
    shared = {}
    for depth in {wrapper.count("/") for wrapper in wrappers}:
        alike = [wrapper for wrapper in wrappers if wrapper.count("/") == depth]
        shared[depth] = posixpath.dirname(posixpath.commonprefix(alike))
    for candidate, wrapper, labels in matches:
        above = shared[wrapper.count("/")]
        path = candidate.path[len(above) + 1 :] if above else candidate.path
        yield path, {name: intern(value) for name, value in labels.items()}, candidate


# Data sets whose trees hold more than silhouettes, or say less than their protocols need.

_FOLDERS_SAMPLED = 400


def layout_for(folders: list[Folder], named: Layout | None) -> Layout | None:
    """The layout that was `named`, or else the preset that fits the folders."""
    if named and not named.generic:
        return named
    preset = _recognised(folders)
    if named is None:
        return preset
    # The labels must come from the same folders as those of the generic pattern would.
    paths = [folder.path for folder in _sample(folders)]
    fits = [(own, named.match(path)) for path in paths if preset and (own := preset.match(path))]
    if preset and fits and all(other and own[0] == other[0] for own, other in fits):
        return replace(preset, name=named.name, aligned=named.aligned, protocol=named.protocol)
    return named


def _sample(folders: list[Folder]) -> list[Folder]:
    """At random, since every nth folder may be the same sensor's."""
    filled = [folder for folder in folders if folder.file_count]
    return random.Random(0).sample(filled, min(len(filled), _FOLDERS_SAMPLED))


def _recognised(folders: list[Folder]) -> Layout | None:
    """A preset is judged without what it ignores, which may be most of a download."""
    sample = _sample(folders)
    for preset in presets().values():
        may_fit = preset.ignore and any(preset.match(folder.path) for folder in sample)
        if may_fit and recognise(prepared(sample, preset)) is preset:
            return preset
    return recognise(folders)


def prepared(folders: list[Folder], layout: Layout) -> list[Folder]:
    """Without the files and folders that `layout` ignores, or that only lead to its sequences."""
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
    # One tree's pattern may fit the folder above another tree's sequence.
    empty = {folder.path for folder in folders if not folder.file_count}
    above = {path for path in empty if layout.match(path)}
    above &= {folder.path.rpartition("/")[0] for folder in folders}
    return [folder for folder in folders if folder.file_count or folder.path not in above]


def numbered(sequences: list[SourceSequence], label: str) -> list[SourceSequence]:
    """Each sequence that lacks `label` gets its number among its subject's, from 01."""
    counts: Counter[str] = Counter()
    result = []
    for sequence in sequences:
        if sequence.labels and label not in sequence.labels:
            subject = sequence.labels["subject"]
            counts[subject] += 1
            sequence = replace(sequence, labels=sequence.labels | {label: f"{counts[subject]:02}"})
        result.append(sequence)
    return result
