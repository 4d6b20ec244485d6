"""What `evaluate`, `identify`, `info` and `distances` return."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import UsageError, plural
from gaitcli.core.parsers import one_of, parsed
from gaitcli.evaluation.summary import Summary
from gaitcli.evaluation.summary import as_json as summary_record
from gaitcli.evaluation.trials import Run
from gaitcli.reports.formats import FORMATS, as_html, as_json, render
from gaitcli.reports.score_files import trial_columns
from gaitcli.reports.sheet import Sheet
from gaitcli.reports.tables import parse_table_names, result_sheet
from gaitcli.stages.reading import as_source, kind_of_source
from gaitcli.store.model import Model
from gaitcli.store.outputs import check_outputs


@dataclass(frozen=True, repr=False)
class _Tables:
    summary: dict[str, Any]
    sheet: Sheet

    def table(self, format: str = "text") -> str:
        """The text that the command prints.

        Parameters
        ----------
        format : str
            "text", "json", "csv", "markdown" or "latex".
        """
        return render(self.summary, self.sheet, parsed("format", format, one_of(FORMATS)))

    def __repr__(self) -> str:
        return self.table().rstrip("\n")

    def _repr_html_(self) -> str:
        return as_html(self.sheet)


@dataclass(frozen=True, repr=False)
class Identification(_Tables):
    """The verdict and the candidates for each new sequence.

    Attributes
    ----------
    summary : dict
        What `--format json` prints.
    """


@dataclass(frozen=True, repr=False)
class Results(_Tables):
    """The rates of one run, or of several side by side.

    Attributes
    ----------
    summary : dict
        What `--format json` prints.
    """

    runs: list[Run]
    rates: Summary  # What `summary` and `sheet` were made of.

    @classmethod
    def of(cls, rates: Summary, runs: list[Run], tables: list[str] | None = None) -> "Results":
        """The results of `runs`, which show these `tables` unless others are asked for."""
        return cls(summary_record(rates), result_sheet(rates, tables), runs, rates)

    def table(self, format: str = "text", tables: str | Iterable[str] | None = None) -> str:
        """The text that the command prints.

        Parameters
        ----------
        format : str
            "text", "json", "csv", "markdown" or "latex".
        tables : str or list of str
            The tables to show, or "all". Default: those that `evaluate` was asked for.
        """
        if tables is None:
            return super().table(format)
        format = parsed("format", format, one_of(FORMATS))
        if format in ("json", "csv"):
            raise UsageError(
                f"`tables` does not apply to `format={format!r}`, which holds all rates"
            )
        sheet = result_sheet(self.rates, parsed("tables", tables, parse_table_names))
        return render(self.summary, sheet, format)

    def trials(self) -> dict[str, Array]:
        """Every trial with its names and labels, as columns that `pandas.DataFrame` takes.

        Returns
        -------
        dict of array (rows,)
            A row for each probe and gallery, in each run, repeat and probe set.
        """
        return trial_columns(self.runs)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a results file.

        Parameters
        ----------
        path : str or path
            The file to write. It replaces only another results file.
        """
        from gaitcli.store.results import write_results

        check_outputs([(Path(path), "results")], [])
        write_results(Path(path), self.runs, self.summary)


@dataclass(frozen=True, repr=False)
class Description:
    """What one or several sources hold.

    Attributes
    ----------
    summary : dict or list of dict
        What `--format json` prints. It is a list if several sources were described.
    """

    summary: Any
    content: Sheet | str  # A table, or the lines of a plain description.

    def table(self, format: str = "text") -> str:
        """The text that the command prints.

        Parameters
        ----------
        format : str
            "text" or "json". With `sequences` or `holding`, also "csv", "markdown" or "latex".
        """
        format = parsed("format", format, one_of(FORMATS))
        if isinstance(self.content, Sheet):
            return render(self.summary, self.content, format)
        if format not in ("text", "json"):
            raise UsageError(f"`format={format!r}` needs a table, such as that of `sequences`")
        return as_json(self.summary) if format == "json" else self.content

    def __repr__(self) -> str:
        return self.table().rstrip("\n")


@dataclass(frozen=True, repr=False, eq=False)
class DistanceMatrix:
    """The distance from each probe sequence to each enrolled one. `np.asarray` takes it.

    Attributes
    ----------
    values : array (probes, enrolled)
        The distances, as float32.
    row_labels : dict of array (probes,)
        Each probe's labels, and its name under `sequence`, as text.
    column_labels : dict of array (enrolled,)
        The same for each enrolled sequence.
    labels : dict of array (n,)
        The labels of both, if the probes are the enrolled sequences. `from_arrays` takes them.
    """

    values: Array
    row_labels: dict[str, Array]
    column_labels: dict[str, Array]

    @property
    def labels(self) -> dict[str, Array]:
        """The labels that the rows and the columns share."""
        rows, columns = self.row_labels, self.column_labels
        if not all(np.array_equal(rows.get(n, ()), columns.get(n, ())) for n in rows | columns):
            raise UsageError(
                "the rows and the columns are different sequences, so use row_labels and "
                "column_labels, or give the same data as the probes and as `enrolled`"
            )
        return columns

    @property
    def shape(self) -> tuple[int, ...]:
        """(probes, enrolled)."""
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        probes, enrolled = (
            plural(self.shape[0], "probe"),
            plural(self.shape[1], "enrolled sequence"),
        )
        return f"<gaitcli distances: {probes} by {enrolled}>"


def kind_of_anything(source: Any, values: list[str] | None = None) -> str:
    """As `kind_of_source`, for a source that may also be a `Model` or `Results`."""
    if isinstance(source, Model | Results):
        return "model" if isinstance(source, Model) else "results"
    return kind_of_source(as_source(source), values)


def runs_in(source: Results | str | PathLike[str]) -> list[Run]:
    """The runs of results that were given as an object or as a file."""
    if isinstance(source, Results):
        return source.runs
    from gaitcli.store.results import read_results

    return read_results(Path(source))
