"""Finding the row of totals or means that a spreadsheet adds to a table, by its values."""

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
from gaitcli.datasets.manifest import NUMBER, column_name, read_table

_LEAST_SUMMED = 3  # Rows. Among fewer, small whole numbers add up by chance.
_EDGE_ROWS = 8  # At either end of a table; room for totals, means, deviations and the like.
# Of a column's deviation. Coarser rounding would make any average person look like the mean.
_COARSEST_ROUNDING = 0.25
_BLOCK_VALUES = 1 << 18


def find_summary(rows: Rows, subjects: Array) -> tuple[int, str] | None:
    """The place of a row that is the `sum` or the `mean` of other rows, and that word.

    `rows` is (n, values) and `subjects` is (n,).
    """
    codes = encode(subjects)[1]
    for candidates, summed in _comparisons(codes):
        if len(candidates) and len(summed) >= _LEAST_SUMMED:
            summary = _summary_among(rows, candidates, summed)
            if summary:
                return summary
    # One person's last walk may be like the mean of the others, but not everybody's.
    order = np.argsort(codes, kind="stable")
    people = [p for p in np.split(order, run_starts(codes[order])[1:]) if len(p) > 2]
    if len(people) >= _LEAST_SUMMED and all(_summary_among(rows, p[-1:], p[:-1]) for p in people):
        return _summary_among(rows, people[0][-1:], people[0][:-1])
    return None


def _summary_among(rows: Rows, candidates: Array, summed: Array) -> tuple[int, str] | None:
    """The first of the places `candidates` whose row sums up the rows at `summed`."""
    count = len(summed)
    mean = sum(block.sum(0) for _, block in _blocks(rows, summed)) / count
    squares = sum(((block - mean) ** 2).sum(0) for _, block in _blocks(rows, summed))
    deviation = np.sqrt(squares / count)
    if not deviation.any():
        return None
    for statistic, terms in (("sum", count), ("mean", 1)):
        precision = 1e-6 * terms * (abs(mean) + deviation)  # What float32 loses of the rows.
        for places, block in _blocks(rows, candidates):
            gaps = abs(block - terms * mean) - precision
            for near in np.flatnonzero((gaps <= _COARSEST_ROUNDING * deviation).all(1)):
                # The terms were rounded too, and their errors add up as a random walk does.
                if (gaps[near] <= _last_digits(block[near]) * 1.5 * terms**0.5).all():
                    return int(places[near]), statistic
    return None


def _comparisons(subjects: Array) -> Iterator[tuple[Array, Array]]:
    """The places of rows that may be summaries, with those of the rows that they would sum up."""
    places = np.arange(len(subjects))
    is_alone = np.bincount(subjects)[subjects] == 1
    yield places[is_alone], places[~is_alone]
    for place in places[-_EDGE_ROWS:]:
        if subjects[place] not in subjects[:place]:
            yield places[place : place + 1], places[:place]
    for place in places[:_EDGE_ROWS]:
        if subjects[place] not in subjects[place + 1 :]:
            yield places[place : place + 1], places[place + 1 :]
    for start, end in pairwise(run_starts(subjects)):  # A subtotal follows one subject's rows.
        if is_alone[end]:
            yield places[end : end + 1], places[start:end]


def _blocks(rows: Rows, places: Array) -> Iterator[tuple[Array, Array]]:
    for span in slices(len(places), max(1, _BLOCK_VALUES // rows.width)):
        yield places[span], rows.take(places[span]).load(Machine()).astype(float)


def _last_digits(row: Array) -> Array:
    """(values,): what the last decimal of each value counts, such as 0.01 for 1.25."""
    written = map(np.format_float_positional, row.astype(np.float32))
    return np.array([10.0 ** -len(text.partition(".")[2]) for text in written])


# CSV files of features: which columns are values, and reading them a row at a time.

_ALWAYS_LABELS = {*STANDARD_LABELS, "sequence", "path", ""}


def holds_features(path: Path) -> bool:
    """Whether a CSV file is a table of features, when the option `values` does not say so.

    One with a column `path` is a manifest, unless it has a series of columns of numbers.
    """
    table = read_table(path, {"subject"})
    if table is None or "path" not in table.header:
        return table is not None
    _, cells = next(table.rows, (0, []))
    forms = Counter(map(_form, _holding_numbers(table.header, cells)))
    return any(count > 1 for count in forms.values())


def read_features(path: Path, values: list[str] | None) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The labels (n,) by name beside the rows `features`, and the names of the value columns.

    `values` is the option of that name. The rows go to a scratch file as they are read.
    """
    table = read_table(path, {"subject"})
    if table is None:
        raise GaitError(f"{path}: a table of features needs a header row with the column subject")
    header = table.header[: max(place for place, name in enumerate(table.header) if name) + 1]
    places = {name: place for place, name in enumerate(header) if name}
    columns: list[str] = []
    labels: dict[str, list[str]] = {}
    scratch, lines = RowFile(), []
    for line, cells in table.rows:
        where = f"{path}, line {line}"
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise GaitError(f"{where}: {len(cells):,} cells, but {len(header):,} columns")
        if not columns:
            columns = _named(values, list(places), path) if values else _series(header, cells, path)
            value_places, chosen = [places[name] for name in columns], set(columns)
            labels = {name: [] for name in places if name not in chosen}
            nameless = [place for place, name in enumerate(header) if not name]
        if not all(_may_lack_name(place, cells[place]) for place in nameless):
            raise GaitError(f"{where}: a value stands in a column that has no name")
        if not cells[places["subject"]]:
            raise GaitError(f"{where}: the subject is empty")
        for name, column in labels.items():
            column.append(intern(cells[places[name]]))
        numbers = _numbers(columns, [cells[p] for p in value_places], table.delimiter, where)
        scratch.write(numbers.tobytes())
        lines.append(line)
    if not lines:
        raise GaitError(f"{path}: has no rows below its header")
    if not values:
        others = {name: column for name, column in labels.items() if name not in _ALWAYS_LABELS}
        if unclear := [name for name in others if any(map(NUMBER.fullmatch, others[name]))]:
            raise _values_or_labels(path, unclear, columns, header)
    rows = scratch.rows((len(columns),))
    if summary := find_summary(rows, texts(labels["subject"])):
        row, statistic = summary
        raise GaitError(
            f"{path}, line {lines[row]}: the row of '{labels['subject'][row]}' is the {statistic} "
            "of other rows, and no walk; delete it, and any like it. If it is a walk, give "
            "the table as arrays, in a .npz file or to from_arrays"
        )
    labels.pop("path", None)
    if "features" in labels:
        raise GaitError(f"{path}: no label can be called 'features'; rename that column")
    return {**labels, "features": rows}, tuple(columns)


def _form(name: str) -> str:
    """What the names of one series share: `f0` and `f12` are both `f#`."""
    return re.sub("[0-9]+", "#", name)


def _holding_numbers(header: list[str], cells: list[str]) -> list[str]:
    named = zip(header, cells)
    return [name for name, cell in named if name not in _ALWAYS_LABELS and NUMBER.fullmatch(cell)]


def _may_lack_name(place: int, cell: str) -> bool:
    """An empty cell may, and so may the row's number or name that pandas and R write first."""
    is_fraction = NUMBER.fullmatch(cell) and not float(_with_point(cell)).is_integer()
    return not cell or (place == 0 and not is_fraction)


def _series(header: list[str], first_row: list[str], path: Path) -> list[str]:
    """The value columns, where the option is not given: the one series that holds numbers."""
    numeric = _holding_numbers(header, first_row)
    if not numeric:
        raise GaitError(
            f"{path}: the first row has no numbers beside its labels, so this is no table of "
            "features, and a manifest needs a header row with the columns path and subject"
        )
    # The longest series is only what an error suggests, if there are other numbers too.
    form = Counter(map(_form, numeric)).most_common(1)[0][0]
    series = [name for name in header if "#" in form and _form(name) == form]
    if unclear := [name for name in numeric if not series or _form(name) != form]:
        raise _values_or_labels(path, unclear, series if len(series) > 1 else numeric, header)
    if "path" in header:
        from gaitcli.datasets.manifest import listed_path

        typed = first_row[header.index("path")]
        if typed and listed_path(path, typed):
            raise GaitError(
                f"{path} may be a table of features, or a manifest of walks such as {typed}. For "
                f"features, give `values={_as_option(series, header)!r}`. For a manifest, rename "
                f"or delete the numbered columns {some(series, 3)}"
            )
    return series


def _values_or_labels(
    path: Path, unclear: list[str], example: list[str], header: list[str]
) -> GaitError:
    manifest = "" if "path" in header else ". A manifest would need a column path"
    return GaitError(
        f"{path}: the numbers under {some(unclear)} may be values to match or labels; name the "
        f"columns that are values, as in `values={_as_option(example, header)!r}`, and all "
        f"others are labels{manifest}"
    )


def _as_option(columns: list[str], header: list[str]) -> str:
    """The shortest `values` that names these columns, which are in the header's order."""
    chosen = set(columns)
    runs = [list(run) for is_chosen, run in groupby(header, chosen.__contains__) if is_chosen]
    return ",".join(run[0] if len(run) == 1 else f"{run[0]}:{run[-1]}" for run in runs)


def _named(values: list[str], names: list[str], path: Path) -> list[str]:
    """The columns that the option names, in its order."""
    places = {name: place for place, name in enumerate(names)}
    columns: list[str] = []
    for item in values:
        ends = [item] if column_name(item) in places else item.split(":", 1)
        for end in ends:
            if column_name(end) not in places:
                raise UsageError(f"{path} has no column '{end}' for `values`, only {some(names)}")
        first, last = places[column_name(ends[0])], places[column_name(ends[-1])]
        if first > last:
            raise UsageError(f"{path}: in `values`, {ends[0]} stands after {ends[-1]}")
        span = names[first : last + 1]
        if labels := [name for name in span if name in _ALWAYS_LABELS]:
            raise UsageError(f"{path}: `values` takes in {labels[0]}, which is always a label")
        columns += span
    if twice := [name for name, count in Counter(columns).items() if count > 1]:
        raise UsageError(f"{path}: `values` names {twice[0]} twice")
    return columns


def _with_point(cell: str) -> str:
    return cell.replace(",", ".").replace("\u2212", "-")


def _numbers(names: list[str], cells: list[str], delimiter: str, where: str) -> Array:
    """Float32 (values,). Where commas do not part the columns, they are decimal points."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        readable = (NUMBER.fullmatch(c) and not (delimiter == "," and "," in c) for c in cells)
        numbers = np.array(
            [_with_point(c) if ok else "nan" for c, ok in zip(cells, readable)], float
        )
    with np.errstate(over="ignore"):
        numbers = numbers.astype(np.float32)
    if not np.isfinite(numbers).all():
        column = int(np.isfinite(numbers).argmin())
        raise GaitError(f"{where}: {names[column]} is '{cells[column][:40]}', not a finite number")
    return numbers
