"""CSV files as people and spreadsheets save them: manifests, and tables of features."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gaitcli.core import limits
from gaitcli.core.arrays import natural_key
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label, canonical, csv_cell
from gaitcli.core.settings import STANDARD_LABELS
from gaitcli.core.textfiles import read_lines, read_text, require_small
from gaitcli.datasets import files as names
from gaitcli.datasets.files import Folder, advice_for, skip_at, why_not_read
from gaitcli.datasets.listing import Listing, list_folder
from gaitcli.datasets.sequences import SourceContents, SourceSequence, are_aligned, sequence_in_file

_TITLE_ROWS = 100  # The most that may stand above the header.
WHOLE_NUMBER = re.compile(r"[0-9]{1,30}(?:[.,]0{1,2})?")  # A spreadsheet may add zeros.
NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")


class Table(NamedTuple):
    """A header in lower case, and the rows below it, each with the number of its line."""

    header: list[str]
    rows: Iterator[tuple[int, list[str]]]
    delimiter: str


def column_name(cell: str) -> str:
    """A header's cell in lower case, with an underscore for whatever is no letter or digit."""
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def read_table(path: Path, needed: set[str]) -> Table | None:
    """The header is the first row that has the `needed` names; it shows the delimiter.

    The rows are read from the file as they are asked for.
    """
    for delimiter in ",;\t|":
        rows = _rows(path, read_lines(path), delimiter)
        # Under a delimiter that is not there, a whole line is one cell, which may be too long.
        with suppress(_MalformedRowError):
            for line, cells in islice(rows, _TITLE_ROWS):
                header = list(map(column_name, cells))
                if not needed <= set(header):
                    continue
                if len(set(header) - {""}) < len(header) - header.count(""):
                    twice = next(name for name in header if name and header.count(name) > 1)
                    raise GaitError(f"{path}, line {line}: the column '{twice}' stands twice")
                return Table(header, _body(rows, cells), delimiter)
    return None


def rows_of_numbers(path: Path, columns: int) -> Iterator[tuple[int, list[int]]]:
    """Each row's line and its first `columns` whole numbers. Titles or a header may come first."""
    text = read_text(path)
    started = False
    for line, cells in _rows(path, read_lines(path), max(",;\t|", key=text.count)):
        first = cells[:columns]
        if len(first) == columns and all(map(WHOLE_NUMBER.fullmatch, first)):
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


def _rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, list(map(str.strip, row))
    except csv.Error as error:
        raise _MalformedRowError(f"{path}, line {reader.line_num}: {error}") from error


def _body(
    rows: Iterator[tuple[int, list[str]]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Without blank rows, comments and repeats of the header."""
    return ((n, row) for n, row in rows if any(row) and row != header and row[0][:2] != "# ")


# A CSV file that lists sequences: a path, labels and optionally a range of frames.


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
    sequences: dict[str, tuple[int, SourceSequence]] = {}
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
            sequence = SourceSequence(name, {}, folders[target])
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
