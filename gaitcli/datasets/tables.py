"""CSV files as people and spreadsheets save them: manifests, and tables of features."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gaitcli.core.errors import GaitError
from gaitcli.core.textfiles import read_text
from gaitcli.core.walks import KNOWN_LABELS

_TITLE_ROWS = 100  # The most that may stand above the header.
_NUMBERED = re.compile(r"(.*?)\d+")
WHOLE_NUMBER = re.compile(r"[0-9]{1,30}(?:[.,]0{1,2})?")  # A spreadsheet may add zeros.
_LEAST_SERIES = 8  # So many columns such as f0, f1, ... are values even beside a column `path`.


class Table(NamedTuple):
    """A header in lower case, and the rows below it, each with the number of its line."""

    header: list[str]
    rows: Iterator[tuple[int, list[str]]]
    delimiter: str


def read_table(path: Path, needed: set[str]) -> Table | None:
    """The header is the first row that has the `needed` names; it shows the delimiter."""
    text = read_text(path)
    for delimiter in ",;\t|":
        rows = _rows(path, text, delimiter)
        for line, cells in islice(rows, _TITLE_ROWS):
            header = [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in cells]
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
    for line, cells in _rows(path, text, max(",;\t|", key=text.count)):
        first = cells[:columns]
        if len(first) == columns and all(map(WHOLE_NUMBER.fullmatch, first)):
            started = True
            yield line, [int(re.split("[.,]", cell)[0]) for cell in first]
        elif any(cells) and not cells[0].startswith("#"):
            is_title = not started and not _is_number(cells[0]) and sum(map(_is_number, first)) < 2
            if is_title:
                continue
            shown = ", ".join(first)[:60]
            raise GaitError(f"{path}, line {line}: expected {columns} whole numbers, not '{shown}'")


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        if delimiter in text:  # Under a delimiter that is not there, a whole line is one cell.
            raise GaitError(f"{path}, line {reader.line_num}: {error}") from error


def _body(
    rows: Iterator[tuple[int, list[str]]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Without blank rows, comments and repeats of the header."""
    return ((n, row) for n, row in rows if any(row) and row != header and row[0][:2] != "# ")


def holds_features(path: Path) -> bool:
    """Whether a CSV file is a table of features rather than a manifest."""
    table = read_table(path, {"subject"})
    if table is None:
        return False
    table = _labels_first(table)
    if "path" in table.header:
        return _series_length(table.header) >= _LEAST_SERIES
    _, first = next(table.rows, (0, []))
    last = [cell for name, cell in zip(table.header, first) if name not in KNOWN_LABELS][-1:]
    return _series_length(table.header) > 1 or any(map(_is_number, last))


def read_features(path: Path) -> dict[str, Any]:
    """The label columns by name, and `features` (rows, values) from the numeric columns."""
    table = read_table(path, {"subject"})
    assert table
    table = _labels_first(table)
    header = table.header[: max(place for place, name in enumerate(table.header) if name) + 1]
    labels, features, start = [], [], None
    for line, cells in table.rows:
        where = f"{path}, line {line}"
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise GaitError(f"{where}: {len(cells):,} cells, but {len(header):,} columns")
        start = _first_value_column(header, cells, where) if start is None else start
        labels.append(cells[:start])
        features.append(_values(header[start:], cells[start:], table.delimiter, where))
    # A column without a name, before the labels, is the row number that pandas and R write.
    columns = {name: list(column) for name, column in zip(header, zip(*labels)) if name}
    columns.pop("path", None)
    return columns | {"features": np.array(features, np.float32)}


def _labels_first(table: Table) -> Table:
    """With the labels that stand after the values moved before them."""
    first = list(islice(table.rows, 1))
    cells = dict(enumerate(first[0][1] if first else ()))
    end = start = max(place for place, name in enumerate(table.header) if name) + 1
    while start:
        name, cell = table.header[start - 1], cells.get(start - 1, "")
        # After numbered columns, text is a remark. Among others, it may be a value gone wrong.
        follows_series = any(map(_NUMBERED.fullmatch, table.header[: start - 1]))
        is_remark = follows_series and not _NUMBERED.fullmatch(name) and not _is_number(cell)
        if name not in KNOWN_LABELS and not is_remark:
            break
        start -= 1

    kept = 1 if start and not table.header[0] else 0  # A first column of row numbers stays first.

    def moved(row: list[str]) -> list[str]:
        return row[:kept] + row[start:end] + row[kept:start] + row[end:]

    rows = ((line, moved(row)) for line, row in chain(first, table.rows))
    return Table(moved(table.header), rows, table.delimiter)


def _series_length(header: list[str]) -> int:
    """How many columns at the end are numbered alike, as f0, f1, f2 are."""
    stems = [match and match[1] for match in map(_NUMBERED.fullmatch, filter(None, header))]
    if stems[-1] is None:
        return 0
    return next((count for count, stem in enumerate(reversed(stems)) if stem != stems[-1]), 0)


def _first_value_column(header: list[str], cells: list[str], where: str) -> int:
    """Values begin after the last column that is a label by its name or by holding text."""
    series = _series_length(header)
    before = header[: len(header) - series] if series > 1 else header
    is_label = [
        name in KNOWN_LABELS or bool(cell and not _is_number(cell))
        for name, cell in zip(before, cells)
    ]
    start = max(place for place, own in enumerate(is_label) if own) + 1
    # A column or two of numbers before the series, such as age, are labels too. More of them, or
    # a numbered one, begin another series.
    if series > 1 and not any(map(_NUMBERED.fullmatch, before[start:])):
        start = len(before)
    if start == len(header):
        raise GaitError(f"{where}: no column of values stands beside the labels")
    return start


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _values(names: list[str], cells: list[str], delimiter: str, where: str) -> Any:
    """(values,). Where commas do not part the columns, they are decimal points."""
    cells = [cell if delimiter == "," else cell.replace(",", ".") for cell in cells[: len(names)]]
    try:
        values = np.array(cells, float)
    except ValueError:
        values = np.array([float(c) if _is_number(c) and "," not in c else np.nan for c in cells])
    if not np.isfinite(values).all():
        column = int(np.isfinite(values).argmin())
        raise GaitError(f"{where}: {names[column]} is '{cells[column][:40]}', not a finite number")
    return values.astype(np.float32)
