"""Finding the sequences in a source: a manifest, a single file, a folder or an archive."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import natural_key
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label, canonical
from gaitcli.datasets import files as names
from gaitcli.datasets.exports import MANIFEST, export_in, recognise_exported
from gaitcli.datasets.files import advice_for, reader_for, skip_at, why_not_read
from gaitcli.datasets.grouping import arranged, is_one_walk
from gaitcli.datasets.labelling import apply_layout, numbered
from gaitcli.datasets.layouts import Layout, compiled, labels_in
from gaitcli.datasets.listing import EMPTY_FOLDER, Listing, list_source
from gaitcli.datasets.manifest import rows_of_numbers
from gaitcli.datasets.sequences import SourceContents, SourceSequence, are_aligned, sequence_in_file


def find_sequences(
    source: Path,
    layout: Layout | None,
    kind: str | None,
    machine: Machine,
    labelled: bool = True,
    lone_walk: bool = False,
) -> SourceContents:
    """Without `labelled`, whatever fits no layout is still a sequence, with empty labels.

    With `lone_walk`, so is a source that is a single walk.
    """
    is_manifest = source.suffix.lower() in (".csv", ".tsv", ".txt")
    export = export_in(source.parent if is_manifest else source)
    if is_manifest or (export and not layout and _has_subjects(source / MANIFEST)):
        from gaitcli.datasets.manifest import read_manifest

        found = read_manifest(source if is_manifest else source / MANIFEST, kind, bool(export))
    else:
        found = _by_layout(source, layout, kind, machine, labelled, lone_walk)
    if export and (not is_manifest or source.name == MANIFEST):
        export.apply_to(found)
    else:
        recognise_exported(found)
    return found


def _has_subjects(manifest: Path) -> bool:
    """The manifest of unlabelled walks has none, until somebody fills them in."""
    from gaitcli.datasets.manifest import read_table

    table = read_table(manifest, {"path", "subject"}) if manifest.is_file() else None
    column = table.header.index("subject") if table else 0
    return bool(table and any(any(cells[column : column + 1]) for _, cells in table.rows))


def _by_layout(
    source: Path,
    layout: Layout | None,
    kind: str | None,
    machine: Machine,
    labelled: bool,
    lone_walk: bool,
) -> SourceContents:
    if source.is_file() and not names.archive_stem(source.name):
        return _one_file(source, kind, labelled and not lone_walk)

    listing = list_source(source, machine)
    folders, layout = arranged(listing.folders, layout, kind, labelled)
    if lone_walk and layout is None and kind != "image" and is_one_walk(folders):
        labelled = False
    by_file = (kind or (layout and layout.kind)) == "image"
    found = apply_layout(layout, folders, by_file, labelled)
    found.archived_records = listing.records
    found.centre = layout.centre if layout else None
    found.unmatched = sorted(found.unmatched + listing.unread)
    filled = [s for s in found.sequences if s.single or s.folder.frame_count]
    if not filled:
        from gaitcli.datasets.hints import why_nothing_matches

        cause = why_nothing_matches(layout, folders, by_file, found.unmatched)
        raise GaitError(f"{source}: {cause}")
    if labelled and layout:
        found.unmatched = sorted(found.unmatched + _empty_folders(listing, layout, found))
    found.aligned = found.aligned or are_aligned(filled)
    if layout and layout.ranges and labelled:
        cut_to_ranges(found, layout, source)
    found.sequences.sort(key=lambda sequence: natural_key(sequence.path))
    if layout and layout.numbered:
        found.sequences = numbered(found.sequences, layout.numbered)
    return found


def _empty_folders(listing: Listing, layout: Layout, found: SourceContents) -> list[Skip]:
    """A skip for each empty folder that is neither a sequence nor within a subject's folder."""
    if not listing.empty:
        return []
    pattern = re.sub(r"\[.*?\]", "", layout.pattern.lower().rstrip("/"))  # `[^/]` is no level.
    levels = pattern.partition("{subject")[2].count("/")
    subject_folders = {
        sequence.folder.path.rsplit("/", max(0, levels - bool(sequence.single)))[0]
        for sequence in found.sequences
    }
    return [
        skip_at(path, EMPTY_FOLDER)
        for path in map(as_label, listing.empty)
        if subject_folders.isdisjoint([path, *map(str, PurePosixPath(path).parents)])
    ]


def _one_file(source: Path, kind: str | None, labelled: bool) -> SourceContents:
    if advice_for(source.name):
        raise GaitError(f"{source}: {why_not_read(source.name)}")
    readable = reader_for(source.name)
    if labelled and readable:
        raise GaitError(f"{source}: a single file has no subject; give its folder or a manifest")
    if labelled or not (readable or kind == "image"):
        cause = why_not_read(source.name)
        raise GaitError(
            f"{source}: not a folder, an archive, a manifest or a file of gaitcli's; {cause}"
        )
    alone = sequence_in_file(source.absolute(), as_label(source.name), kind)
    return SourceContents([alone], aligned=are_aligned([alone]))


# Sequences that are ranges of a folder's frames, as lists beside the folders give them.
#
# A list's name gives labels such as the view. Its rows begin with the subject, the take, and the
# first and last frame.

_UNLISTED = "in no list of ranges"
_ABSENT = "in a list of ranges, but not there"


def cut_to_ranges(found: SourceContents, layout: Layout, source: Path) -> None:
    """Replaces each sequence that lacks the lists' labels by its listed ranges."""
    given = set(compiled(layout.ranges).groupindex) - {"_"}
    whole = [sequence for sequence in found.sequences if not given <= set(sequence.labels)]
    if not whole:
        return
    found.sequences = [sequence for sequence in found.sequences if given <= set(sequence.labels)]
    by_name: dict[tuple[str, str], SourceSequence] = {}
    for sequence in whole:
        key = canonical(sequence.labels["subject"]), canonical(sequence.labels.get("take", "0"))
        if (other := by_name.setdefault(key, sequence)) is not sequence:
            raise GaitError(
                f"{source}: {other.path} and {sequence.path} have the same subject and take, so "
                "a list of ranges cannot tell them apart; give one of them as the source"
            )
    listed, places = set(), dict[tuple[str, ...], str]()
    for file, labels in _lists(whole[0], layout, source):
        for line, key, span in _ranges_in(file):
            where = f"{file}, line {line}"
            if (first := places.setdefault((*key, *labels.values()), where)) != where:
                raise GaitError(f"{where}: subject {key[0]} already has a range in {first}")
            if key not in by_name:
                found.unmatched.append(Skip(f"{file.name}, line {line}", _ABSENT, 1, ""))
                continue
            listed.add(key)
            own = by_name[key]
            path = f"{own.path}/{'-'.join(labels.values())}"
            found.sequences.append(replace(own, path=path, labels=own.labels | labels, span=span))
    if not listed:
        raise GaitError(f"{source}: the lists of ranges name none of its subjects")
    unlisted = [sequence for key, sequence in by_name.items() if key not in listed]
    found.unmatched += [Skip(s.path, _UNLISTED, s.folder.frame_count, "") for s in unlisted]
    found.unmatched.sort()


def _ranges_in(file: Path) -> Iterator[tuple[int, tuple[str, str], tuple[int, int]]]:
    """Each row's line, its subject and take, and its first and last frame."""
    rows = list(rows_of_numbers(file, 4))
    if not rows:
        raise GaitError(f"{file}: no row begins with a subject, a take, a first and a last frame")
    for line, (subject, take, first, last) in rows:
        if first > last:
            raise GaitError(f"{file}, line {line}: first frame {first} is after last frame {last}")
        yield line, (str(subject), str(take)), (first, last)


def _lists(
    example: SourceSequence, layout: Layout, source: Path
) -> list[tuple[Path, dict[str, str]]]:
    """The lists and their labels. They lie beside the tree of frames, or in a folder there."""
    if not example.folder.on_disk:
        raise GaitError(f"{source}: lists of ranges are not read from an archive; unpack it first")
    above = Path(example.folder.on_disk).parents
    top = above[min(layout.pattern.count("/"), len(above) - 1)]
    expression, lists = compiled(layout.ranges), []
    for file in sorted([*top.glob("[!.]*"), *top.glob("[!.]*/[!.]*")]):
        if name := expression.search(file.name):
            lists.append((file, {key: value.lower() for key, value in labels_in(name).items()}))
    if not lists:
        raise GaitError(
            f"{source}: its sequences are ranges of frames, but no file that lists them "
            f"('{layout.ranges}') lies in {top} or in a folder there"
        )
    return lists
