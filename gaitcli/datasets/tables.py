"""CSV files as people and spreadsheets save them: manifests, and tables of features."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gaitcli.core.errors import GaitError
from gaitcli.core.textfiles import read_lines, read_text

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
