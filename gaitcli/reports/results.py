"""The sheet of an evaluation's summary."""

from typing import Any

from gaitcli.core.errors import plural
from gaitcli.evaluation.summary import runs_in
from gaitcli.reports.comparison import comparison_tables
from gaitcli.reports.notes import facts, notes, title
from gaitcli.reports.one_run import run_tables
from gaitcli.reports.records import FlatRecords
from gaitcli.reports.sheet import Sheet

Record = dict[str, Any]


def result_sheet(summary: Record) -> Sheet:
    """The tables of one run, or the comparison of several."""
    runs = runs_in(summary)
    tables = run_tables(runs[0]) if len(runs) == 1 else comparison_tables(summary)
    tables = [table for table in tables if table.rows]
    unpaired = [
        f"{pair['first_name']} and {pair['second_name']} are not compared in pairs, "
        f"because {pair['reason']}."
        for pair in summary.get("unpaired", [])
    ]
    heading = title(runs)
    if len(runs) == 1 and "given_name" in runs[0]:
        heading = f"{runs[0]['name']}, {heading}"
    remarks = unpaired + _matching_notes(runs) + notes(runs)
    return Sheet(heading, facts(runs), tables, remarks, FlatRecords(summary), headlines=1)


def _matching_notes(runs: list[Record]) -> list[str]:
    """Why a metric was replaced or gives ties, and which probes could meet none of their mates."""
    sentences = []
    for run in runs:
        whose = f"{run['name']}: " if len(runs) > 1 else ""
        if run["replaced_metric"]:
            sentences.append(
                f"{whose}The cosine of a single value is only its sign, so features of one axis "
                "were matched by the Euclidean distance."
            )
        if run["signs_only"]:
            sentences.append(
                f"{whose}The cosine of a single value is only its sign, so many distances tie and "
                "the rates say little. Keep more axes."
            )
        axis = run["protocol"].get("axis")
        unit = f"probe-and-gallery-{axis} pair" if axis else "probe"
        whose = f"{run['name']}, " if "file" in run else ""
        sentences += [
            f"{whose}{name}: {plural(probes['mates_excluded'], unit)} left out, because the rules "
            "exclude every mate. They are not misses."
            for name, probes in run["probes"].items()
            if probes["mates_excluded"]
        ]
    return list(dict.fromkeys(sentences))
