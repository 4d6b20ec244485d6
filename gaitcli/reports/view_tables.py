"""The tables of a protocol that matches each probe view against one gallery view at a time."""

from typing import Any

from gaitcli.core.labels import canonical
from gaitcli.evaluation.summary import crosses
from gaitcli.reports.cells import probe_sets, with_best
from gaitcli.reports.sheet import Table, percent

Record = dict[str, Any]


def by_probe_view(runs: list[Record]) -> Table:
    """CASIA-B's standard table: runs by probe views and their mean, a block for each probe set.

    The runs share one axis, and either all or none of them match across it.
    """
    axis, across = runs[0]["protocol"]["axis"], crosses(runs[0])
    rates = [
        {name: _by_view(probes["table"], across) for name, probes in probe_sets(run).items()}
        for run in runs
    ]
    # One source may spell a view 090 and another 90.
    views: dict[str, str] = {}
    for run, own in zip(runs, rates):
        for view in run["axis_values"]:
            if any(canonical(view) in by_view for by_view in own.values()):
                views.setdefault(canonical(view), view)
    mean = f"rank1_{'cross' if across else 'same'}_{axis}"
    rows = []
    for name in dict.fromkeys(name for own in rates for name in own if own[name]):
        columns = [[own.get(name, {}).get(view) for own in rates] for view in views]
        columns.append([run["probes"].get(name, {}).get(mean) for run in runs])
        cells = [with_best(list(map(percent, column))) for column in columns]
        rows += [[name, run["name"], *own] for run, own in zip(runs, zip(*cells))]
    title, legend = f"Rank 1 (%) within each {axis}", ""
    if across:
        title = f"Rank 1 (%) by probe {axis}, identical {axis} left out"
        legend = f"Each rate is the mean over the gallery's other {axis}s."
    return Table(title, ["probes", "run", *views.values(), "mean"], rows, 2, legend, in_blocks=True)


def _by_view(table: Record, across: bool) -> dict[str, float]:
    rates = table["cross"] if across else [row[i] for i, row in enumerate(table["rank1"])]
    return {canonical(view): rate for view, rate in zip(table["values"], rates) if rate is not None}


def square_tables(run: Record) -> list[Table]:
    """For each probe set, every probe view against every gallery view."""
    axis = run["protocol"]["axis"]
    return [_square(name, p["table"], axis) for name, p in probe_sets(run).items() if p["count"]]


def _square(name: str, table: Record, axis: str) -> Table:
    values, cells = table["values"], table["rank1"]
    # A view that the protocol drops has neither probes nor a gallery.
    shown = [
        place
        for place, rates in enumerate(cells)
        if any(rate is not None for rate in (*rates, *(row[place] for row in cells)))
    ]
    rows = [[values[down], *(percent(cells[down][across]) for across in shown)] for down in shown]
    heading = f"Rank 1 (%) of {name}: probe {axis} down, gallery {axis} across"
    return Table(heading, [axis, *(values[place] for place in shown)], rows)
