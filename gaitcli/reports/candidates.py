"""The table that `identify` prints."""

from math import ceil
from typing import Any

from gaitcli.core.errors import plural
from gaitcli.reports.notes import ONE_SUBJECT, matching, typed
from gaitcli.reports.sheet import EMPTY, Sheet, Table, distance

_HEADER = ["sequence", "match", "subject", "rank", "distance", "limit", "frames", "cycles"]
_NO_CANDIDATE = dict.fromkeys(("rank", "subject", "distance"))
_ABOUT_A_WALK = ("match", "skipped", "verdict", "frames", "cycles", "threshold")


def candidate_sheet(record: dict[str, Any]) -> Sheet:
    """The sheet for the record that `identify` gives."""
    records, rows = [], []
    for asked in record["sequences"]:
        about = {name: asked[name] for name in _ABOUT_A_WALK}
        for candidate in asked["candidates"] or [_NO_CANDIDATE]:
            records.append({"sequence": asked["sequence"]} | candidate | about)
            rows.append(_row(asked, candidate))
    shown = [i for i in range(len(_HEADER)) if i < 5 or any(r[i] not in ("", EMPTY) for r in rows)]
    header, *rows = ([row[i] for i in shown] for row in (_HEADER, *rows))

    facts = [
        ("method", typed({"method": record["method"]})),
        ("matching", matching(record)),
        ("threshold", _threshold(record)),
    ]
    notes = [ONE_SUBJECT] if record["enrolled_subjects"] == 1 else []
    notes += filter(None, [too_few_enrolled(record)])
    notes.append("A rank is a candidate, not a proof of identity.")
    return Sheet(
        f"Candidates among {plural(record['enrolled_subjects'], 'enrolled subject')}",
        facts,
        [Table("Nearest subjects", header, rows, 3)],
        notes,
        records,
    )


def _row(asked: dict[str, Any], candidate: dict[str, Any]) -> list[str]:
    """What holds for the whole walk stands beside its first candidate only."""
    ranked = [candidate["subject"] or EMPTY, str(candidate["rank"] or EMPTY)]
    ranked.append(distance(candidate["distance"]))
    if candidate["rank"] not in (1, None):
        return ["", "", *ranked, "", "", ""]
    verdict = f"skipped: {asked['skipped']}" if asked["verdict"] == "unusable" else asked["verdict"]
    counts = [EMPTY if asked[name] is None else str(asked[name]) for name in ("frames", "cycles")]
    limit = distance(asked["threshold"])
    return [asked["sequence"], asked["match"] or verdict, *ranked, limit, *counts]


def _threshold(record: dict[str, Any]) -> str:
    if record["threshold"] is None:
        return "none, so the nearest subject is named"
    if record["threshold_on"] == "distance":
        return f"{record['threshold']:g}"
    return (
        f"{record['threshold']:.3f} times the distance to the second subject, "
        f"set to let in {100 * record['fpir']:g} % of strangers' walks"
    )


def too_few_enrolled(record: dict[str, Any]) -> str | None:
    """What to say if the rate that was asked for is too small to be seen in the enrolled walks."""
    found = record["calibration"]
    if not found or not found["too_few"]:
        return None
    return (
        f"Too few are enrolled to measure a rate of {100 * record['fpir']:g} %, which takes "
        f"{ceil(1 / record['fpir']):,} walks. The threshold is extrapolated from "
        f"{plural(found['walks'], 'walk')} of {found['people']:,} people, and may let in more."
    )
