"""A summary as flat, unrounded rows, for CSV."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gaitcli.evaluation.summary import runs_in
from gaitcli.reports.cells import probe_sets
from gaitcli.reports.notes import protocol_in_brief

Record = dict[str, Any]
_PAIR = ("first", "second", "first_name", "second_name")


@dataclass(frozen=True)
class FlatRecords:
    """The rows of each run, and then one for each paired difference.

    They are made as they are read, since a large view table has a row for each cell.
    """

    summary: Record

    def __iter__(self) -> Iterator[Record]:
        tuned = {"tuned_on_probes": True} if self.summary.get("tuned_on_probes") else {}
        for run in runs_in(self.summary):
            yield from (record | tuned for record in _records(run))
        yield from map(_difference_record, self.summary.get("differences", []))


def _flattened(figures: Record) -> Record:
    record = {}
    for name, value in figures.items():
        if name.endswith("_interval"):
            stem = name.removesuffix("_interval")
            record[f"{stem}_low"], record[f"{stem}_high"] = value or (None, None)
        elif name in ("other_rule", "open_set"):
            record |= {f"{name}_{key}": inner for key, inner in _flattened(value).items()}
        elif not isinstance(value, dict | list):
            record[name] = value
    return record


def _records(run: Record) -> Iterator[Record]:
    """A row for each probe set, then one for each cell of its table."""
    about: Record = {
        key: run[key] for key in ("file", "method", "components", "feature_length") if key in run
    }
    about |= {"protocol": protocol_in_brief(run), "name": run["name"], "source": run.get("source")}
    yield from ({"probes": name} | _flattened(p) | about for name, p in run["probes"].items())
    axis = run["protocol"].get("axis")
    yield from (
        {"probes": name, f"probe_{axis}": down, f"gallery_{axis}": across}
        | {key: table[key][i][j] for key in ("rank1", "hits", "count")}
        | about
        for name, probes in probe_sets(run).items()
        if (table := probes.get("table"))
        for i, down in enumerate(table["values"])
        for j, across in enumerate(table["values"])
    )


def _difference_record(difference: Record) -> Record:
    figures = {key: value for key, value in difference.items() if key not in _PAIR}
    names = f"{difference['second_name']} minus {difference['first_name']}"
    return _flattened(figures) | {"difference": names}
