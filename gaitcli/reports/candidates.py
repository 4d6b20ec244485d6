"""The table that `identify` prints."""

from typing import Any

from gaitcli.core.errors import plural
from gaitcli.reports.notes import ONE_SUBJECT, matching, typed
from gaitcli.reports.sheet import EMPTY, Sheet, Table, distance


def candidate_sheet(record: dict[str, Any]) -> Sheet:
    """The sheet for the record that `identify` gives."""
    records, rows = [], []
    for asked in record["sequences"]:
        verdict = f"skipped: {asked['skipped']}" if asked["skipped"] else "no match"
        verdict = verdict if asked["match"] is None else asked["match"]
        for candidate in asked["candidates"] or [dict.fromkeys(("rank", "subject", "distance"))]:
            about = {name: asked[name] for name in ("match", "skipped")}
            records.append({"sequence": asked["sequence"]} | candidate | about)
            lead = [asked["sequence"], verdict] if candidate["rank"] in (1, None) else ["", ""]
            ranked = [candidate["subject"] or EMPTY, str(candidate["rank"] or EMPTY)]
            rows.append([*lead, *ranked, distance(candidate["distance"])])
    threshold = record["threshold"]
    facts = [
        ("method", typed({"method": record["method"]})),
        ("matching", matching(record)),
        (
            "threshold",
            "none, so the nearest subject is named" if threshold is None else f"{threshold:g}",
        ),
    ]
    notes = [ONE_SUBJECT] if record["enrolled_subjects"] == 1 else []
    notes.append("A rank is a candidate, not a proof of identity.")
    return Sheet(
        f"Candidates among {plural(record['enrolled_subjects'], 'enrolled subject')}",
        facts,
        [Table("Nearest subjects", ["sequence", "match", "subject", "rank", "distance"], rows, 3)],
        notes,
        records,
    )
