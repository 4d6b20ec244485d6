"""CSV files of features: which columns are values, reading them, and refusing a row of totals."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import RowFile, Rows
from gaitcli.core.arrays import Array, encode, run_starts, slices, texts
from gaitcli.core.errors import GaitError, UsageError, some
from gaitcli.core.settings import STANDARD_LABELS
from gaitcli.datasets.manifest import NUMBER, column_name, listed_path, read_table

_ALWAYS_LABELS = {*STANDARD_LABELS, "sequence", "path", ""}
_MIN_SUMMED_ROWS = 3  # Among fewer, small whole numbers add up by chance.
_EDGE_ROWS = 8  # At either end of a table; room for totals, means, deviations and the like.
# Of a column's deviation. Coarser rounding would make any average person look like the mean.
_COARSEST_ROUNDING = 0.25
_BLOCK_VALUES = 1 << 18  # The table is never held whole.


def holds_features(path: Path) -> bool:
    """Whether a CSV file is a table of features, when the option `values` does not say so.

    One with a column `path` is a manifest, unless it has a series of columns of numbers: two or
    more whose names differ only in their digits, such as `f0` and `f1`.
    """
    table = read_table(path, {"subject"})
    if table is None or "path" not in table.header:
        return table is not None
    _, cells = next(table.rows, (0, []))
    series = Counter(map(_series_name, _numeric_columns(table.header, cells)))
    return any(count > 1 for count in series.values())


def read_features(path: Path, values: list[str] | None) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The labels (n,) by name beside the rows `features`, and the names of the value columns.

    `values` is the option of that name. The rows go to a scratch file as they are read.
    """
    table = read_table(path, {"subject"})
    if table is None:
        raise GaitError(f"{path}: a table of features needs a header row with the column subject")
    last_named = max(index for index, name in enumerate(table.header) if name)
    header = table.header[: last_named + 1]
    indices = {name: index for index, name in enumerate(header) if name}
    nameless = [index for index, name in enumerate(header) if not name]
    columns: list[str] = []
    labels: dict[str, list[str]] = {}
    lines: list[int] = []
    scratch = RowFile()
    for line, cells in table.rows:
        where = f"{path}, line {line}"
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise GaitError(f"{where}: {len(cells):,} cells, but {len(header):,} columns")
        if not lines:  # The first row shows which columns hold numbers.
            if values:
                columns = _named_columns(values, list(indices), path)
            else:
                columns = _only_series(header, cells, path)
            value_indices = {name: indices[name] for name in columns}
            labels = {name: [] for name in indices if name not in value_indices}
        if not all(_may_lack_name(index, cells[index]) for index in nameless):
            raise GaitError(f"{where}: a value stands in a column that has no name")
        if not cells[indices["subject"]]:
            raise GaitError(f"{where}: the subject is empty")
        for name, column in labels.items():
            column.append(intern(cells[indices[name]]))
        value_cells = [cells[index] for index in value_indices.values()]
        scratch.write(_parse_numbers(columns, value_cells, table.delimiter, where).tobytes())
        lines.append(line)
    if not lines:
        raise GaitError(f"{path}: has no rows below its header")
    if not values:
        others = [name for name in labels if name not in _ALWAYS_LABELS]
        if unclear := [name for name in others if any(map(NUMBER.fullmatch, labels[name]))]:
            raise _ambiguity_error(path, unclear, columns, header)
    rows = scratch.rows((len(columns),))
    if summary := _find_summary_row(rows, texts(labels["subject"])):
        row, statistic = summary
        raise GaitError(
            f"{path}, line {lines[row]}: the row of '{labels['subject'][row]}' is the {statistic} "
            "of other rows, not a walk; delete it, and any like it. If it is a walk, give "
            "the table as arrays, in a .npz file or to from_arrays"
        )
    labels.pop("path", None)
    if "features" in labels:
        raise GaitError(f"{path}: no label can be called 'features'; rename that column")
    return {**labels, "features": rows}, tuple(columns)


def _series_name(name: str) -> str:
    """What the names of one series share: `f0` and `f12` are both `f#`."""
    return re.sub("[0-9]+", "#", name)


def _numeric_columns(header: list[str], cells: list[str]) -> list[str]:
    pairs = zip(header, cells)
    return [name for name, cell in pairs if name not in _ALWAYS_LABELS and NUMBER.fullmatch(cell)]


def _may_lack_name(index: int, cell: str) -> bool:
    """Whether a cell is empty, or is the row's number or name that pandas and R write first."""
    is_fraction = NUMBER.fullmatch(cell) and not float(_plain_number(cell)).is_integer()
    return not cell or (index == 0 and not is_fraction)


def _only_series(header: list[str], first_row: list[str], path: Path) -> list[str]:
    """The value columns if `values` is not given: one series, beside which there are no numbers."""
    numeric = _numeric_columns(header, first_row)
    if not numeric:
        raise GaitError(
            f"{path}: the first row has no numbers beside its labels, so this is not a table of "
            "features, and a manifest needs a header row with the columns path and subject"
        )
    # If there are several series, the longest serves as the example in the error.
    longest = Counter(map(_series_name, numeric)).most_common(1)[0][0]
    series = [name for name in header if "#" in longest and _series_name(name) == longest]
    if unclear := [name for name in numeric if not series or _series_name(name) != longest]:
        raise _ambiguity_error(path, unclear, series if len(series) > 1 else numeric, header)
    if "path" in header:
        walk_path = first_row[header.index("path")]
        if walk_path and listed_path(path, walk_path):
            raise GaitError(
                f"{path} may be a table of features, or a manifest of walks such as {walk_path}. "
                f"For features, give `values={_values_option(series, header)!r}`. For a manifest, "
                f"rename or delete the numbered columns {some(series, 3)}"
            )
    return series


def _ambiguity_error(
    path: Path, unclear: list[str], example: list[str], header: list[str]
) -> GaitError:
    manifest = "" if "path" in header else ". A manifest would need a column path"
    return GaitError(
        f"{path}: the numbers under {some(unclear)} may be values to match or labels; name the "
        f"columns that are values, as in `values={_values_option(example, header)!r}`, and all "
        f"others are labels{manifest}"
    )


def _values_option(columns: list[str], header: list[str]) -> str:
    """The shortest `values` that names these columns, which are in the header's order."""
    chosen = set(columns)
    runs = [list(run) for is_chosen, run in groupby(header, chosen.__contains__) if is_chosen]
    return ",".join(run[0] if len(run) == 1 else f"{run[0]}:{run[-1]}" for run in runs)


def _named_columns(values: list[str], names: list[str], path: Path) -> list[str]:
    """The columns that `values` names, singly or as FIRST:LAST, in its order."""
    indices = {name: index for index, name in enumerate(names)}
    columns: list[str] = []
    for item in values:
        ends = [item] if column_name(item) in indices else item.split(":", 1)
        for end in ends:
            if column_name(end) not in indices:
                raise UsageError(f"{path} has no column '{end}' for `values`, only {some(names)}")
        first, last = indices[column_name(ends[0])], indices[column_name(ends[-1])]
        if first > last:
            raise UsageError(f"{path}: in `values`, {ends[0]} stands after {ends[-1]}")
        span = names[first : last + 1]
        if labels := [name for name in span if name in _ALWAYS_LABELS]:
            raise UsageError(f"{path}: `values` includes {labels[0]}, which is always a label")
        columns += span
    if twice := [name for name, count in Counter(columns).items() if count > 1]:
        raise UsageError(f"{path}: `values` names {twice[0]} twice")
    return columns


def _plain_number(cell: str) -> str:
    return cell.replace(",", ".").replace("\u2212", "-")


def _parse_numbers(names: list[str], cells: list[str], delimiter: str, where: str) -> Array:
    """Float32 (values,). A comma is a decimal point, unless commas separate the columns."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        numbers = np.full(len(cells), np.nan)
        for index, cell in enumerate(cells):
            if NUMBER.fullmatch(cell) and not (delimiter == "," and "," in cell):
                numbers[index] = float(_plain_number(cell))
    with np.errstate(over="ignore"):
        numbers = numbers.astype(np.float32)
    if not np.isfinite(numbers).all():
        column = int(np.isfinite(numbers).argmin())
        raise GaitError(f"{where}: {names[column]} is '{cells[column][:40]}', not a finite number")
    return numbers


def _find_summary_row(rows: Rows, subjects: Array) -> tuple[int, str] | None:
    """The index of a row that is the `sum` or the `mean` of other rows, and that word.

    Spreadsheets add such rows under any name, so they are found by their values. `rows` is
    (n, values) and `subjects` is (n,).
    """
    codes = encode(subjects)[1]
    for candidates, summed in _summary_candidates(codes):
        if len(candidates) and len(summed) >= _MIN_SUMMED_ROWS:
            summary = _summary_among(rows, candidates, summed)
            if summary:
                return summary
    # One person's last walk may be like the mean of the others, but not everybody's.
    order = np.argsort(codes, kind="stable")
    people = [walks for walks in np.split(order, run_starts(codes[order])[1:]) if len(walks) > 2]
    if len(people) < _MIN_SUMMED_ROWS:
        return None
    if all(_summary_among(rows, walks[-1:], walks[:-1]) for walks in people):
        return _summary_among(rows, people[0][-1:], people[0][:-1])
    return None


def _summary_candidates(subjects: Array) -> Iterator[tuple[Array, Array]]:
    """The indices of rows that may be summaries, with the indices of the rows they would sum up."""
    indices = np.arange(len(subjects))
    is_alone = np.bincount(subjects)[subjects] == 1
    yield indices[is_alone], indices[~is_alone]
    for index in indices[-_EDGE_ROWS:]:
        if subjects[index] not in subjects[:index]:
            yield indices[index : index + 1], indices[:index]
    for index in indices[:_EDGE_ROWS]:
        if subjects[index] not in subjects[index + 1 :]:
            yield indices[index : index + 1], indices[index + 1 :]
    for start, end in pairwise(run_starts(subjects)):  # A subtotal follows one subject's rows.
        if is_alone[end]:
            yield indices[end : end + 1], indices[start:end]


def _summary_among(rows: Rows, candidates: Array, summed: Array) -> tuple[int, str] | None:
    """The first of the rows `candidates` that is, to its rounding, the sum or mean of `summed`."""
    count = len(summed)
    mean = sum(block.sum(0) for _, block in _blocks(rows, summed)) / count
    squares = sum(((block - mean) ** 2).sum(0) for _, block in _blocks(rows, summed))
    deviation = np.sqrt(squares / count)
    if not deviation.any():
        return None
    for statistic, terms in (("sum", count), ("mean", 1)):
        precision = 1e-6 * terms * (abs(mean) + deviation)  # What float32 loses of the rows.
        for indices, block in _blocks(rows, candidates):
            gaps = abs(block - terms * mean) - precision
            for near in np.flatnonzero((gaps <= _COARSEST_ROUNDING * deviation).all(1)):
                # The terms were rounded too, and their errors add up as a random walk does.
                if (gaps[near] <= _rounding_steps(block[near]) * 1.5 * terms**0.5).all():
                    return int(indices[near]), statistic
    return None


def _blocks(rows: Rows, indices: Array) -> Iterator[tuple[Array, Array]]:
    for span in slices(len(indices), max(1, _BLOCK_VALUES // rows.width)):
        yield indices[span], rows.take(indices[span]).load(Machine()).astype(float)


def _rounding_steps(row: Array) -> Array:
    """(values,): the unit of each value's last decimal, such as 0.01 for 1.25."""
    written = map(np.format_float_positional, row.astype(np.float32))
    return np.array([10.0 ** -len(text.partition(".")[2]) for text in written])
