"""Finding the sequences in a source: a manifest, a single file, a folder or an archive."""

import re
from pathlib import Path, PurePosixPath

from gaitcli.core.arrays import natural_key
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label
from gaitcli.datasets import names
from gaitcli.datasets.exported import MANIFEST, export_in, recognise_exported
from gaitcli.datasets.folders import skip_at
from gaitcli.datasets.formats import advice_for, reader_for, why_not_read
from gaitcli.datasets.grouping import arranged, is_one_walk
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.listing import EMPTY_FOLDER, Listing, list_source
from gaitcli.datasets.matching import apply_layout
from gaitcli.datasets.ranges import cut_to_ranges
from gaitcli.datasets.sampling import are_aligned
from gaitcli.datasets.sequences import SourceContents, sequence_in_file
from gaitcli.datasets.trees import numbered
from gaitcli.runtime.machine import Machine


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
    from gaitcli.datasets.tables import read_table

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
