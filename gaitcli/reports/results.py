"""The sheet of an evaluation's summary."""

from typing import Any

from gaitcli.evaluation.summary import runs_in
from gaitcli.reports.comparison import comparison_tables
from gaitcli.reports.notes import facts, notes, title
from gaitcli.reports.one_run import run_tables
from gaitcli.reports.records import flat_records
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
    remarks = unpaired + notes(runs)
    return Sheet(heading, facts(runs), tables, remarks, flat_records(summary), headlines=1)
