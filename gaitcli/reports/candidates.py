"""The table that `identify` prints, and its warning that too few people are enrolled."""

from math import ceil, sqrt

from gaitcli.core.errors import plural, some
from gaitcli.evaluation.open_set import FEWEST_PEOPLE, TOO_FEW, UNUSABLE, Answer, Answers, Candidate
from gaitcli.reports.notes import ONE_SUBJECT, matching, typed
from gaitcli.reports.sheet import EMPTY, Sheet, Table, distance

_HEADER = ("sequence", "match", "subject", "rank", "distance")
_OPTIONAL_HEADER = ("limit", "frames", "cycles", "smallest fpir")  # Left out where empty.
# The columns of CSV, after the sequence.
_CANDIDATE_FIELDS = ("rank", "subject", "distance")
_ANSWER_FIELDS = ("match", "skipped", "verdict", "frames", "cycles", "threshold", "smallest_fpir")


def candidate_sheet(answers: Answers) -> Sheet:
    """The sheet for `identify`'s answers, with a row for each candidate of each sequence."""
    records, rows = [], []
    for answer in answers.sequences:
        candidates: list[Candidate | None] = [*answer.candidates]
        for candidate in candidates or [None]:
            record: dict[str, object] = {"sequence": answer.sequence}
            record |= {name: getattr(candidate, name, None) for name in _CANDIDATE_FIELDS}
            record |= {name: getattr(answer, name) for name in _ANSWER_FIELDS}
            records.append(record)
            rows.append(_row(answer, candidate))
    table = Table("Nearest subjects", [*_HEADER, *_OPTIONAL_HEADER], rows, 3)
    shown = [
        column
        for column in range(len(table.header))
        if column < len(_HEADER) or any(row[column] not in ("", EMPTY) for row in rows)
    ]

    facts = [
        ("method", typed({"method": answers.method})),
        ("matching", matching({"classifier": answers.classifier, "metric": answers.metric})),
        ("threshold", _threshold(answers)),
    ]
    if answers.trained_on:
        facts.insert(1, ("trained on", ", ".join(answers.trained_on)))
    notes = [ONE_SUBJECT] if answers.enrolled_subjects == 1 else []
    notes.append("A rank is a candidate, not a proof of identity.")
    return Sheet(
        f"Candidates among {plural(answers.enrolled_subjects, 'enrolled subject')}",
        facts,
        [table.with_columns(shown)],
        notes,
        records,
    )


def _row(answer: Answer, candidate: Candidate | None) -> list[str]:
    """The cells of one candidate. The verdict stands beside the first candidate only."""
    cells = [EMPTY, EMPTY, EMPTY]
    if candidate:
        subject = candidate.subject or EMPTY
        cells = [subject, str(candidate.rank), distance(candidate.distance)]
        if candidate.rank > 1:
            return ["", "", *cells, "", "", "", ""]
    verdict = answer.match or answer.verdict
    if answer.verdict == UNUSABLE:
        verdict = f"skipped: {answer.skipped}"
    counts = [EMPTY if n is None else str(n) for n in (answer.frames, answer.cycles)]
    smallest = ""
    if answer.verdict == TOO_FEW:
        smallest = f"{answer.smallest_fpir:g}" if answer.smallest_fpir else "none"
    return [answer.sequence, verdict, *cells, distance(answer.threshold), *counts, smallest]


def _threshold(answers: Answers) -> str:
    if answers.threshold is None and answers.fpir:
        return "none was set, so nobody is named"
    if answers.threshold is None:
        return "none, so the nearest subject is named"
    if answers.threshold_on == "distance" or not answers.fpir:
        return f"{answers.threshold:g}"
    return (
        f"at most {answers.threshold:.3f} times the distance to the second subject, "
        f"set to let in {100 * answers.fpir:g} % of strangers' walks"
    )


def too_few_enrolled(answers: Answers) -> str | None:
    """Why some walks have the verdict that too few are enrolled, and what would help."""
    refused = [answer for answer in answers.sequences if answer.verdict == TOO_FEW]
    if not refused:
        return None
    calibration, fpir = answers.calibration, answers.fpir
    assert calibration and fpir
    needed = max(FEWEST_PEOPLE, ceil(sqrt(1 / fpir)))
    start = f"Too few are enrolled for a rate of {100 * fpir:g} %, which takes {needed:,} people"
    if calibration.too_few:
        people = f"{calibration.people:,} people"
        if calibration.people < answers.enrolled_subjects:
            people += " who can play strangers to the model"
        return (
            f"{start}, so nobody is named. The {people} support an FPIR of "
            f"{calibration.smallest_fpir:g} or more."
        )
    rates = [answer.smallest_fpir for answer in refused]
    advice = f", or ask for an FPIR of {max(filter(None, rates)):g}" if all(rates) else ""
    return (
        f"{start} with walks like the new one, so no name is given for "
        f"{some([answer.sequence for answer in refused])}. Enrol more people from the same view "
        f"and in the same condition{advice}."
    )
