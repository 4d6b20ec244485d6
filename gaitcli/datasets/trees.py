"""Data sets whose trees hold more than silhouettes, or say less than their protocols need."""

import random
import re
from collections import Counter
from dataclasses import replace
from fnmatch import translate

from gaitcli.datasets.folders import Folder, folder_of
from gaitcli.datasets.layouts import Layout, presets
from gaitcli.datasets.matching import recognise
from gaitcli.datasets.sequences import Sequence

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


def numbered(sequences: list[Sequence], label: str) -> list[Sequence]:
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
