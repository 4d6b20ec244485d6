"""Finding the sequences in a source: a manifest, a single file, a folder or an archive.

A folder or an archive is listed (`listing`), grouped into walks (`grouping`) and labelled by a
layout (`labelling`). Only a few of its files are opened.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import natural_key
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label, canonical
from gaitcli.datasets.exports import MANIFEST, export_in, recognise_exported
from gaitcli.datasets.files import advice_for, archive_stem, reader_for, skip_at, why_not_read
from gaitcli.datasets.grouping import group_into_walks, is_one_walk
from gaitcli.datasets.hints import why_nothing_matches
from gaitcli.datasets.labelling import apply_layout
from gaitcli.datasets.layouts import Layout, compile_pattern, labels_in
from gaitcli.datasets.listing import list_source
from gaitcli.datasets.manifest import read_manifest, read_table, rows_of_numbers
from gaitcli.datasets.sequences import SourceContents, SourceSequence, are_aligned, sequence_in_file

# Reasons for a skip.
_EMPTY_FOLDER = "empty folder"
_UNLISTED = "in no list of ranges"
_ABSENT = "in a list of ranges, but not there"


def find_sequences(
    source: Path,
    layout: Layout | None,
    kind: str | None,
    machine: Machine,
    labelled: bool = True,
    lone_walk: bool = False,
) -> SourceContents:
    """The sequences in `source`, sorted by path, and a skip for every file in none of them.

    Without `labelled`, whatever fits no layout is still a sequence, with empty labels. With
    `lone_walk`, so is a source that is a single walk.
    """
    is_manifest = source.suffix.lower() in (".csv", ".tsv", ".txt")
    export = export_in(source.parent if is_manifest else source)
    if is_manifest:
        contents = read_manifest(source, kind, exported=bool(export))
    elif export and not layout and _has_subjects(source / MANIFEST):
        contents = read_manifest(source / MANIFEST, kind, exported=True)
    elif source.is_file() and not archive_stem(source.name):
        contents = _one_file(source, kind, labelled and not lone_walk)
    else:
        contents = _by_layout(source, layout, kind, machine, labelled, lone_walk)
    if export and (not is_manifest or source.name == MANIFEST):
        export.apply_to(contents)
    else:
        recognise_exported(contents)
    return contents


def _has_subjects(manifest: Path) -> bool:
    """The manifest of an export of unlabelled walks has none, until somebody fills them in."""
    table = read_table(manifest, {"path", "subject"}) if manifest.is_file() else None
    if table is None:
        return False
    column = table.header.index("subject")
    return any(column < len(cells) and cells[column] for _, cells in table.rows)


def _one_file(source: Path, kind: str | None, labelled: bool) -> SourceContents:
    if advice_for(source.name):
        raise GaitError(f"{source}: {why_not_read(source.name)}")
    reader = reader_for(source.name)
    if labelled and reader:
        raise GaitError(f"{source}: a single file has no subject; give its folder or a manifest")
    if labelled or not (reader or kind == "image"):
        cause = why_not_read(source.name)
        raise GaitError(
            f"{source}: not a folder, an archive, a manifest or a file of gaitcli's; {cause}"
        )
    sequence = sequence_in_file(source.absolute(), as_label(source.name), kind)
    return SourceContents([sequence], aligned=are_aligned([sequence]))


def _by_layout(
    source: Path,
    layout: Layout | None,
    kind: str | None,
    machine: Machine,
    labelled: bool,
    lone_walk: bool,
) -> SourceContents:
    listing = list_source(source, machine)
    folders, layout = group_into_walks(listing.folders, layout, kind, labelled)
    if lone_walk and layout is None and kind != "image" and is_one_walk(folders):
        labelled = False
    if kind is None and layout:
        kind = layout.kind
    by_file = kind == "image"
    contents = apply_layout(layout, folders, by_file, labelled)
    contents.archived_records = listing.records
    contents.unmatched += listing.unread

    filled = [s for s in contents.sequences if s.single or s.folder.frame_count]
    if not filled:
        cause = why_nothing_matches(layout, folders, by_file, sorted(contents.unmatched))
        raise GaitError(f"{source}: {cause}")
    contents.aligned = contents.aligned or are_aligned(filled)
    if layout and labelled and listing.empty:
        contents.unmatched += _empty_folders(listing.empty, layout, contents.sequences)
    if layout and labelled and layout.ranges:
        _cut_to_ranges(contents, layout, source)
    contents.unmatched.sort()
    contents.sequences.sort(key=lambda sequence: natural_key(sequence.path))
    if layout and layout.numbered:
        contents.sequences = list(_numbered(contents.sequences, layout.numbered))
    return contents


def _empty_folders(paths: list[str], layout: Layout, sequences: list[SourceSequence]) -> list[Skip]:
    """A skip for each empty folder that is neither a sequence nor within a subject's folder."""
    pattern = re.sub(r"\[.*?\]", "", layout.pattern.lower().rstrip("/"))  # `[^/]` is no level.
    levels_below_subject = pattern.partition("{subject")[2].count("/")
    subject_folders = set()
    for sequence in sequences:
        levels = levels_below_subject - 1 if sequence.single else levels_below_subject
        subject_folders.add(sequence.folder.path.rsplit("/", max(0, levels))[0])
    return [
        skip_at(path, _EMPTY_FOLDER)
        for path in map(as_label, paths)
        if subject_folders.isdisjoint([path, *map(str, PurePosixPath(path).parents)])
    ]


def _numbered(sequences: list[SourceSequence], label: str) -> Iterator[SourceSequence]:
    """Each sequence that lacks `label` gets its number among its subject's, from 01."""
    counts: Counter[str] = Counter()
    for sequence in sequences:
        if sequence.labels and label not in sequence.labels:
            subject = sequence.labels["subject"]
            counts[subject] += 1
            sequence = replace(sequence, labels=sequence.labels | {label: f"{counts[subject]:02}"})
        yield sequence


def _cut_to_ranges(contents: SourceContents, layout: Layout, source: Path) -> None:
    """Replaces each folder by the ranges of its frames that CSV files list, as OU-LP's do.

    A list's name gives labels such as the view. A folder that has these labels is already cut.
    """
    list_labels = set(compile_pattern(layout.ranges).groupindex) - {"_"}
    sequences = []
    uncut: dict[tuple[str, str], SourceSequence] = {}  # By subject and take.
    for sequence in contents.sequences:
        key = canonical(sequence.labels["subject"]), canonical(sequence.labels.get("take", "0"))
        if list_labels <= set(sequence.labels):
            sequences.append(sequence)
        elif uncut.setdefault(key, sequence) is not sequence:
            raise GaitError(
                f"{source}: {uncut[key].path} and {sequence.path} have the same subject and take, "
                "so a list of ranges cannot tell them apart; give one of them as the source"
            )
    if not uncut:
        return

    unlisted = dict(uncut)
    listed_in: dict[tuple[str, ...], str] = {}
    for file, labels in _lists_of_ranges(next(iter(uncut.values())), layout, source):
        for line, key, span in _ranges_in(file):
            where = f"{file}, line {line}"
            earlier = listed_in.setdefault((*key, *labels.values()), where)
            if earlier != where:
                raise GaitError(f"{where}: subject {key[0]} already has a range in {earlier}")
            if whole := uncut.get(key):
                unlisted.pop(key, None)
                path = f"{whole.path}/{'-'.join(labels.values())}"
                sequences.append(replace(whole, path=path, labels=whole.labels | labels, span=span))
            else:
                contents.unmatched.append(Skip(f"{file.name}, line {line}", _ABSENT, 1, ""))
    if len(unlisted) == len(uncut):
        raise GaitError(f"{source}: the lists of ranges name none of its subjects")
    contents.sequences = sequences
    for sequence in unlisted.values():
        contents.unmatched.append(Skip(sequence.path, _UNLISTED, sequence.folder.frame_count, ""))


def _lists_of_ranges(
    example: SourceSequence, layout: Layout, source: Path
) -> list[tuple[Path, dict[str, str]]]:
    """The lists and their labels. They lie beside the tree of frames, or in a folder there."""
    if not example.folder.on_disk:
        raise GaitError(f"{source}: lists of ranges are not read from an archive; unpack it first")
    parents = Path(example.folder.on_disk).parents
    top = parents[min(layout.pattern.count("/"), len(parents) - 1)]
    expression, lists = compile_pattern(layout.ranges), []
    for file in sorted([*top.glob("[!.]*"), *top.glob("[!.]*/[!.]*")]):
        if match := expression.search(file.name):
            lists.append((file, {name: value.lower() for name, value in labels_in(match).items()}))
    if not lists:
        raise GaitError(
            f"{source}: its sequences are ranges of frames, but no file that lists them "
            f"('{layout.ranges}') lies in {top} or in a folder there"
        )
    return lists


def _ranges_in(file: Path) -> Iterator[tuple[int, tuple[str, str], tuple[int, int]]]:
    """Each row's line, its subject and take, and its first and last frame."""
    rows = list(rows_of_numbers(file, 4))
    if not rows:
        raise GaitError(f"{file}: no row begins with a subject, a take, a first and a last frame")
    for line, (subject, take, first, last) in rows:
        if first > last:
            raise GaitError(f"{file}, line {line}: first frame {first} is after last frame {last}")
        yield line, (str(subject), str(take)), (first, last)
