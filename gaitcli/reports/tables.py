"""The tables that `evaluate` prints, for one run or a comparison, and its rows for CSV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from gaitcli.core.errors import UsageError, plural, some
from gaitcli.core.labels import canonical
from gaitcli.core.parsers import one_of, several
from gaitcli.core.settings import shown
from gaitcli.evaluation.rates import ALL_TRIALS, FALSE_ALARM_RATES, ProbeSetSummary, Scope
from gaitcli.evaluation.statistics import Rate
from gaitcli.evaluation.summary import RunSummary, Summary, as_json, rivals
from gaitcli.evaluation.trials import RunInfo
from gaitcli.evaluation.verification import FALSE_MATCH_RATES
from gaitcli.reports.notes import notes_on, protocol_in_brief, settings_of, title
from gaitcli.reports.sheet import (
    EMPTY,
    Sheet,
    Table,
    distance,
    error_rate,
    interval,
    p_value,
    percent,
    with_best,
)

# The definitions in the report, for a reader who is new to the terms.
_BASICS = (
    "Probes are the test sequences; each is matched against the gallery of enrolled people. "
    "Rank 1: the share of probes whose best match is the right person."
)
_OPEN_SET = (
    "FPIR: the share of strangers' probes that are wrongly given a name. "
    "A probe is accepted if its nearest subject is no farther than the threshold."
)
_PAIRED_TEST = (
    "p: the chance of so large a difference between equally good runs. "
    "Shared: the trials that both runs scored."
)
_TERMS = {  # By a pattern for the headings that use the term.
    r"^rank (?!1\b)\d+": "Rank k: the right person is among the first k matches.",
    "^95 % interval$": "The intervals show how far a rate may move with other subjects.",
    "^chance$": "Chance: rank 1 of a random guess.",
    "^mAP$": "mAP (mean average precision): how early all of a probe's true matches come.",
    "^mINP$": "mINP (mean inverse negative penalty): how early its last true match comes.",
    "^EER$": "EER (equal error rate): the error where false accepts and false rejects are equally "
    "common; lower is better.",
    "^FNMR": "FNMR: the share of true claims rejected. FMR: the share of false claims accepted.",
}

TABLE_NAMES = (
    *("rank1", "rates", "views", "view-pairs", "beyond-rank1"),
    *("verification", "open-set", "differences", "tuning"),
)
ALL = "all"


def parse_table_names(value: Any) -> list[str]:
    """Some of `TABLE_NAMES`, or `all`, from a list or from a text with commas."""
    names: list[str] = several(one_of((*TABLE_NAMES, ALL)))(value)
    if ALL in names and len(names) > 1:
        raise ValueError(f"expected {ALL} alone, or the names of some tables")
    return names


def result_sheet(summary: Summary, tables: list[str] | None = None) -> Sheet:
    """The `tables` with these names, of one run or of the comparison of several.

    None gives the headline and what usually goes with it. Only `all` gives the routine settings
    and notes, but every choice gives all that could change how a rate is read.
    """
    runs, heading = summary.runs, title(summary.runs)
    if len(runs) == 1 and runs[0].info.given_name:
        heading = f"{runs[0].name}, {heading}"
    offered, in_full = _offered_tables(summary), tables == [ALL]
    names = list(offered) if in_full else tables or _usual_tables(summary, offered)
    if lacking := [name for name in names if name not in offered]:
        raise UsageError(
            f"`tables` asks for {some(lacking)}, which these results lack; "
            f"they have {some(list(offered))}"
        )
    settings, are_named = settings_of(runs, in_full), bool(tables) and not in_full
    if not tables and (others := [name for name in offered if name not in names]):
        settings.append(("more", f"--tables {','.join(others)}"))
    return Sheet(
        heading,
        settings,
        [table for name in names for table in offered[name]],
        notes_on(summary, in_full),
        _CsvRows(summary),
        headlines=0 if are_named else 1,
        tables_alone=are_named,
    )


def _offered_tables(summary: Summary) -> dict[str, list[Table]]:
    """The tables that these results have, by name. The headline comes first."""
    groups = _run_tables(summary.runs[0]) if len(summary.runs) == 1 else _comparison_tables(summary)
    # A paper often has the same table for whole and for degraded probes.
    degraded = dict.fromkeys(f"-{name}" for run in summary.runs for name in run.info.degrade or {})
    offered = {}
    for name, group in (groups | {"tuning": [_tuning(summary.runs)]}).items():
        if group := [table for table in group if table.rows]:
            endings = [f"-{n}" for n in range(1, len(group) + 1)] if len(group) > 1 else [""]
            label = f"tab:{name}{''.join(degraded)}"
            offered[name] = [replace(t, label=label + end) for t, end in zip(group, endings)]
    return offered


def _usual_tables(summary: Summary, offered: dict[str, list[Table]]) -> list[str]:
    """The headline, with a run's rates by view or a comparison's paired differences."""
    first = summary.runs[0]
    if len(summary.runs) == 1:
        names, further_ranks = ["rates"], "beyond-rank1"
        if len(first.info.axis_values) > 1:
            names.append("views")
    else:
        names, further_ranks = ["rank1", "differences"], "rates"
    if first.ranks not in ([1], [1, 5]):  # The user or the protocol has asked for these ranks.
        names.append(further_ranks)
    return [name for name in offered if name in names]


# The tables of one run


def _run_tables(run: RunSummary) -> dict[str, list[Table]]:
    crosses = run.info.protocol.crosses_axis
    return {
        "rates": [_view_means(run) if crosses else _identification(run)],
        "views": [_by_probe_view([run])] if run.info.protocol.axis else [],
        "view-pairs": list(_view_tables(run)) if crosses else [_within_views(run)],
        "rank1": [_by_probe_set([run])],
        "beyond-rank1": [_beyond_rank1(run)] if crosses else [],
        "verification": [_verification(run)],
        "open-set": [_open_set(run)],
    }


def _identification(run: RunSummary) -> Table:
    header = ["probes", "rank 1", "95 % interval", "hits", "count"]
    header += [*(f"rank {rank}" for rank in run.ranks[1:]), "mAP", "mINP", "chance"]
    rows = []
    for name, probes in run.present.items():
        row = [name, _rank_cell(probes, 1), interval(probes.rate().interval)]
        row += [str(probes.hits[1]), str(probes.count)]
        row += [_rank_cell(probes, rank) for rank in run.ranks[1:]]
        rows.append([*row, _cell(probes.map), _cell(probes.minp), percent(probes.chance)])
    table = Table("Identification (%)", header, rows).without_empty_columns()
    return _explained(table, _BASICS, legend=_deviation_legend([run]))


def _view_means(run: RunSummary) -> Table:
    header, rows = ["probes"], []
    for scope in run.headline_scopes:
        header += [f"rank 1,{scope.words}", "95 % interval"]
    for name, probes in run.present.items():
        row = [name]
        for scope in run.headline_scopes:
            row += [_cell(probes.rate(1, scope)), interval(probes.rate(1, scope).interval)]
        rows.append([*row, percent(probes.chance)])
    table = Table("Identification (%)", [*header, "chance"], rows).without_empty_columns()
    return _explained(table, _BASICS, _views_defined([run]))


def _beyond_rank1(run: RunSummary) -> Table:
    columns = [(rank, scope) for rank in run.ranks[1:] for scope in run.headline_scopes]
    header = ["probes", *(f"rank {rank},{scope.words}" for rank, scope in columns), "mAP", "mINP"]
    rows = []
    for name, probes in run.present.items():
        rates = [*(probes.rate(*column) for column in columns), probes.map, probes.minp]
        cells = [_cell(rate) for rate in rates]
        if set(cells) != {EMPTY}:
            rows.append([name, *cells])
    table = Table("Beyond rank 1 (%)", header, rows).without_empty_columns()
    return _explained(table, legend=_pooled_legend([run], table))


def _view_tables(run: RunSummary) -> Iterator[Table]:
    """For each probe set, every probe view against every gallery view."""
    axis = run.info.protocol.axis
    for name, probes in run.present.items():
        if not probes.table or not probes.count:
            continue
        views, rates, counts = probes.table.values, probes.table.rank1, probes.table.counts
        # A view that the protocol drops has neither probes nor a gallery.
        kept = [i for i in range(len(views)) if any(counts[i]) or any(row[i] for row in counts)]
        rows = [
            [views[row], *(percent(rates[row][i]) for i in kept), percent(probes.table.cross[row])]
            for row in kept
        ]
        heading = f"Rank 1 (%) of {name}: probe {axis} down, gallery {axis} across"
        legend = f"The mean leaves the identical {axis} out."
        yield Table(heading, [axis, *(views[i] for i in kept), "mean"], rows, legend=legend)


def _within_views(run: RunSummary) -> Table:
    """The diagonal of the view table, which is all that leave-one-out fills."""
    axis, rows = run.info.protocol.axis, []
    for name, probes in run.present.items():
        if table := probes.table:
            for i, view in enumerate(table.values):
                counts = [str(table.hits[i][i]), str(table.counts[i][i])]
                rows.append([name, view, percent(table.rank1[i][i]), *counts])
    header = ["probes", axis, "rank 1", "hits", "count"]
    return Table(f"Hits within each {axis}, and rank 1 (%)", header, rows, text_columns=2)


def _verification(run: RunSummary) -> Table:
    header = ["probes", "EER", "at distance"]
    header += [f"FNMR at {100 * fmr:g} % FMR" for fmr in FALSE_MATCH_RATES]
    rows = []
    for name, probes in run.present.items():
        if errors := probes.verification:
            fnmrs = [error_rate(errors.fnmr_at_fmr[fmr]) for fmr in FALSE_MATCH_RATES]
            rows.append([name, error_rate(errors.eer), distance(errors.eer_threshold), *fnmrs])
    table = Table("Verification (%)", header, rows)
    return _explained(table, "A claimed identity is accepted up to some distance.")


def _open_set(run: RunSummary) -> Table:
    fpirs, header, rows = (*FALSE_ALARM_RATES, 0), ["probes", "not enrolled"], []
    for fpir in fpirs:
        header += [f"at {100 * fpir:g} % FPIR", "threshold"]
    for name, probes in run.present.items():
        if rates := probes.open_set:
            row = [name, str(rates.strangers)]
            for fpir in fpirs:
                row += [percent(rates.dir_at_fpir[fpir]), distance(rates.threshold_at_fpir[fpir])]
            rows.append(row)
    heading = "Open set: enrolled probes accepted and named rightly (%)"
    return Table(heading, header, rows, definitions=_OPEN_SET)


# The tables that set several runs side by side


def _comparison_tables(summary: Summary) -> dict[str, list[Table]]:
    by_axis: dict[tuple[str, bool], list[RunSummary]] = {}
    for run in summary.runs:
        protocol = run.info.protocol
        if protocol.axis:
            by_axis.setdefault((protocol.axis, protocol.crosses_axis), []).append(run)
    views = [_by_probe_view(runs) for runs in by_axis.values()]
    return {
        "rank1": [_by_probe_set(summary.runs)],
        "views": views,
        "rates": [_all_results(summary.runs)],
        "differences": [_differences(summary)],
    }


def _by_probe_set(runs: list[RunSummary]) -> Table:
    """A paper's main table: runs by probe sets and their mean, in which the sets weigh the same."""
    header, columns = ["run", "feature length"], [[run.name for run in runs]]
    columns.append([str(run.info.feature_length or EMPTY) for run in runs])
    rates = [(name, scope) for run in runs for name in run.present for scope in run.headline_scopes]
    sets_by_scope: dict[Scope, list[str]] = {}
    for name, scope in dict.fromkeys(rates):
        header.append(name + _brief_words(scope, runs))
        columns.append(
            _with_best(runs, [_rank_cell(run.probes.get(name), 1, scope) for run in runs])
        )
        sets_by_scope.setdefault(scope, []).append(name)
    for scope, names in sets_by_scope.items():
        if len(names) > 1:
            header.append("mean" + _brief_words(scope, runs))
            columns.append(
                _with_best(runs, [percent(run.mean_rank1(names, scope)) for run in runs])
            )
    heading = "Rank 1 (%) of each probe set"
    if axis := _crossed_axis(runs):
        heading += f", same {axis} and cross {axis}"
    table = Table(heading, header, [list(row) for row in zip(*columns)])
    legend = f"{_deviation_legend(runs)} {_rivals_legend(runs)}".strip()
    return _explained(table, _BASICS, _views_defined(runs), legend=legend)


def _by_probe_view(runs: list[RunSummary]) -> Table:
    """CASIA-B's standard table: runs by probe views and their mean, a block for each probe set.

    The runs share one axis, and either all or none of them match across it.
    """
    axis, crosses = runs[0].info.protocol.axis, runs[0].info.protocol.crosses_axis
    rates = [{name: _by_view(p, crosses) for name, p in run.present.items()} for run in runs]
    spellings: dict[str, str] = {}  # One source may spell a view 090 and another 90.
    for run, by_set in zip(runs, rates):
        for view in run.info.axis_values:
            if any(canonical(view) in by_view for by_view in by_set.values()):
                spellings.setdefault(canonical(view), view)
    mean, rows = Scope("cross" if crosses else "same", axis), []
    for name in dict.fromkeys(name for by_set in rates for name in by_set if by_set[name]):
        columns = [[percent(r.get(name, {}).get(view)) for r in rates] for view in spellings]
        columns.append([_rank_cell(run.probes.get(name), 1, mean) for run in runs])
        rows += _block(name, runs, [_with_best(runs, column) for column in columns])
    heading, words = f"Rank 1 (%) within each {axis}", ""
    if crosses:
        heading = f"Rank 1 (%) by probe {axis}, identical {axis} left out"
        words = f"Each rate is the mean over the gallery's other {axis}s."
    header = ["probes", "run", *spellings.values(), "mean"]
    return Table(heading, header, rows, 2, _rivals_legend(runs), in_blocks=True, definitions=words)


def _by_view(probes: ProbeSetSummary, crosses: bool) -> dict[str, float]:
    table = probes.table
    assert table
    rates = table.cross if crosses else [row[i] for i, row in enumerate(table.rank1)]
    return {canonical(view): rate for view, rate in zip(table.values, rates) if rate is not None}


def _all_results(runs: list[RunSummary]) -> Table:
    scopes = dict.fromkeys(scope for run in runs for scope in run.headline_scopes)
    ranked = [(rank, scope) for rank in runs[0].ranks for scope in scopes]
    header, rows = ["probes", "run"], []
    for rank, scope in ranked:
        header.append(f"rank {rank},{_brief_words(scope, runs)}".removesuffix(","))
        if rank == 1:
            header.append("95 % interval")
    header += ["mAP", "mINP", "EER"]
    for name in dict.fromkeys(name for run in runs for name in run.present):
        sets, columns = [run.probes.get(name) for run in runs], []
        for rank, scope in ranked:
            columns.append(_with_best(runs, [_rank_cell(probes, rank, scope) for probes in sets]))
            if rank == 1:
                columns.append([interval(p.rate(1, scope).interval) if p else EMPTY for p in sets])
        columns.append(_with_best(runs, [_cell(p.map) if p else EMPTY for p in sets]))
        columns.append(_with_best(runs, [_cell(p.minp) if p else EMPTY for p in sets]))
        eers = [error_rate(p.verification.eer) if p and p.verification else EMPTY for p in sets]
        rows += _block(name, runs, [*columns, _with_best(runs, eers, lowest=True)])
    table = Table("All results (%)", header, rows, text_columns=2, in_blocks=True)
    table = table.without_empty_columns()
    legend = f"{_pooled_legend(runs, table)} {_rivals_legend(runs)}".strip()
    return _explained(table, _views_defined(runs), legend=legend)


def _block(probe_set: str, runs: list[RunSummary], columns: list[list[str]]) -> list[list[str]]:
    """The rows of one probe set, from columns that have a cell for each run."""
    return [[probe_set, run.name, *cells] for run, cells in zip(runs, zip(*columns))]


def _differences(summary: Summary) -> Table:
    rows = []
    for pair in summary.differences:
        first, second = summary.runs[pair.first], summary.runs[pair.second]
        for scope, p in pair.p.items():
            if p is not None:
                gain = pair.rank1[scope]
                row = [second.name, first.name, pair.probes + scope.words]
                row += [percent(gain.value, "+"), interval(gain.interval, "+")]
                rows.append([*row, p_value(p), p_value(pair.p_holm[scope]), str(gain.count)])
    header = ["this", "minus", "probes", "difference", "95 % interval", "p", "Holm", "shared"]
    tests = plural(len(rows), "test")
    legend = f"p: two-sided sign-flip test over subjects. Holm: p corrected for {tests}."
    heading = "Paired differences in rank 1 (points)"
    return Table(heading, header, rows, 3, legend, definitions=_PAIRED_TEST)


def _tuning(runs: list[RunSummary]) -> Table:
    """The candidates of each tuned run, with a column for each setting that varies."""
    records = {run.name: run.info.tuned for run in runs if run.info.tuned}
    names = list(dict.fromkeys(name for tuned in records.values() for name in tuned["chosen"]))
    rows = []
    for run_name, tuned in records.items():
        candidates = tuned["candidates"]
        for candidate, rate in zip(
            candidates, with_best([percent(c["rank1"]) for c in candidates])
        ):
            settings = candidate["settings"]
            values = [shown(settings[name]) if name in settings else EMPTY for name in names]
            rows.append([run_name, *values, rate, f"{candidate['chosen_in']} of {tuned['fits']}"])
    header = ["run", *(name.replace("_", " ") for name in names), "rank 1", "chosen in"]
    heading = "Rank 1 (%) of each candidate in cross-validation on the training set"
    words = "Chosen in: how many of the protocol's training sets chose the candidate."
    return Table(heading, header, rows, in_blocks=True, definitions=words)


# Cells and legends


def _cell(rate: Rate | None) -> str:
    return percent(rate.value) if rate else EMPTY


def _rank_cell(probes: ProbeSetSummary | None, rank: int, scope: Scope = ALL_TRIALS) -> str:
    """Rank 1 of repeated splits comes with its standard deviation."""
    if probes is None:
        return EMPTY
    cell = _cell(probes.rate(rank, scope))
    if rank == 1 and scope == ALL_TRIALS and probes.rank1_deviation is not None:
        return f"{cell} ± {percent(probes.rank1_deviation)}"
    return cell


def _with_best(runs: list[RunSummary], cells: list[str], lowest: bool = False) -> list[str]:
    """A column with a cell for each run, in which the best of each group of rivals is marked."""
    marked: dict[int, str] = {}
    for group in rivals(runs):
        marked |= dict(zip(group, with_best([cells[index] for index in group], lowest)))
    return [marked[index] for index in range(len(runs))]


def _brief_words(scope: Scope, runs: list[RunSummary]) -> str:
    """For a heading. Leaving the axis out, where the runs share one, keeps the columns narrow."""
    axes = {run.info.protocol.axis for run in runs if run.info.protocol.crosses_axis}
    return scope.words if len(axes) > 1 else scope.words.removesuffix(f" {scope.axis}")


def _explained(table: Table, *definitions: str, legend: str = "") -> Table:
    """The table with its legend, these definitions, and one more for each term in its header."""
    terms = [
        sentence
        for pattern, sentence in _TERMS.items()
        if any(re.search(pattern, heading) for heading in table.header[table.text_columns :])
    ]
    return replace(table, legend=legend, definitions=" ".join(filter(None, [*definitions, *terms])))


def _crossed_axis(runs: list[RunSummary]) -> str:
    return next((run.info.protocol.axis for run in runs if run.info.protocol.crosses_axis), "")


def _views_defined(runs: list[RunSummary]) -> str:
    axis = _crossed_axis(runs)
    if not axis:
        return ""
    return (
        f"Same {axis}: the gallery has the probe's {axis}. "
        f"Cross {axis}: it has another one, averaged over all such pairs."
    )


def _pooled_legend(runs: list[RunSummary], table: Table) -> str:
    axis, pooled = _crossed_axis(runs), [n for n in ("mAP", "mINP", "EER") if n in table.header]
    if not axis or not pooled:
        return ""
    return f"All pairs of probe and gallery {axis} are pooled for {', '.join(pooled)}."


def _rivals_legend(runs: list[RunSummary]) -> str:
    return "Runs are compared at the same degradation." if len(rivals(runs)) > 1 else ""


def _deviation_legend(runs: list[RunSummary]) -> str:
    protocols = [run.info.protocol for run in runs]
    if any(protocol.repeats > 1 and not protocol.crosses_axis for protocol in protocols):
        return "After ± comes the standard deviation over the splits."
    return ""


# CSV


@dataclass(frozen=True)
class _CsvRows:
    """The summary's JSON as flat rows: each run's probe sets and view tables, then the differences.

    The rows are made as they are read, since a large view table has one for each cell.
    """

    summary: Summary

    def __iter__(self) -> Iterator[dict[str, Any]]:
        record = as_json(self.summary)
        for run, run_record in zip(self.summary.runs, record.get("runs", [record])):
            keys = ("file", "method", "components", "feature_length")
            settings = {key: run_record[key] for key in keys if key in run_record}
            settings |= {"protocol": protocol_in_brief(run.info), "name": run.name}
            settings["source"] = run.info.source or None
            settings |= _experiment_columns(run.info)
            if self.summary.tuned_on_probes:
                settings["tuned_on_probes"] = True
            for name, probes in run_record["probes"].items():
                yield {"probes": name} | _flattened(probes) | settings
            for cell in _view_cells(run):
                yield cell | settings
        for difference in record.get("differences", []):
            del difference["first"], difference["second"]
            names = f"{difference.pop('second_name')} minus {difference.pop('first_name')}"
            yield _flattened(difference) | {"difference": names}


def _experiment_columns(info: RunInfo) -> dict[str, Any]:
    """How the probes were degraded, what tuning chose and what was fused, where a run has that."""
    columns = {f"degrade_{name}": value for name, value in (info.degrade or {}).items()}
    if info.tuned:
        columns |= {f"tuned_{name}": shown(value) for name, value in info.tuned["chosen"].items()}
    return columns | ({"fused": "; ".join(info.fused)} if info.fused else {})


def _view_cells(run: RunSummary) -> Iterator[dict[str, Any]]:
    axis = run.info.protocol.axis
    for name, probes in run.present.items():
        if table := probes.table:
            for row, probe_view in enumerate(table.values):
                for column, gallery_view in enumerate(table.values):
                    yield {
                        "probes": name,
                        f"probe_{axis}": probe_view,
                        f"gallery_{axis}": gallery_view,
                        "rank1": table.rank1[row][column],
                        "hits": table.hits[row][column],
                        "count": table.counts[row][column],
                    }


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """The single numbers of a JSON record, without its curves and tables."""
    flat = {}
    for name, value in record.items():
        if name.endswith("_interval"):
            stem = name.removesuffix("_interval")
            flat[f"{stem}_low"], flat[f"{stem}_high"] = value or (None, None)
        elif name in ("other_rule", "open_set"):
            flat |= {f"{name}_{key}": inner for key, inner in _flattened(value).items()}
        elif not isinstance(value, dict | list):
            flat[name] = value
    return flat
