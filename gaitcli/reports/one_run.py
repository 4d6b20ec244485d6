"""The tables of a single run."""

from typing import Any

from gaitcli.evaluation.summary import FALSE_ALARM_RATES, crosses
from gaitcli.evaluation.verification import FALSE_MATCH_RATES
from gaitcli.reports import terms
from gaitcli.reports.cells import headline_keys, probe_sets, rate_cell
from gaitcli.reports.sheet import Table, distance, error_rate, interval, percent
from gaitcli.reports.view_tables import by_probe_view, square_tables

Record = dict[str, Any]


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
    return terms.explained(table, terms.PROBES, terms.RANK_1, terms.deviation([run]))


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
    return terms.explained(table, terms.PROBES, terms.RANK_1, terms.same_and_cross([run]))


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
    return terms.explained(table, last=terms.pooled([run], table))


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
    return terms.explained(table, terms.VERIFICATION)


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
    return Table(title, header, rows, legend=terms.OPEN_SET)
