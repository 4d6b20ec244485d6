"""The words of the tables, spelled out for a reader who is new to them."""

import re
from dataclasses import replace
from typing import Any

from gaitcli.evaluation.summary import crosses
from gaitcli.reports.sheet import Table

Record = dict[str, Any]

PROBES = "Probes are the test sequences; each is matched against the gallery of enrolled people."
RANK_1 = "Rank 1: the share of probes whose best match is the right person."
VERIFICATION = "A claimed identity is accepted up to some distance."
OPEN_SET = (
    "FPIR: the share of strangers' probes that are wrongly given a name. "
    "A probe is accepted if its nearest subject is no farther than the threshold."
)
TUNED = (
    "This sweep scores every setting on the probes, so its best row is not an honest estimate: "
    "choose a setting on other subjects, and then score the probes once."
)
# By a pattern for the headers of the columns that need them.
_COLUMNS = {
    r"^rank (?!1\b)\d+": "Rank k: the right person is among the first k matches.",
    "^95 % interval$": "The intervals show how far a rate may move with other subjects.",
    "^chance$": "Chance: rank 1 of a random guess.",
    "^mAP$": "mAP (mean average precision): how early all of a probe's true matches come.",
    "^mINP$": "mINP (mean inverse negative penalty): how early its last true match comes.",
    "^EER$": "EER (equal error rate): the error where false accepts and false rejects are equally "
    "common; lower is better.",
    "^FNMR": "FNMR: the share of true claims rejected. FMR: the share of false claims accepted.",
}


def explained(table: Table, *first: str, last: str = "") -> Table:
    """The table with a legend: the sentences `first`, one for each term in its header, `last`."""
    own = [
        sentence
        for pattern, sentence in _COLUMNS.items()
        if any(re.search(pattern, heading) for heading in table.header[table.text_columns :])
    ]
    return replace(table, legend=" ".join(filter(None, [*first, *own, last])))


def same_and_cross(runs: list[Record]) -> str:
    """What the two means of a view table are, if the runs have one."""
    axis = next((run["protocol"]["axis"] for run in runs if crosses(run)), None)
    if not axis:
        return ""
    return (
        f"Same {axis}: the gallery has the probe's {axis}. "
        f"Cross {axis}: it has another one, averaged over all such pairs."
    )


def deviation(runs: list[Record]) -> str:
    """What follows a rate of repeated splits, if there are any."""
    repeated = any(run["protocol"].get("repeats", 0) > 1 and not crosses(run) for run in runs)
    return "After ± comes the standard deviation over the splits." if repeated else ""


def pooled(runs: list[Record], table: Table) -> str:
    """Which of the table's figures do not tell the same view from the others, if any."""
    axes = [run["protocol"]["axis"] for run in runs if crosses(run)]
    figures = [name for name in ("mAP", "mINP", "EER") if name in table.header]
    if not axes or not figures:
        return ""
    return f"All pairs of probe and gallery {axes[0]} are pooled for {', '.join(figures)}."


def paired_test(tests: int) -> str:
    """What the p-values of that many differences are."""
    return (
        "p: the chance of so large a difference between equally good runs, from a two-sided "
        f"sign-flip test over subjects. Holm: p corrected for the number of tests, here {tests}."
    )
