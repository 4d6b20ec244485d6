"""What a command has to say, before it takes the shape of text, Markdown, LaTeX, CSV or HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

EMPTY = "-"


class Best(str):
    """A cell that holds the best value among the runs that are compared."""


@dataclass
class Table:
    """A table whose cells are already formatted as text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # How many columns on the left hold text; the others hold numbers.
    legend: str = ""  # What even a reader who knows the field must be told about its cells.
    in_blocks: bool = False  # Whether neighbouring rows with the same first cell belong together.
    definitions: str = ""  # What its terms mean, in plain words. Only HTML shows them.
    label: str = ""  # What a LaTeX document refers to it by.

    def with_columns(self, kept: list[int]) -> "Table":
        """Only the columns at the indices `kept`, which begin with all columns of text."""
        header, *rows = ([row[index] for index in kept] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows)

    def without_empty_columns(self) -> "Table":
        """The first column of numbers stays in any case."""
        kept = [
            index
            for index in range(len(self.header))
            if index <= self.text_columns or any(row[index] != EMPTY for row in self.rows)
        ]
        return self.with_columns(kept)

    @property
    def marks_best(self) -> bool:
        """Whether any cell is `Best`."""
        return any(isinstance(cell, Best) for row in self.rows for cell in row)

    def blocks(self) -> list[list[list[str]]]:
        """The rows, block by block. A block's label stands in its first row only."""
        if not self.in_blocks:
            return [self.rows]
        blocks = [list(rows) for _, rows in groupby(self.rows, lambda row: row[0])]
        return [[first, *(["", *row[1:]] for row in rest)] for first, *rest in blocks]


@dataclass
class Sheet:
    """A title, the settings, some tables and the notes under them."""

    title: str
    facts: list[tuple[str, str]]  # The settings: a name and a value for each line.
    tables: list[Table]
    notes: list[str] = field(default_factory=list)
    records: Iterable[dict[str, Any]] = ()  # Unrounded, for CSV, which goes through them twice.
    headlines: int = 0  # How many of the tables come before the settings.
    tables_alone: bool = False  # If so, the settings and notes come first, or become comments.


def with_best(cells: list[str], lowest: bool = False) -> list[str]:
    """A column of rates, with the best marked. Rates that print alike share the mark."""
    if len(cells) - cells.count(EMPTY) < 2:
        return cells
    rates = {cell: float(cell.split()[0]) for cell in cells if cell != EMPTY}
    best = min(rates.values()) if lowest else max(rates.values())
    return [Best(cell) if rates.get(cell) == best else cell for cell in cells]


def percent(rate: float | None, sign: str = "") -> str:
    """A share as a percentage. With `sign` "+", a gain shows its sign."""
    return EMPTY if rate is None else f"{100 * rate:{sign}.1f}"


def error_rate(rate: float | None) -> str:
    """A percentage with two decimals, since error rates are often well under 1 %."""
    return EMPTY if rate is None else f"{100 * rate:.2f}"


def interval(ends: Sequence[float] | None, sign: str = "") -> str:
    """Both ends as percentages, in brackets."""
    return f"[{percent(ends[0], sign)}, {percent(ends[1], sign)}]" if ends else EMPTY


def p_value(value: float | None) -> str:
    """With three decimals."""
    if value is None:
        return EMPTY
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def distance(value: float | None) -> str:
    """With four significant digits."""
    return EMPTY if value is None else f"{value:.4g}"
