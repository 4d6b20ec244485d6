"""A CSV file that lists sequences: a path, labels and optionally a range of frames."""

import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from gaitcli.core import limits
from gaitcli.core.arrays import natural_key
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label, canonical, csv_cell
from gaitcli.core.settings import STANDARD_LABELS
from gaitcli.core.textfiles import require_small
from gaitcli.datasets import names
from gaitcli.datasets.folders import Folder, skip_at
from gaitcli.datasets.formats import advice_for, why_not_read
from gaitcli.datasets.listing import Listing, list_folder
from gaitcli.datasets.sampling import are_aligned
from gaitcli.datasets.sequences import Sequence, SourceContents, sequence_in_file
from gaitcli.datasets.tables import WHOLE_NUMBER, read_table


def read_manifest(path: Path, kind: str | None = None, is_ours: bool = False) -> SourceContents:
    """The sequences that a manifest lists. With `kind` "image", every file is one picture.

    In one that `is_ours`, an apostrophe may guard a cell from being run as a formula.
    """
    require_small(path)
    table = read_table(path, {"path", "subject"})
    if table is None:
        raise GaitError(f"{path}: a manifest needs a header row with the columns path and subject")
    header, rows, _ = table
    listing = Listing()
    folders: dict[Path, Folder] = {}
    sequences: dict[str, tuple[int, Sequence]] = {}
    spellings: dict[tuple[str, str], tuple[str, int]] = {}
    for line, cells in rows:
        where = f"{path}, line {line}"
        if is_ours:
            cells = [own[1:] if own and csv_cell(own[1:]) == own else own for own in cells]
        if max(map(len, cells)) > limits.NAME_LENGTH:
            raise GaitError(f"{where}: a value is past the limit of {limits.NAME_LENGTH:,} letters")
        if any(cells[len(header) :]) or any(
            c for name, c in zip(header[1:], cells[1:]) if not name
        ):
            raise GaitError(f"{where}: a value stands in a column that has no name")
        labels = {name: "" for name in header if name} | {n: c for n, c in zip(header, cells) if n}
        typed = _with_slashes(labels.pop("path"))
        span = [_frame_number(labels.pop(end, ""), end, where) for end in ("first", "last")]
        if not typed or not labels["subject"]:
            raise GaitError(f"{where}: the {'subject' if typed else 'path'} is empty")
        if None not in span and span != sorted(span, key=lambda number: number or 0):
            raise GaitError(f"{where}: first frame {span[0]} comes after last frame {span[1]}")
        target = listed_path(path, typed)
        if target is None:
            raise GaitError(
                f"{where}: {path.parent / os.path.expanduser(typed)} does not exist "
                "(paths start at the manifest's folder)"
            )
        name = listed_as = as_label(os.path.normpath(typed).replace(os.sep, "/"))
        if span != [None, None]:
            name += "[{}-{}]".format(*("" if end is None else end for end in span))
        if name in sequences:
            raise GaitError(
                f"{where}: '{name}' is already listed in line {sequences[name][0]}; "
                "only the columns first and last pick a range of frames"
            )
        labels = {key: as_label(" ".join(value.split())) for key, value in labels.items()}
        for key in STANDARD_LABELS:
            value = labels.get(key, "")
            other, other_line = spellings.setdefault((key, canonical(value)), (value, line))
            if other != value:
                raise GaitError(
                    f"{where}: {key} '{value}' looks like '{other}' in line {other_line}; "
                    "spell them alike, or set them clearly apart"
                )
        if target.is_dir():
            if target not in folders:
                list_folder(str(target), f"{path.name}/{listed_as}", listing)
                folders[target] = listing.folders[-1]
            sequence = Sequence(name, {}, folders[target])
        elif names.archive_stem(target.name):
            raise GaitError(f"{where}: a manifest cannot list the archive {typed}; unpack it first")
        elif advice_for(target.name):
            raise GaitError(f"{where}: {typed}: {why_not_read(target.name)}")
        else:
            sequence = sequence_in_file(target, name, kind)
        sequences[name] = line, replace(sequence, labels=labels, span=(span[0], span[1]))
    if not sequences:
        raise GaitError(f"{path}: lists no sequences")
    ordered = [sequences[name][1] for name in sorted(sequences, key=natural_key)]
    pictures = [s for s in ordered if s.is_picture]
    if pictures and len(pictures) < len(ordered):
        raise GaitError(f"{path}: lists both sequences and single files such as {pictures[0].path}")
    aligned = are_aligned(ordered)
    unread = listing.unread + [skip for folder in listing.folders for skip in folder.left_out()]
    unread += [skip_at(archive, "in an archive among frames") for archive, _ in listing.archives]
    return SourceContents(
        ordered, "image" if pictures else None, aligned, None, "manifest", sorted(unread)
    )


def _frame_number(text: str, column: str, where: str) -> int | None:
    if not text:
        return None
    if not WHOLE_NUMBER.fullmatch(text):
        raise GaitError(f"{where}: {column} is '{text[:40]}'; write a frame number in plain digits")
    return int(re.split("[.,]", text)[0])


def _with_slashes(typed: str) -> str:
    return typed.replace("\\", "/").rstrip("/")


def listed_path(manifest: Path, typed: str) -> Path | None:
    """The file or folder that a cell of the column `path` names, if it exists."""
    path = str(manifest.parent / os.path.expanduser(_with_slashes(typed)))
    # An accent may be stored as one character and typed as two, or the other way round.
    for spelling in (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))):
        if os.path.exists(spelling):
            return Path(spelling).absolute()
    return None
