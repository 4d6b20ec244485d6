"""The table that `info --holding` prints."""

from pathlib import Path
from typing import Any

from gaitcli.core.errors import UsageError, plural, some
from gaitcli.reports.sheet import Sheet, Table
from gaitcli.store.holders import sequences_held

_WORDS = {
    "templates": "the templates of {}",
    "features": "the features of {}",
    "results": "the names and scores of {}",
    "training": "what a model learned from {}",
}


def holdings_sheet(paths: list[Path], subjects: list[str]) -> tuple[dict[str, Any], Sheet]:
    """The record and the sheet that say what each of gaitcli's files holds of `subjects`."""
    records, rows = [], []
    for path in paths:
        if path.is_dir():
            raise UsageError(f"`holding` looks into gaitcli's files, as in {path}/*.h5")
        held = sequences_held(path, subjects)
        records.append({"file": str(path), "holds": bool(held), **held})
        words = [_WORDS[role].format(plural(count, "sequence")) for role, count in held.items()]
        rows.append([str(path), " and ".join(words) or "nothing"])
    table = Table("By file", ["file", "holds"], rows, 2)
    holders = [own for own in records if own["holds"]]
    facts = [("files", f"{len(holders)} of {len(paths)} hold any")]
    notes = ["Recordings, reports, pictures and identify's answers were not searched."]
    sheet = Sheet(f"Data of {some(subjects)}", facts, [table], notes, records)
    return {"subjects": subjects, "files": records}, sheet
