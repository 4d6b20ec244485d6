"""What a command has to say, before it takes the shape of text, Markdown, LaTeX, CSV or HTML."""

from dataclasses import dataclass, field
from typing import Any

EMPTY = "-"


@dataclass
class Table:
    """Cells that are already text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # Those on the left; the others hold numbers.


@dataclass
class Sheet:
    """A title, the settings, some tables and the notes under them."""

    title: str
    facts: list[tuple[str, str]]
    tables: list[Table]
    notes: list[str] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)  # Unrounded, for CSV.


def percent(rate: float | None, sign: str = "") -> str:
    """A share as a percentage. With `sign` "+", a gain shows its sign."""
    return EMPTY if rate is None else f"{100 * rate:{sign}.1f}"


def interval(ends: list[float] | None, sign: str = "") -> str:
    """Both ends as percentages, in brackets."""
    return f"[{percent(ends[0], sign)}, {percent(ends[1], sign)}]" if ends else EMPTY


def distance(value: float | None) -> str:
    """With four significant digits."""
    return EMPTY if value is None else f"{value:.4g}"
