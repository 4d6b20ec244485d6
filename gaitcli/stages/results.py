"""What `evaluate` and `identify` return."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from gaitcli.core.parsers import one_of, parsed
from gaitcli.evaluation.trials import Run
from gaitcli.reports.formats import FORMATS, as_html, render
from gaitcli.reports.sheet import Sheet
from gaitcli.store.outputs import check_outputs


@dataclass(frozen=True, repr=False)
class _Tables:
    summary: dict[str, Any]  # What the command prints as JSON.
    sheet: Sheet

    def table(self, format: str = "text") -> str:
        """As the command prints it: `text`, `json`, `csv`, `markdown` or `latex`."""
        return render(self.summary, self.sheet, parsed("format", format, one_of(FORMATS)))

    def __repr__(self) -> str:
        return self.table().rstrip("\n")

    def _repr_html_(self) -> str:
        return as_html(self.sheet)


@dataclass(frozen=True, repr=False)
class Identification(_Tables):
    """The candidates for each new sequence. `summary` holds them as a dictionary."""


@dataclass(frozen=True, repr=False)
class Results(_Tables):
    """The figures of one or several runs. `summary` holds them as a dictionary."""

    runs: list[Run]

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a results file."""
        from gaitcli.store.results import write_results

        check_outputs([(Path(path), "results")], [])
        write_results(Path(path), self.runs, self.summary)
