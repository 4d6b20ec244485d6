"""The summary of some runs, from which every table and figure is made, and its JSON."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gaitcli.evaluation.comparison import Pairing, UnpairableError, run_names
from gaitcli.evaluation.rates import ALL_TRIALS, OpenSet, ProbeSet, ProbeSetSummary, Scope
from gaitcli.evaluation.statistics import Rate, difference_interval, holm, sign_flip_p
from gaitcli.evaluation.trials import Run, RunInfo

_MOST_RUNS_PAIRED = 5  # More pairs would leave no test any power after Holm's correction.


@dataclass(frozen=True)
class RunSummary:
    """The results of one run."""

    name: str
    info: RunInfo
    ranks: list[int]
    probes: dict[str, ProbeSetSummary]
    input_digest: str

    @property
    def rank1_weighted(self) -> float | None:
        """Rank 1 over the trials of all probe sets."""
        count = sum(probes.count for probes in self.probes.values())
        return sum(probes.hits[1] for probes in self.probes.values()) / count if count else None

    def mean_rank1(self, probe_sets: list[str], scope: Scope) -> float | None:
        """The plain mean over these probe sets, or None unless the run has a rate for each."""
        rates = [self.probes[n].rate(1, scope).value for n in probe_sets if n in self.probes]
        known = [rate for rate in rates if rate is not None]
        return sum(known) / len(known) if len(known) == len(probe_sets) else None

    @property
    def present(self) -> dict[str, ProbeSetSummary]:
        """The probe sets of which the data has at least one sequence."""
        return {name: p for name, p in self.probes.items() if p.count or any(p.left_out)}

    @property
    def headline_scopes(self) -> list[Scope]:
        """What a paper reports: a view table's same-view and cross-view means, or else one rate."""
        protocol = self.info.protocol
        if protocol.crosses_axis:
            return [Scope("same", protocol.axis), Scope("cross", protocol.axis)]
        return [ALL_TRIALS]


@dataclass(frozen=True)
class Difference:
    """Rank 1 of the `second` run minus that of the `first`, on the trials that both counted."""

    first: int  # An index into `Summary.runs`.
    second: int
    probes: str
    rank1: dict[Scope, Rate]
    p: dict[Scope, float | None]  # For the headline scopes. None without trials.
    p_holm: dict[Scope, float | None]


class Unpaired(NamedTuple):
    """Two runs whose difference cannot be tested."""

    first: int
    second: int
    reason: str


@dataclass(frozen=True)
class Summary:
    """The results of one or several runs."""

    runs: list[RunSummary]
    differences: list[Difference] = field(default_factory=list)
    unpaired: list[Unpaired] = field(default_factory=list)

    @property
    def tuned_on_probes(self) -> bool:
        """Whether the runs try one method on the same probes with several settings."""
        tried = {
            (run.info.file, run.input_digest, run.info.method, _degradation(run.info))
            for run in self.runs
        }
        return len(tried) < len(self.runs)


def rivals(runs: list[RunSummary]) -> list[list[int]]:
    """The indices of the runs, in groups whose rates it is fair to compare.

    These are the runs with the same degradation. If that leaves a run on its own, then the
    degradations are what is compared, and all runs form one group.
    """
    by_degradation: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        by_degradation.setdefault(_degradation(run.info), []).append(index)
    groups = list(by_degradation.values())
    return groups if min(map(len, groups)) > 1 else [list(range(len(runs)))]


def _degradation(info: RunInfo) -> str:
    return repr(sorted((info.degrade or {}).items()))


def summarise(
    runs: list[Run], ranks: list[int], intervals: bool = True, paired: bool = False
) -> Summary:
    """The rates of each run at `ranks`. With `paired`, also the differences between the runs."""
    summary, ranks = Summary([]), sorted({1, *ranks})
    for run, name in zip(runs, run_names([run.info for run in runs])):
        probes = {key: ProbeSet(run, key, intervals).summary(ranks) for key in run.probe_sets}
        summary.runs.append(RunSummary(name, run.info, ranks, probes, run.catalog.digest))
    if paired:
        for first, second in _pairs_to_compare(summary, intervals):
            try:
                summary.differences.extend(_differences(runs, first, second))
            except UnpairableError as reason:
                summary.unpaired.append(Unpaired(first, second, str(reason)))
        _correct_p_values(summary.differences)
    return summary


def _pairs_to_compare(summary: Summary, intervals: bool) -> list[tuple[int, int]]:
    """The pairs among rivals, and each fusion with its parts."""
    infos = [run.info for run in summary.runs]
    one_source = infos[0].file is None
    if one_source and not intervals:
        return []
    pairs = []
    for group in rivals(summary.runs):
        chosen = {(part, index) for index in group for part in _parts_of(infos, index)}
        if len(group) <= _MOST_RUNS_PAIRED:
            chosen.update(combinations(group, 2))
        elif not (one_source and summary.tuned_on_probes):
            chosen.update((group[0], other) for other in group[1:])
        pairs += sorted(chosen)
    return pairs


def _parts_of(infos: list[RunInfo], index: int) -> list[int]:
    """The runs that were fused into run `index`, if any.

    Their names change with the company that they are in, so they are found by their place: a
    fusion follows its parts, and shares their degradation and, in a sweep of seeds, their seed.
    """
    fusion = infos[index]
    if not fusion.fused:
        return []
    parts = [
        earlier
        for earlier, info in enumerate(infos[:index])
        if info.feature_length is not None and not info.fused
        if info.degrade == fusion.degrade and fusion.file in (None, info.file)
    ]
    with_its_seed = [part for part in parts if infos[part].seed == fusion.seed]
    count = len(fusion.fused)
    return (with_its_seed if len(with_its_seed) >= count else parts)[-count:]


def _differences(runs: list[Run], first: int, second: int) -> list[Difference]:
    """One for each probe set that both runs have."""
    baseline, other = runs[first], runs[second]
    pairing, seed, differences = Pairing(baseline, other), baseline.info.seed, []
    for name in baseline.probe_sets:
        if name not in other.probe_sets:
            continue
        probes = ProbeSet(baseline, name)
        trials, other_trials = pairing.shared(probes.counted, ProbeSet(other, name).counted)
        gains = (other_trials["rank"] == 1).astype(np.int8) - (trials["rank"] == 1)
        rank1, p = {}, {}
        for scope, chosen in probes.scopes(trials).items():
            part, is_table = trials[chosen], scope != ALL_TRIALS
            subjects, cells = probes.subjects(part), probes.cells(part) if is_table else None
            rank1[scope] = difference_interval(
                gains[chosen], subjects, part["sequence"], seed, cells
            )
            if is_table == baseline.info.protocol.crosses_axis:  # Only the headlines are tested.
                p[scope] = sign_flip_p(gains[chosen], subjects, cells, seed)
        differences.append(Difference(first, second, name, rank1, p, dict.fromkeys(p)))
    return differences


def _correct_p_values(differences: list[Difference]) -> None:
    """Fills in `p_holm`. All the tests of one summary are one family."""
    tests = [(d, scope, p) for d in differences for scope, p in d.p.items() if p is not None]
    for (difference, scope, _), corrected in zip(tests, holm([p for *_, p in tests])):
        difference.p_holm[scope] = corrected


def as_json(summary: Summary) -> dict[str, Any]:
    """The summary as `--format json` prints it. A single run stands at the top level."""
    runs = [_run_json(run) for run in summary.runs]
    if len(runs) == 1:
        return runs[0]

    def named(pair: Difference | Unpaired) -> dict[str, Any]:
        names = {"first_name": runs[pair.first]["name"], "second_name": runs[pair.second]["name"]}
        return {"first": pair.first, "second": pair.second, **names}

    return {
        "runs": runs,
        "differences": [named(pair) | _difference_json(pair) for pair in summary.differences],
        "unpaired": [named(pair) | {"reason": pair.reason} for pair in summary.unpaired],
        "tuned_on_probes": summary.tuned_on_probes,
    }


def _run_json(run: RunSummary) -> dict[str, Any]:
    return {
        "name": run.name,
        "probes": {name: _probe_set_json(probes) for name, probes in run.probes.items()},
        "rank1_weighted": run.rank1_weighted,
        **run.info.record(),
        "input_digest": run.input_digest,
        "ranks": run.ranks,
    }


def _probe_set_json(probes: ProbeSetSummary) -> dict[str, Any]:
    record: dict[str, Any] = {"rank1": probes.rate().value, "hits": probes.hits[1]}
    record["count"] = probes.count
    for rank, rates in probes.rates.items():
        record |= _rates_json(f"rank{rank}", rates)
        if rank > 1:
            record[f"rank{rank}_hits"] = probes.hits[rank]
    record |= {"chance": probes.chance, **probes.left_out._asdict()}
    if other := probes.other_rule:
        counts = {"hits": probes.hits[1], "count": other.rank1[ALL_TRIALS].count}
        record["other_rule"] = (
            {"unmated": other.unmated} | counts | _rates_json("rank1", other.rank1)
        )
    if probes.rank1_by_repeat:
        record["rank1_by_repeat"] = probes.rank1_by_repeat
        record["rank1_deviation"] = probes.rank1_deviation
    if probes.table:
        record["table"] = dict(zip(("values", "rank1", "hits", "count", "cross"), probes.table))
    for name, rate in (("map", probes.map), ("minp", probes.minp)):
        if rate:
            record |= _rates_json(name, {ALL_TRIALS: rate})
    if probes.verification:
        record |= probes.verification.record()
    record["cmc"] = probes.cmc
    if probes.open_set:
        record["open_set"] = _open_set_json(probes.open_set)
    return record


def _key(name: str, scope: Scope) -> str:
    return name if scope == ALL_TRIALS else f"{name}_{scope.relation}_{scope.axis}"


def _rates_json(name: str, rates: dict[Scope, Rate]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for scope, rate in rates.items():
        key = _key(name, scope)
        record[key] = rate.value
        record[f"{key}_interval"] = list(rate.interval) if rate.interval else None
        if scope != ALL_TRIALS:
            record[f"{key}_count"] = rate.count
    return record


def _open_set_json(open_set: OpenSet) -> dict[str, Any]:
    record: dict[str, Any] = {"strangers": open_set.strangers}
    for fpir, rate in open_set.dir_at_fpir.items():
        record[f"dir_at_fpir_{fpir}"] = rate
        record[f"threshold_at_fpir_{fpir}"] = open_set.threshold_at_fpir[fpir]
    record["curve"] = {"fpir": open_set.curve_fpir, "dir": open_set.curve_dir}
    return record | {"stranger_histogram": open_set.stranger_histogram._asdict()}


def _difference_json(difference: Difference) -> dict[str, Any]:
    return {
        "probes": difference.probes,
        "count": difference.rank1[ALL_TRIALS].count,
        **_rates_json("rank1", difference.rank1),
        **{f"{_key('rank1', scope)}_p": p for scope, p in difference.p.items()},
        **{f"{_key('rank1', scope)}_p_holm": p for scope, p in difference.p_holm.items()},
    }
