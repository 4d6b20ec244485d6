"""Manifests, which list sequences with their labels, and the reading of CSV files for them.

Files are taken as people and spreadsheets save them: with any usual delimiter, and with titles.
"""

import csv
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from gaitcli.core import limits
from gaitcli.core.arrays import natural_key
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label, canonical, csv_cell
from gaitcli.core.settings import STANDARD_LABELS
from gaitcli.core.textfiles import read_lines, read_text, require_small
from gaitcli.datasets.files import Folder, advice_for, archive_stem, skip_at, why_not_read
from gaitcli.datasets.listing import Listing, list_folder
from gaitcli.datasets.sequences import SourceContents, SourceSequence, are_aligned, sequence_in_file

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 100  # The most that may stand above the header.
_WHOLE_NUMBER = re.compile(r"[0-9]{1,30}(?:[.,]0{1,2})?")  # A spreadsheet may add zeros.
NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")


def read_manifest(path: Path, kind: str | None = None, exported: bool = False) -> SourceContents:
    """The sequences that a manifest lists: each row has a path, labels, and maybe a range.

    With `kind` "image", every file is one picture. In an `exported` manifest, an apostrophe may
    guard a cell from being run as a formula.
    """
    require_small(path)
    table = read_table(path, {"path", "subject"})
    if table is None:
        raise GaitError(f"{path}: a manifest needs a header row with the columns path and subject")
    listing = Listing()
    folders: dict[Path, Folder] = {}
    sequences: list[SourceSequence] = []
    line_of_name: dict[str, int] = {}
    spellings: dict[tuple[str, str], tuple[str, int]] = {}
    for line, cells in table.rows:
        where = f"{path}, line {line}"
        if exported:
            cells = [cell[1:] if cell and csv_cell(cell[1:]) == cell else cell for cell in cells]
        typed_path, span, labels = _parse_row(table.header, cells, where)
        target = listed_path(path, typed_path)
        if target is None:
            raise GaitError(
                f"{where}: {path.parent / os.path.expanduser(typed_path)} does not exist "
                "(paths start at the manifest's folder)"
            )
        name = plain_name = as_label(os.path.normpath(typed_path).replace(os.sep, "/"))
        if span != (None, None):
            name += "[{}-{}]".format(*("" if end is None else end for end in span))
        if line_of_name.setdefault(name, line) != line:
            raise GaitError(
                f"{where}: '{name}' is already listed in line {line_of_name[name]}; "
                "only the columns first and last pick a range of frames"
            )
        for label in STANDARD_LABELS:
            value = labels.get(label, "")
            other, other_line = spellings.setdefault((label, canonical(value)), (value, line))
            if other != value:
                raise GaitError(
                    f"{where}: {label} '{value}' looks like '{other}' in line {other_line}; "
                    "spell them alike, or set them clearly apart"
                )

        if target.is_dir():
            if target not in folders:
                list_folder(str(target), f"{path.name}/{plain_name}", listing)
                folders[target] = listing.folders[-1]
            sequence = SourceSequence(name, {}, folders[target])
        elif archive_stem(target.name):
            raise GaitError(
                f"{where}: a manifest cannot list the archive {typed_path}; unpack it first"
            )
        elif advice_for(target.name):
            raise GaitError(f"{where}: {typed_path}: {why_not_read(target.name)}")
        else:
            sequence = sequence_in_file(target, name, kind)
        sequences.append(replace(sequence, labels=labels, span=span))

    if not sequences:
        raise GaitError(f"{path}: lists no sequences")
    sequences.sort(key=lambda sequence: natural_key(sequence.path))
    pictures = [sequence for sequence in sequences if sequence.is_picture]
    if pictures and len(pictures) < len(sequences):
        raise GaitError(f"{path}: lists both sequences and single files such as {pictures[0].path}")
    unread = listing.unread + [skip for folder in listing.folders for skip in folder.left_out()]
    unread += [skip_at(archive, "in an archive among frames") for archive, _ in listing.archives]
    kind = "image" if pictures else None
    return SourceContents(sequences, kind, are_aligned(sequences), None, "manifest", sorted(unread))


def _parse_row(
    header: list[str], cells: list[str], where: str
) -> tuple[str, tuple[int | None, int | None], dict[str, str]]:
    """A row's path, its first and last frame, and its labels."""
    if max(map(len, cells)) > limits.NAME_LENGTH:
        raise GaitError(f"{where}: a value is past the limit of {limits.NAME_LENGTH:,} letters")
    pairs = list(zip_longest(header, cells, fillvalue=""))
    # The first column may be an index without a name, as pandas writes one.
    if any(cell and not name for name, cell in pairs[1:]):
        raise GaitError(f"{where}: a value stands in a column that has no name")
    row = {name: cell for name, cell in pairs if name}
    path = _with_slashes(row.pop("path"))
    first = _frame_number(row.pop("first", ""), "first", where)
    last = _frame_number(row.pop("last", ""), "last", where)
    if not path or not row["subject"]:
        raise GaitError(f"{where}: the {'subject' if path else 'path'} is empty")
    if first is not None and last is not None and first > last:
        raise GaitError(f"{where}: first frame {first} comes after last frame {last}")
    labels = {name: as_label(" ".join(value.split())) for name, value in row.items()}
    return path, (first, last), labels


def _frame_number(text: str, column: str, where: str) -> int | None:
    if not text:
        return None
    if not _WHOLE_NUMBER.fullmatch(text):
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


class Table(NamedTuple):
    """A header in lower case, and the rows below it, each with the number of its line."""

    header: list[str]
    rows: Iterator[tuple[int, list[str]]]
    delimiter: str


def column_name(cell: str) -> str:
    """A header's cell in lower case, with an underscore for whatever is no letter or digit."""
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def read_table(path: Path, needed: set[str]) -> Table | None:
    """The table whose header is the first row with all the `needed` names; None if none has.

    The header shows the delimiter. The rows are read from the file as they are asked for.
    """
    for delimiter in _DELIMITERS:
        rows = _rows(path, delimiter)
        # Under a delimiter that is not there, a whole line is one cell, which may be too long.
        with suppress(_MalformedRowError):
            for line, cells in islice(rows, _TITLE_ROWS):
                header = list(map(column_name, cells))
                if not needed <= set(header):
                    continue
                for name, count in Counter(header).items():
                    if name and count > 1:
                        raise GaitError(f"{path}, line {line}: the column '{name}' stands twice")
                return Table(header, _body(rows, cells), delimiter)
    return None


def rows_of_numbers(path: Path, columns: int) -> Iterator[tuple[int, list[int]]]:
    """Each row's line and its first `columns` whole numbers. Titles or a header may come first."""
    text = read_text(path)
    started = False
    for line, cells in _rows(path, max(_DELIMITERS, key=text.count)):
        first = cells[:columns]
        if len(first) == columns and all(map(_WHOLE_NUMBER.fullmatch, first)):
            started = True
            yield line, [int(re.split("[.,]", cell)[0]) for cell in first]
        elif any(cells) and not cells[0].startswith("#"):
            numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
            is_title = not started and cells[0] not in numbers and len(numbers) < 2
            if is_title:
                continue
            shown = ", ".join(first)[:60]
            raise GaitError(f"{path}, line {line}: expected {columns} whole numbers, not '{shown}'")


class _MalformedRowError(GaitError):
    """The csv module cannot cut a row into cells."""


def _rows(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(read_lines(path), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, list(map(str.strip, row))
    except csv.Error as error:
        raise _MalformedRowError(f"{path}, line {reader.line_num}: {error}") from error


def _body(
    rows: Iterator[tuple[int, list[str]]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Without blank rows, comments and repeats of the header."""
    for line, cells in rows:
        if any(cells) and cells != header and not cells[0].startswith("# "):
            yield line, cells
