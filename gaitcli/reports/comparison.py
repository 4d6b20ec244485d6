"""The tables that set several runs side by side."""

from typing import Any

from gaitcli.evaluation.summary import crosses
from gaitcli.reports import terms
from gaitcli.reports.cells import headline_keys, probe_sets, rate_cell, with_best
from gaitcli.reports.sheet import EMPTY, Table, interval, p_value, percent
from gaitcli.reports.view_tables import by_probe_view

Record = dict[str, Any]


def comparison_tables(summary: Record) -> list[Table]:
    """The headline comes first."""
    runs = summary["runs"]
    by_axis: dict[tuple[str, bool], list[Record]] = {}
    for run in runs:
        if axis := run["protocol"].get("axis"):
            by_axis.setdefault((axis, crosses(run)), []).append(run)
    views = map(by_probe_view, by_axis.values())
    return [_headline(summary), *views, _all_figures(runs), _differences(summary)]


def _brief_keys(run: Record, rank: int = 1) -> dict[str, str]:
    """`headline_keys` without the name of the axis, which keeps many columns narrow."""
    axis = f" {run['protocol'].get('axis')}"
    return {words.removesuffix(axis): key for words, key in headline_keys(run, rank).items()}


def _rates(runs: list[Record], probe_set: str, key: str) -> list[str]:
    cells = [rate_cell(run["probes"].get(probe_set, {}), key) for run in runs]
    return with_best(cells, lowest=key == "eer")


def _headline(summary: Record) -> Table:
    runs = summary["runs"]
    columns = {
        "run": [run["name"] for run in runs],
        "feature length": [str(run["feature_length"] or EMPTY) for run in runs],
    }
    rates = {
        name + words: (name, key)
        for run in runs
        for name in probe_sets(run)
        for words, key in _brief_keys(run).items()
    }
    cells = [*columns.values(), *(_rates(runs, name, key) for name, key in rates.values())]
    table = Table("Rank 1 (%) of each probe set", [*columns, *rates], list(map(list, zip(*cells))))
    legend = [terms.PROBES, terms.RANK_1, terms.same_and_cross(runs), terms.deviation(runs)]
    return terms.explained(table, *legend, last=terms.TUNED if summary["tuned_on_probes"] else "")


def _all_figures(runs: list[Record]) -> Table:
    columns = []  # Each has a heading and a key.
    for rank in runs[0]["ranks"]:
        keys = {key: words for run in runs for words, key in _brief_keys(run, rank).items()}
        for key, words in keys.items():
            columns.append((f"rank {rank}{',' if words else ''}{words}", key))
            if rank == 1:
                columns.append(("95 % interval", f"{key}_interval"))
    columns += [("mAP", "map"), ("mINP", "minp"), ("EER", "eer")]
    rows = []
    for name in dict.fromkeys(name for run in runs for name in probe_sets(run)):
        cells = [
            [interval(run["probes"].get(name, {}).get(key)) for run in runs]
            if key.endswith("_interval")
            else _rates(runs, name, key)
            for _, key in columns
        ]
        rows += [[name, run["name"], *own] for run, own in zip(runs, zip(*cells))]
    header = ["probes", "run", *(heading for heading, _ in columns)]
    table = Table("All figures (%)", header, rows, 2, in_blocks=True).without_empty_columns()
    return terms.explained(table, terms.same_and_cross(runs), last=terms.pooled(runs, table))


def _differences(summary: Record) -> Table:
    rows = [
        [
            *(own["second_name"], own["first_name"], own["probes"] + words),
            *(percent(own[key], "+"), interval(own[f"{key}_interval"], "+")),
            *(p_value(own[f"{key}_p"]), p_value(own[f"{key}_p_holm"])),
            str(own.get(f"{key}_count", own["count"])),
        ]
        for own in summary["differences"]
        for words, key in headline_keys(summary["runs"][own["first"]]).items()
        if own.get(f"{key}_p") is not None
    ]
    header = ["this", "minus", "probes", "difference", "95 % interval", "p", "Holm", "shared"]
    legend = f"{terms.paired_test(len(rows))} Shared: the trials that both runs scored."
    return Table("Paired differences in rank 1 (points)", header, rows, 3, legend)
