"""From trials to the figures of a paper. Every output format is made from this one record."""

from itertools import combinations
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array, encode
from gaitcli.evaluation.comparison import Pairing, UnpairableError, run_names
from gaitcli.evaluation.leaks import Unscored
from gaitcli.evaluation.statistics import Rate, holm, rate, sign_flip_p
from gaitcli.evaluation.trials import Run
from gaitcli.evaluation.verification import histogram

FALSE_ALARM_RATES = (0.1, 0.01)
_MOST_RUNS_PAIRED = 5
# A benchmark may have millions of trials, so only these columns are copied for a probe set.
_OUTCOME = np.dtype([(name, np.int32) for name in ("sequence", "gallery", "repeat", "rank")])
_RETRIEVAL = {"map": "average_precision", "minp": "inverse_negative_penalty"}

Record = dict[str, Any]


def summarise(
    runs: list[Run], ranks: list[int], intervals: bool = True, paired: bool = False
) -> Record:
    """The record of one run, or of several. With `paired`, it holds their differences too."""
    names = run_names([run.about for run in runs])
    records = [{"name": n} | _run_record(run, ranks, intervals) for n, run in zip(names, runs)]
    if len(records) == 1:
        return records[0]
    differences, unpaired = [], []
    for first, second in _pairs(records, intervals) if paired else []:
        which: Record = {"first": first, "second": second}
        which |= {"first_name": names[first], "second_name": names[second]}
        try:
            differences += [which | own for own in _differences(runs[first], runs[second])]
        except UnpairableError as reason:
            unpaired.append(which | {"reason": str(reason)})
    _correct_p_values(differences)
    summary = {"runs": records, "differences": differences, "unpaired": unpaired}
    return summary | {"tuned_on_probes": tries_settings(records)}


def as_json(summary: Record) -> dict[str, Any]:
    """The summary as `--format json` prints it."""
    return summary


def tries_settings(runs: list[Record]) -> bool:
    """Whether the runs are a sweep that tries one method on one source with several settings."""
    tried = {(run.get("file"), run["input_digest"], run["method"]) for run in runs}
    return len(tried) < len(runs)


def _pairs(runs: list[Record], intervals: bool) -> list[tuple[int, int]]:
    """The runs to compare. Many pairs would leave no test any power after the correction."""
    many, one_source = len(runs) > _MOST_RUNS_PAIRED, "file" not in runs[0]
    if one_source and (not intervals or (many and tries_settings(runs))):
        return []
    if many:
        return [(0, other) for other in range(1, len(runs))]
    return list(combinations(range(len(runs)), 2))


def _correct_p_values(differences: list[Record]) -> None:
    """All the tests of one summary are one family."""
    tests = [(own, key) for own in differences for key in own if key.endswith("_p")]
    made = [(own, key) for own, key in tests if own[key] is not None]
    for own, key in tests:
        own[f"{key}_holm"] = None
    for (own, key), corrected in zip(made, holm([own[key] for own, key in made])):
        own[f"{key}_holm"] = corrected


def crosses(run: Record) -> bool:
    """Whether probes are matched against galleries at other values of the axis than their own."""
    protocol = run["protocol"]
    return bool(protocol.get("axis")) and protocol["split"] != "leave-one-out"


def runs_in(summary: Record) -> list[Record]:
    """The records of the runs in a summary, whether it has one or several."""
    return list(summary.get("runs", [summary]))


def _run_record(run: Run, ranks: list[int], intervals: bool) -> Record:
    ranks = sorted({1, *ranks})
    probes = {name: _ProbeSet(run, name, intervals).record(ranks) for name in run.probe_sets}
    hits, count = (sum(record[key] for record in probes.values()) for key in ("hits", "count"))
    return {
        "probes": probes,
        "rank1_weighted": hits / count if count else None,
        **run.about,
        "input_digest": run.catalog.digest,
        "ranks": ranks,
    }


def _entry(name: str, figure: Rate) -> Record:
    return {name: figure.value, f"{name}_interval": figure.interval}


class _ProbeSet:
    """The trials of one probe set in one run, and the figures that follow from them."""

    def __init__(self, run: Run, name: str, intervals: bool = True) -> None:
        self._run, self._name = run, name
        self._protocol = run.about["protocol"]
        self._seed = run.about["seed"] if intervals else None
        self._members = run.in_set(name)
        self._all = np.empty(self._members.sum(), _OUTCOME)
        for column in _OUTCOME.names or ():
            self._all[column] = self._column(column)
        self._axis = encode(run.catalog.label(self._protocol.get("axis", "")))[1]
        self._all["rank"] = self._ranks_under(self._protocol["unmated"])
        self.counted = self._under(self._protocol["unmated"])

    def _column(self, name: str) -> Array:
        return np.asarray(self._run.trials[name][self._members])

    def _ranks_under(self, rule: str) -> Array:
        """(trials,): the ranks, or the reasons for having none.

        Where the rules bar every probe that could have been a hit, the misses alone would give a
        rate of 0. They are then barred for the same reason. This holds for each cell of the table,
        and for its diagonal and its other cells as a whole.
        """
        ranks = self._column("rank")
        is_barred = ranks < Unscored.NO_TEMPLATE
        if rule != "miss" or not is_barred.any():
            return ranks
        is_same = self._axis[self._all["sequence"]] == self._all["gallery"]
        for parts in (self._cells(self._all), is_same.astype(np.int8)):
            reasons = np.zeros(parts.max() + 1, ranks.dtype)
            np.minimum.at(reasons, parts[is_barred], ranks[is_barred])
            reasons[parts[ranks > 0]] = 0
            in_vain = ~is_barred & (reasons[parts] < 0)
            ranks[in_vain] = reasons[parts[in_vain]]
        return ranks

    def _counts_under(self, rule: str) -> Array:
        return self._ranks_under(rule) >= (Unscored.NO_TEMPLATE if rule == "miss" else 1)

    def _under(self, rule: str) -> Array:
        counts = self._counts_under(rule)
        return self._all if counts.all() else self._all[counts]

    def rate(self, trials: Array, values: Array, by_cell: bool = False) -> Rate:
        subjects = self._run.catalog.subjects[1][trials["sequence"]]
        cells = self._cells(trials) if by_cell else None
        return rate(values, subjects, trials["sequence"], self._seed, cells)

    def _cells(self, trials: Array) -> Array:
        size = len(self._run.about["axis_values"])
        return np.asarray(self._axis[trials["sequence"]] * size + trials["gallery"])

    def means(self, trials: Array, values: Array, figure: str = "rank1") -> Record:
        """A figure, and with an axis its means over the table's diagonal and over the rest."""
        record = _entry(figure, self.rate(trials, values))
        for key, mask in self._same_and_cross(trials, figure).items():
            record |= _entry(key, self.rate(trials[mask], values[mask], True))
            record[f"{key}_count"] = int(mask.sum())
        return record

    def _same_and_cross(self, trials: Array, figure: str) -> dict[str, Array]:
        """Masks (trials,) of the table's diagonal and of the rest, by the keys of their means."""
        if not (axis := self._protocol.get("axis")):
            return {}
        same = self._axis[trials["sequence"]] == trials["gallery"]
        return {f"{figure}_same_{axis}": same, f"{figure}_cross_{axis}": ~same}

    def p_values(self, trials: Array, gains: Array) -> Record:
        """For the differences in rank 1 that the tables show."""
        subjects, seed = self._run.catalog.subjects[1][trials["sequence"]], self._run.about["seed"]
        if not crosses(self._run.about):
            return {"rank1_p": sign_flip_p(gains, subjects, None, seed)}
        cells = self._cells(trials)
        return {
            f"{key}_p": sign_flip_p(gains[mask], subjects[mask], cells[mask], seed)
            for key, mask in self._same_and_cross(trials, "rank1").items()
        }

    def record(self, ranks: list[int]) -> Record:
        counted, every = self.counted, self._all["rank"]
        hit = counted["rank"] == 1
        record: Record = {"rank1": None, "hits": int(hit.sum()), "count": len(counted)}
        record |= self.means(counted, hit)
        for rank in ranks[1:]:
            within = (counted["rank"] >= 1) & (counted["rank"] <= rank)
            record |= self.means(counted, within, f"rank{rank}")
            record[f"rank{rank}_hits"] = int(within.sum())
        mated = every > 0
        enrolled = self._column("enrolled")[mated]
        found = np.bincount(every[mated], minlength=enrolled.max(initial=0) + 1)[1:]
        lucky_hits = float((self._column("mates")[mated] / enrolled).sum())
        record |= {
            "chance": lucky_hits / len(counted) if len(counted) else None,
            "no_mate": int((every == Unscored.NO_MATE).sum()),
            "no_template": int((every == Unscored.NO_TEMPLATE).sum()),
            "copies_of_training": int((every == Unscored.COPY_OF_TRAINING).sum()),
            "withheld": int((every == Unscored.SEEN_AT_VIEW).sum()),
            "mates_excluded": int((every == Unscored.MATES_EXCLUDED).sum()),
        }
        if record["no_mate"] or record["no_template"]:
            other = "leave-out" if self._protocol["unmated"] == "miss" else "miss"
            trials = self._under(other)
            record["other_rule"] = {"unmated": other, "hits": record["hits"], "count": len(trials)}
            record["other_rule"] |= self.means(trials, trials["rank"] == 1)
        if self._protocol["split"] == "repeated" and len(counted):
            counts = np.bincount(counted["repeat"])
            rates = np.bincount(counted["repeat"], hit)[counts > 0] / counts[counts > 0]
            record["rank1_by_repeat"] = rates.tolist()
            record["rank1_deviation"] = float(rates.std(ddof=1)) if len(rates) > 1 else None
        if self._protocol.get("axis"):
            record["table"] = self._table(hit)
        for figure, column in _RETRIEVAL.items():
            values = self._column(column)
            if mated.any() and not np.isnan(values[mated]).any():
                values = values[self._counts_under(self._protocol["unmated"])]
                record |= _entry(figure, self.rate(counted, np.nan_to_num(values)))
        record |= self._run.verification.get(self._name) or {}
        record["cmc"] = (np.cumsum(found) / max(1, len(counted))).tolist()
        return record | self._open_set()

    def _table(self, hit: Array) -> Record:
        """Probes down, galleries across."""
        values = self._run.about["axis_values"]
        cells, size = self._cells(self.counted), len(values)
        hits, counts = (
            np.bincount(cells, weights, size * size).astype(int).reshape(size, size).tolist()
            for weights in (hit, None)
        )
        rates = [[h / n if n else None for h, n in zip(*row)] for row in zip(hits, counts)]
        across = []
        for place, row in enumerate(rates):
            others = [own for other, own in enumerate(row) if other != place and own is not None]
            across.append(sum(others) / len(others) if others else None)
        return {"values": values, "rank1": rates, "hits": hits, "count": counts, "cross": across}

    def _of_strangers(self) -> Array:
        """(trials,): whether the probe's subject is in no gallery.

        Somebody who lacks a mate at one view, but has one at another, is no stranger.
        """
        trials, subjects = self._run.trials, self._run.catalog.subjects[1]
        is_enrolled = np.zeros(subjects.max(initial=0) + 1, bool)
        has_mates = (trials["rank"] > 0) | (trials["rank"] == Unscored.MATES_EXCLUDED)
        is_enrolled[subjects[trials["sequence"][has_mates]]] = True
        unmated = self._all["rank"] == Unscored.NO_MATE
        return np.asarray(unmated & ~is_enrolled[subjects[self._all["sequence"]]])

    def _open_set(self) -> Record:
        """The share of enrolled probes named rightly, at thresholds that few strangers pass."""
        ranks = self._all["rank"]
        mated = int((ranks > 0).sum())
        strangers = self._column("best_distance")[self._of_strangers()]
        strangers = np.sort(strangers[np.isfinite(strangers)])
        if not mated or not len(strangers):
            return {}
        right = np.sort(self._column("mate_distance")[ranks == 1])
        # Accepting all that is nearer than the i-th stranger lets i of them in.
        curve = np.asarray(right.searchsorted(np.r_[strangers, np.inf])) / mated
        record: Record = {"strangers": len(strangers), "dir_at_fpir_0": float(curve[0])}
        # A distance equal to the threshold is accepted, so a threshold lies just below a stranger.
        thresholds = np.nextafter(strangers, np.float32(-np.inf)).clip(0)
        record["threshold_at_fpir_0"] = float(thresholds[0])
        for alarms in FALSE_ALARM_RATES:
            allowed = int(alarms * len(strangers) + 1e-9)
            record[f"dir_at_fpir_{alarms}"] = float(curve[allowed]) if allowed else None
            record[f"threshold_at_fpir_{alarms}"] = float(thresholds[allowed]) if allowed else None
        points = np.unique(np.linspace(0, len(strangers), 200).round().astype(int))
        record["curve"] = {
            "fpir": (points / len(strangers)).tolist(),
            "dir": curve[points].tolist(),
        }
        record["stranger_histogram"] = histogram(strangers)
        return {"open_set": record}


def _differences(first: Run, second: Run) -> list[Record]:
    """For each probe set, second minus first, on the trials that both counted."""
    pairing, records = Pairing(first, second), []
    for name in (name for name in first.probe_sets if name in second.probe_sets):
        mine, theirs = _ProbeSet(first, name), _ProbeSet(second, name)
        trials, others = pairing.shared(mine.counted, theirs.counted)
        gain = (others["rank"] == 1).astype(np.int8) - (trials["rank"] == 1)
        figures = mine.means(trials, gain) | mine.p_values(trials, gain)
        records.append({"probes": name, "count": len(trials)} | figures)
    return records
