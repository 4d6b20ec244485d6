"""The tables of an evaluation's summary."""

from typing import Any

from gaitcli.evaluation.summary import FALSE_ALARM_RATES, runs_in
from gaitcli.evaluation.verification import FALSE_MATCH_RATES
from gaitcli.reports.notes import facts, notes, title
from gaitcli.reports.sheet import EMPTY, Sheet, Table, distance, interval, percent

Record = dict[str, Any]
_CROSS, _SAME = "cross", "same"


def result_sheet(summary: Record) -> Sheet:
    """The tables of one run, or the comparison of several."""
    runs = runs_in(summary)
    tables = _one_run(runs[0]) if len(runs) == 1 else _comparison(summary)
    records = [record for run in runs for record in _records(run)]
    records += [
        _difference_record(runs, difference) for difference in summary.get("differences", [])
    ]
    unpaired = [
        f"{run_name(runs[pair['first']])} and {run_name(runs[pair['second']])} are not compared "
        f"in pairs, because {pair['reason']}."
        for pair in summary.get("unpaired", [])
    ]
    tables = [table for table in tables if table.rows]
    return Sheet(title(runs), facts(runs), tables, unpaired + notes(runs), records)


def run_name(run: Record) -> str:
    """What a run is called in tables and legends."""
    name = f"{run['method']} {run['components'] or ''}".strip()
    return f"{run['file']} ({name})" if "file" in run else name


def probe_sets(run: Record) -> dict[str, Record]:
    """Without those that the data set lacks altogether; a note names them."""
    reasons = ("count", "no_mate", "no_template", "copies_of_training", "withheld")
    return {name: p for name, p in run["probes"].items() if any(p[key] for key in reasons)}


def _rank1(probes: Record, key: str = "rank1") -> str:
    deviation = probes.get("rank1_deviation") if key == "rank1" else None
    return percent(probes.get(key)) + ("" if deviation is None else f" ± {percent(deviation)}")


def _without_empty_columns(table: Table) -> Table:
    kept = [
        i for i in range(len(table.header)) if i < 2 or any(row[i] != EMPTY for row in table.rows)
    ]
    header, *rows = ([row[i] for i in kept] for row in (table.header, *table.rows))
    return Table(table.title, header, rows, table.text_columns)


def _one_run(run: Record) -> list[Table]:
    sets, axis = probe_sets(run), run["protocol"].get("axis")
    header = ["probes", "rank 1", "95 % interval", "hits", "count"]
    header += [*(f"rank {rank}" for rank in run["ranks"][1:]), "mAP", "mINP", "chance"]
    rows = [
        [
            *(name, _rank1(p), interval(p["rank1_interval"]), str(p["hits"]), str(p["count"])),
            *(percent(p[f"rank{rank}"]) for rank in run["ranks"][1:]),
            *(percent(p.get("map")), percent(p.get("minp")), percent(p["chance"])),
        ]
        for name, p in sets.items()
    ]
    pooled = f", over every pair of probe and gallery {axis}" if crosses(run) else ""
    tables = [_without_empty_columns(Table(f"Identification (%){pooled}", header, rows))]
    if axis and crosses(run):
        tables = [
            *(_means(sets, axis, rank) for rank in _ranks_by_cell(run)),
            *tables,
            *(_square(n, p, axis) for n, p in sets.items() if p["count"]),
        ]
    elif axis:
        tables.append(_diagonal(sets, axis))
    return [*tables, _verification(sets), _open_set(sets)]


def crosses(run: Record) -> bool:
    """Whether probes are matched against galleries at other values of the axis than their own."""
    protocol = run["protocol"]
    return bool(protocol.get("axis")) and protocol["split"] != "leave-one-out"


def _ranks_by_cell(run: Record) -> list[int]:
    """Papers give the means of a view table at rank 1, unless their benchmark names its ranks."""
    return list(run["ranks"]) if run["protocol"].get("ranks") else [1]


def _means(sets: dict[str, Record], axis: str, rank: int) -> Table:
    keys = [f"rank{rank}_{which}_{axis}" for which in (_SAME, _CROSS)]
    header = ["probes", f"same {axis}", "95 % interval", f"cross {axis}", "95 % interval"]
    rows = [
        [
            name,
            *(cell for key in keys for cell in (percent(p[key]), interval(p[f"{key}_interval"]))),
        ]
        for name, p in sets.items()
    ]
    return Table(f"Rank {rank} (%), means over the cells of each {axis} table", header, rows)


def _square(name: str, probes: Record, axis: str) -> Table:
    values, cells = probes["table"]["values"], probes["table"]["rank1"]
    # A view that the protocol drops has neither probes nor a gallery.
    shown = [
        place
        for place, rates in enumerate(cells)
        if any(rate is not None for rate in (*rates, *(row[place] for row in cells)))
    ]
    rows = []
    for place in shown:
        others = [rate for i, rate in enumerate(cells[place]) if i != place and rate is not None]
        mean = sum(others) / len(others) if others else None
        rows.append([values[place], *(percent(cells[place][i]) for i in shown), percent(mean)])
    heading = f"Rank 1 (%) of {name}: probe {axis} down, gallery {axis} across"
    return Table(heading, [axis, *(values[place] for place in shown), _CROSS], rows)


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
            *(name, percent(p["eer"]), distance(p["eer_threshold"])),
            *(percent(p[f"fnmr_at_fmr_{rate}"]) for rate in FALSE_MATCH_RATES),
        ]
        for name, p in sets.items()
        if "eer" in p
    ]
    return Table("Verification (%)", ["probes", "EER", "at distance", *rates], rows)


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
    return Table("Open set: enrolled probes accepted and named rightly (%)", header, rows)


def headline_keys(run: Record) -> dict[str, str]:
    """The rank-1 figures that sum a probe set up, by the words that name them."""
    if not crosses(run):
        return {"": "rank1"}
    axis = run["protocol"]["axis"]
    return {f" {which}": f"rank1_{which}_{axis}" for which in (_SAME, _CROSS)}


def _comparison(summary: Record) -> list[Table]:
    runs = summary["runs"]
    columns = {
        name + words: (name, key)
        for run in runs
        for name in probe_sets(run)
        for words, key in headline_keys(run).items()
    }
    labels = ["file"] * ("file" in runs[0]) + ["method", "components", "feature_length"]
    rows = [
        [
            *(
                str(run[label] or (EMPTY if label == "feature_length" else "default"))
                for label in labels
            ),
            *(_rank1(run["probes"].get(name, {}), key) for name, key in columns.values()),
        ]
        for run in runs
    ]
    header = [*(label.replace("_", " ") for label in labels), *columns]
    differences = [
        [
            *(run_name(runs[d["second"]]), run_name(runs[d["first"]]), d["probes"] + words),
            *(percent(d[key], "+"), interval(d[f"{key}_interval"], "+")),
            str(d.get(f"{key}_count", d["count"])),
        ]
        for d in summary["differences"]
        for words, key in headline_keys(runs[d["first"]]).items()
    ]
    paired = ["this", "minus", "probes", "difference", "95 % interval", "shared probes"]
    return [
        Table("Rank 1 (%)", header, rows, len(labels) - 2),
        Table("Paired differences in rank 1 (points)", paired, differences, 3),
    ]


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


def _records(run: Record) -> list[Record]:
    """A row for each probe set, then one for each cell of its table."""
    about: Record = {
        key: run[key] for key in ("file", "method", "components", "feature_length") if key in run
    }
    about |= {"protocol": title([run])}
    records = [{"probes": name} | _flattened(p) | about for name, p in run["probes"].items()]
    axis = run["protocol"].get("axis")
    return records + [
        {"probes": name, f"probe_{axis}": down, f"gallery_{axis}": across}
        | {key: table[key][i][j] for key in ("rank1", "hits", "count")}
        | about
        for name, probes in probe_sets(run).items()
        if (table := probes.get("table"))
        for i, down in enumerate(table["values"])
        for j, across in enumerate(table["values"])
    ]


def _difference_record(runs: list[Record], difference: Record) -> Record:
    figures = {k: v for k, v in difference.items() if k not in ("first", "second")}
    names = (run_name(runs[difference[which]]) for which in ("second", "first"))
    return _flattened(figures) | {"difference": " minus ".join(names)}
