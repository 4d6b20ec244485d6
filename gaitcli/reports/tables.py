"""The words of the tables, spelled out for a reader who is new to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from gaitcli.core.errors import plural
from gaitcli.core.labels import canonical
from gaitcli.evaluation.summary import FALSE_ALARM_RATES, crosses, runs_in
from gaitcli.evaluation.verification import FALSE_MATCH_RATES
from gaitcli.reports.notes import (
    facts,
    headline_keys,
    notes,
    probe_sets,
    protocol_in_brief,
    rate_cell,
    title,
    with_best,
)
from gaitcli.reports.sheet import (
    EMPTY,
    Sheet,
    Table,
    distance,
    error_rate,
    interval,
    p_value,
    percent,
)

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


# The tables of a protocol that matches each probe view against one gallery view at a time.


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


# The tables of a single run.


def run_tables(run: Record) -> list[Table]:
    """The headline comes first."""
    sets, axis = probe_sets(run), run["protocol"].get("axis")
    if crosses(run):
        tables = [_view_means(run), by_probe_view([run]), *square_tables(run), _further(run)]
    else:
        tables = [_identification(run), *([_diagonal(sets, axis)] if axis else [])]
    return [*tables, _verification(sets), _open_set(sets)]


def _identification(run: Record) -> Table:
    header = ["probes", "rank 1", "95 % interval", "hits", "count"]
    header += [*(f"rank {rank}" for rank in run["ranks"][1:]), "mAP", "mINP", "chance"]
    rows = [
        [
            *(name, rate_cell(p, "rank1"), interval(p["rank1_interval"])),
            *(str(p["hits"]), str(p["count"])),
            *(percent(p[f"rank{rank}"]) for rank in run["ranks"][1:]),
            *(percent(p.get("map")), percent(p.get("minp")), percent(p["chance"])),
        ]
        for name, p in probe_sets(run).items()
    ]
    table = Table("Identification (%)", header, rows).without_empty_columns()
    return explained(table, PROBES, RANK_1, deviation([run]))


def _view_means(run: Record) -> Table:
    header, rows = ["probes"], []
    for words in headline_keys(run):
        header += [f"rank 1,{words}", "95 % interval"]
    for name, probes in probe_sets(run).items():
        rows.append([name])
        for key in headline_keys(run).values():
            rows[-1] += [percent(probes[key]), interval(probes[f"{key}_interval"])]
        rows[-1].append(percent(probes["chance"]))
    table = Table("Identification (%)", [*header, "chance"], rows).without_empty_columns()
    return explained(table, PROBES, RANK_1, same_and_cross([run]))


def _further(run: Record) -> Table:
    """What `_identification` has beside rank 1, for a protocol with a view table."""
    columns = {
        f"rank {rank},{words}": key
        for rank in run["ranks"][1:]
        for words, key in headline_keys(run, rank).items()
    }
    columns |= {"mAP": "map", "mINP": "minp"}
    rows = [
        [name, *(percent(probes.get(key)) for key in columns.values())]
        for name, probes in probe_sets(run).items()
        if any(probes.get(key) is not None for key in columns.values())
    ]
    table = Table("Beyond rank 1 (%)", ["probes", *columns], rows).without_empty_columns()
    return explained(table, last=pooled([run], table))


def _diagonal(sets: dict[str, Record], axis: str) -> Table:
    rows = [
        [
            name,
            value,
            percent(table["rank1"][i][i]),
            str(table["hits"][i][i]),
            str(table["count"][i][i]),
        ]
        for name, probes in sets.items()
        for table in [probes["table"]]
        for i, value in enumerate(table["values"])
    ]
    return Table(
        f"Rank 1 (%) within each {axis}", ["probes", axis, "rank 1", "hits", "count"], rows, 2
    )


def _verification(sets: dict[str, Record]) -> Table:
    rates = [f"FNMR at {100 * rate:g} % FMR" for rate in FALSE_MATCH_RATES]
    rows = [
        [
            *(name, error_rate(p["eer"]), distance(p["eer_threshold"])),
            *(error_rate(p[f"fnmr_at_fmr_{rate}"]) for rate in FALSE_MATCH_RATES),
        ]
        for name, p in sets.items()
        if "eer" in p
    ]
    table = Table("Verification (%)", ["probes", "EER", "at distance", *rates], rows)
    return explained(table, VERIFICATION)


def _open_set(sets: dict[str, Record]) -> Table:
    rates = (*FALSE_ALARM_RATES, 0)
    rows = []
    for name, probes in sets.items():
        if found := probes.get("open_set"):
            rows.append([name, str(found["strangers"])])
            for rate in rates:
                rows[-1].append(percent(found[f"dir_at_fpir_{rate}"]))
                rows[-1].append(distance(found[f"threshold_at_fpir_{rate}"]))
    header = ["probes", "not enrolled"]
    for rate in rates:
        header += [f"at {100 * rate:g} % FPIR", "threshold"]
    title = "Open set: enrolled probes accepted and named rightly (%)"
    return Table(title, header, rows, legend=OPEN_SET)


# The tables that set several runs side by side.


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
    legend = [PROBES, RANK_1, same_and_cross(runs), deviation(runs)]
    return explained(table, *legend, last=TUNED if summary["tuned_on_probes"] else "")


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
    return explained(table, same_and_cross(runs), last=pooled(runs, table))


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
    legend = f"{paired_test(len(rows))} Shared: the trials that both runs scored."
    return Table("Paired differences in rank 1 (points)", header, rows, 3, legend)


# A summary as flat, unrounded rows, for CSV.

_PAIR = ("first", "second", "first_name", "second_name")


@dataclass(frozen=True)
class FlatRecords:
    """The rows of each run, and then one for each paired difference.

    They are made as they are read, since a large view table has a row for each cell.
    """

    summary: Record

    def __iter__(self) -> Iterator[Record]:
        tuned = {"tuned_on_probes": True} if self.summary.get("tuned_on_probes") else {}
        for run in runs_in(self.summary):
            yield from (record | tuned for record in _records(run))
        yield from map(_difference_record, self.summary.get("differences", []))


def _flattened(figures: Record) -> Record:
    record = {}
    for name, value in figures.items():
        if name.endswith("_interval"):
            stem = name.removesuffix("_interval")
            record[f"{stem}_low"], record[f"{stem}_high"] = value or (None, None)
        elif name in ("other_rule", "open_set"):
            record |= {f"{name}_{key}": inner for key, inner in _flattened(value).items()}
        elif not isinstance(value, dict | list):
            record[name] = value
    return record


def _records(run: Record) -> Iterator[Record]:
    """A row for each probe set, then one for each cell of its table."""
    about: Record = {
        key: run[key] for key in ("file", "method", "components", "feature_length") if key in run
    }
    about |= {"protocol": protocol_in_brief(run), "name": run["name"], "source": run.get("source")}
    yield from ({"probes": name} | _flattened(p) | about for name, p in run["probes"].items())
    axis = run["protocol"].get("axis")
    yield from (
        {"probes": name, f"probe_{axis}": down, f"gallery_{axis}": across}
        | {key: table[key][i][j] for key in ("rank1", "hits", "count")}
        | about
        for name, probes in probe_sets(run).items()
        if (table := probes.get("table"))
        for i, down in enumerate(table["values"])
        for j, across in enumerate(table["values"])
    )


def _difference_record(difference: Record) -> Record:
    figures = {key: value for key, value in difference.items() if key not in _PAIR}
    names = f"{difference['second_name']} minus {difference['first_name']}"
    return _flattened(figures) | {"difference": names}


# The sheet of an evaluation's summary.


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
