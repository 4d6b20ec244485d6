"""The table that `identify` prints."""

from math import ceil, sqrt
from typing import Any

from gaitcli.core.errors import plural, some
from gaitcli.reports.notes import ONE_SUBJECT, matching, typed
from gaitcli.reports.sheet import EMPTY, Sheet, Table, distance
from gaitcli.stages.strangers import FEWEST_PEERS
from gaitcli.stages.verdicts import TOO_FEW

_HEADER = ["sequence", "match", "subject", "rank", "distance", "limit", "frames", "cycles"]
_HEADER += ["smallest fpir"]
_NO_CANDIDATE = dict.fromkeys(("rank", "subject", "distance"))
_ABOUT_A_WALK = ("match", "skipped", "verdict", "frames", "cycles", "threshold", "smallest_fpir")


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
    if record["trained_on"]:
        facts.insert(1, ("trained on", ", ".join(record["trained_on"])))
    notes = [ONE_SUBJECT] if record["enrolled_subjects"] == 1 else []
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
        return ["", "", *ranked, "", "", "", ""]
    verdict = f"skipped: {asked['skipped']}" if asked["verdict"] == "unusable" else asked["verdict"]
    counts = [EMPTY if asked[name] is None else str(asked[name]) for name in ("frames", "cycles")]
    limit = distance(asked["threshold"])
    smallest = ""
    if asked["verdict"] == TOO_FEW:
        smallest = f"{asked['smallest_fpir']:g}" if asked["smallest_fpir"] else "none"
    return [asked["sequence"], asked["match"] or verdict, *ranked, limit, *counts, smallest]


def _threshold(record: dict[str, Any]) -> str:
    if record["threshold"] is None and record["fpir"]:
        return "none was set, so nobody is named"
    if record["threshold"] is None:
        return "none, so the nearest subject is named"
    if record["threshold_on"] == "distance":
        return f"{record['threshold']:g}"
    return (
        f"at most {record['threshold']:.3f} times the distance to the second subject, "
        f"set to let in {100 * record['fpir']:g} % of strangers' walks"
    )


def too_few_enrolled(record: dict[str, Any]) -> str | None:
    """Why some walks have the verdict that too few are enrolled, and what would help."""
    refused = [asked for asked in record["sequences"] if asked["verdict"] == TOO_FEW]
    if not refused:
        return None
    calibration, fpir = record["calibration"], record["fpir"]
    needed = max(FEWEST_PEERS, ceil(sqrt(1 / fpir)))
    start = f"Too few are enrolled for a rate of {100 * fpir:g} %, which takes {needed:,} people"
    if calibration["too_few"]:
        people = f"{calibration['people']:,} people"
        if calibration["people"] < record["enrolled_subjects"]:
            people += " who can play strangers to the model"
        return (
            f"{start}, so nobody is named. The {people} support an FPIR of "
            f"{calibration['smallest_fpir']:g} or more."
        )
    rates = [asked["smallest_fpir"] for asked in refused]
    advice = f", or ask for an FPIR of {max(rates):g}" if all(rates) else ""
    return (
        f"{start} with walks like the new one, so no name is given for "
        f"{some([asked['sequence'] for asked in refused])}. Enrol more people from the same view "
        f"and in the same condition{advice}."
    )
