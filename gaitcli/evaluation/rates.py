"""The rates of one probe set, from its trials: rank k, the view table, mAP and the open set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array, encode
from gaitcli.evaluation.leaks import Unscored
from gaitcli.evaluation.statistics import Rate, rate_interval
from gaitcli.evaluation.trials import Run
from gaitcli.evaluation.verification import Histogram, Verification, histogram

FALSE_ALARM_RATES = (0.1, 0.01)  # The open set is reported at these FPIRs, and at 0.
_OPEN_SET_POINTS = 200  # Of its curve.
# A benchmark may have millions of trials, so only these columns are copied for a probe set.
_SLIM_COLUMNS = ("sequence", "gallery", "repeat", "rank")


class Scope(NamedTuple):
    """The trials that a rate covers: all, or a view table's diagonal, or its other cells."""

    relation: str = ""  # "same" or "cross".
    axis: str = ""

    @property
    def words(self) -> str:
        """To append to a heading: " cross view", or nothing."""
        return f" {self.relation} {self.axis}" if self.relation else ""


ALL_TRIALS = Scope()


class LeftOut(NamedTuple):
    """How many trials have no rank, for each reason."""

    no_mate: int
    no_template: int
    copies_of_training: int
    withheld: int  # The model saw test subjects at the probe's view.
    mates_excluded: int


class OtherRule(NamedTuple):
    """Rank 1 under the rule for probes without a mate that the protocol does not use."""

    unmated: str
    rank1: dict[Scope, Rate]


class ViewTable(NamedTuple):
    """Rank 1 for each pair of views (values of the axis): probes down, galleries across."""

    values: list[str]
    rank1: list[list[float | None]]
    hits: list[list[int]]
    counts: list[list[int]]
    cross: list[float | None]  # Each row's mean, without its cell on the diagonal.


class OpenSet(NamedTuple):
    """The share of enrolled probes named rightly (DIR), by the share of strangers named (FPIR)."""

    strangers: int
    dir_at_fpir: dict[float, float | None]  # None where there are too few strangers for that FPIR.
    threshold_at_fpir: dict[float, float | None]
    curve_fpir: list[float]
    curve_dir: list[float]
    stranger_histogram: Histogram


@dataclass(frozen=True)
class ProbeSetSummary:
    """All results of one probe set in one run."""

    count: int  # The trials that the rates are shares of.
    hits: dict[int, int]  # By rank.
    rates: dict[int, dict[Scope, Rate]]  # By rank.
    chance: float | None
    left_out: LeftOut
    other_rule: OtherRule | None  # Only where the rule makes a difference.
    rank1_by_repeat: list[float]  # Empty without repeated splits.
    rank1_deviation: float | None
    table: ViewTable | None  # Only with an axis.
    map: Rate | None
    minp: Rate | None
    verification: Verification | None
    cmc: list[float]
    open_set: OpenSet | None  # Only with strangers.

    def rate(self, rank: int = 1, scope: Scope = ALL_TRIALS) -> Rate:
        """The identification rate, which is empty for a scope that the run lacks."""
        return self.rates[rank].get(scope, Rate())


class ProbeSet:
    """The trials of one probe set in one run."""

    def __init__(self, run: Run, name: str, intervals: bool = True) -> None:
        self._run, self._name, self._protocol = run, name, run.info.protocol
        self._seed = run.info.seed if intervals else None
        self._views = encode(run.catalog.label(self._protocol.axis))[1]
        self._members = run.in_set(name)
        self._trials = np.empty(self._members.sum(), [(key, np.int32) for key in _SLIM_COLUMNS])
        for column in _SLIM_COLUMNS:
            self._trials[column] = self._column(column)
        self._trials["rank"] = self._ranks_under(self._protocol.unmated)
        self.counted = self._counted_under(self._protocol.unmated)

    def summary(self, ranks: list[int]) -> ProbeSetSummary:
        """With the identification rates at `ranks`, of which the first is 1."""
        counted, all_ranks = self.counted, self._trials["rank"]
        within = {rank: (counted["rank"] >= 1) & (counted["rank"] <= rank) for rank in ranks}
        left_out = LeftOut(
            no_mate=int((all_ranks == Unscored.NO_MATE).sum()),
            no_template=int((all_ranks == Unscored.NO_TEMPLATE).sum()),
            copies_of_training=int((all_ranks == Unscored.COPY_OF_TRAINING).sum()),
            withheld=int((all_ranks == Unscored.SEEN_AT_VIEW).sum()),
            mates_excluded=int((all_ranks == Unscored.MATES_EXCLUDED).sum()),
        )
        mated = all_ranks > 0
        enrolled = self._column("enrolled")[mated]
        at_rank = np.bincount(all_ranks[mated], minlength=enrolled.max(initial=0) + 1)[1:]
        lucky_hits = float((self._column("mates")[mated] / enrolled).sum())
        by_repeat = self._by_repeat(within[1])
        return ProbeSetSummary(
            count=len(counted),
            hits={rank: int(hit.sum()) for rank, hit in within.items()},
            rates={rank: self._rates(counted, hit) for rank, hit in within.items()},
            chance=lucky_hits / len(counted) if len(counted) else None,
            left_out=left_out,
            other_rule=self._other_rule() if left_out.no_mate or left_out.no_template else None,
            rank1_by_repeat=by_repeat,
            rank1_deviation=float(np.std(by_repeat, ddof=1)) if len(by_repeat) > 1 else None,
            table=self._view_table(within[1]) if self._protocol.axis else None,
            map=self._mean_of("average_precision"),
            minp=self._mean_of("inverse_negative_penalty"),
            verification=self._run.verification.get(self._name),
            cmc=(np.cumsum(at_rank) / max(1, len(counted))).tolist(),
            open_set=self._open_set() if self._run.info.has_one_scale else None,
        )

    def scopes(self, trials: Array) -> dict[Scope, Array | slice]:
        """What picks each scope's trials out of `trials`."""
        scopes: dict[Scope, Array | slice] = {ALL_TRIALS: slice(None)}
        if axis := self._protocol.axis:
            is_same = self._views[trials["sequence"]] == trials["gallery"]
            scopes |= {Scope("same", axis): is_same, Scope("cross", axis): ~is_same}
        return scopes

    def subjects(self, trials: Array) -> Array:
        """(trials,): the subject of each probe."""
        return np.asarray(self._run.catalog.subjects[1][trials["sequence"]])

    def cells(self, trials: Array) -> Array:
        """(trials,): an index into the flattened view table."""
        size = len(self._run.info.axis_values)
        return np.asarray(self._views[trials["sequence"]] * size + trials["gallery"])

    def _column(self, name: str) -> Array:
        return np.asarray(self._run.trials[name][self._members])

    def _ranks_under(self, unmated: str) -> Array:
        """(trials,): the ranks, or the `Unscored` reasons, under that rule for unmated probes.

        If every probe that could have been a hit is barred, the misses alone would give a rate of
        0. They are then barred for the same reason. This is done for each cell of the view table,
        and then for its diagonal and for its other cells as a whole.
        """
        ranks = self._column("rank")
        is_barred = ranks < Unscored.NO_TEMPLATE
        if unmated != "miss" or not is_barred.any():
            return ranks
        is_same = self._views[self._trials["sequence"]] == self._trials["gallery"]
        for parts in (self.cells(self._trials), is_same.astype(np.int8)):
            reasons = np.zeros(parts.max() + 1, ranks.dtype)
            np.minimum.at(reasons, parts[is_barred], ranks[is_barred])
            reasons[parts[ranks > 0]] = 0
            lone_misses = ~is_barred & (reasons[parts] < 0)
            ranks[lone_misses] = reasons[parts[lone_misses]]
        return ranks

    def _is_counted_under(self, unmated: str) -> Array:
        """A mask of the trials that the rates are shares of.

        Ranked trials always count. Under "miss", so do probes without a mate or a template.
        """
        return self._ranks_under(unmated) >= (Unscored.NO_TEMPLATE if unmated == "miss" else 1)

    def _counted_under(self, unmated: str) -> Array:
        is_counted = self._is_counted_under(unmated)
        return self._trials if is_counted.all() else self._trials[is_counted]

    def _rates(self, trials: Array, hits: Array) -> dict[Scope, Rate]:
        """Within a view table, every cell weighs the same."""
        rates = {}
        for scope, chosen in self.scopes(trials).items():
            part = trials[chosen]
            cells = None if scope == ALL_TRIALS else self.cells(part)
            subjects, probes = self.subjects(part), part["sequence"]
            rates[scope] = rate_interval(hits[chosen], subjects, probes, self._seed, cells)
        return rates

    def _other_rule(self) -> OtherRule:
        unmated = "leave-out" if self._protocol.unmated == "miss" else "miss"
        trials = self._counted_under(unmated)
        return OtherRule(unmated, self._rates(trials, trials["rank"] == 1))

    def _by_repeat(self, hits: Array) -> list[float]:
        if self._protocol.split != "repeated":
            return []
        counts = np.bincount(self.counted["repeat"])
        sums = np.bincount(self.counted["repeat"], hits)
        return [float(rate) for rate in sums[counts > 0] / counts[counts > 0]]

    def _mean_of(self, column: str) -> Rate | None:
        """A miss counts as 0. None if the run has not filled the column in."""
        values, mated = self._column(column), self._trials["rank"] > 0
        if not mated.any() or np.isnan(values[mated]).any():
            return None
        values = np.nan_to_num(values[self._is_counted_under(self._protocol.unmated)])
        subjects, probes = self.subjects(self.counted), self.counted["sequence"]
        return rate_interval(values, subjects, probes, self._seed)

    def _view_table(self, is_hit: Array) -> ViewTable:
        views = self._run.info.axis_values
        cells, size = self.cells(self.counted), len(views)
        hits = np.bincount(cells[is_hit], minlength=size * size).reshape(size, size).tolist()
        counts = np.bincount(cells, minlength=size * size).reshape(size, size).tolist()
        rates = [[h / n if n else None for h, n in zip(*row)] for row in zip(hits, counts)]
        cross = []
        for index, row in enumerate(rates):
            others = [rate for rate in row[:index] + row[index + 1 :] if rate is not None]
            cross.append(sum(others) / len(others) if others else None)
        return ViewTable(views, rates, hits, counts, cross)

    def _is_stranger(self) -> Array:
        """(trials,): whether the probe's subject is in no gallery, not even at another view."""
        trials, subjects = self._run.trials, self._run.catalog.subjects[1]
        is_enrolled = np.zeros(subjects.max(initial=0) + 1, bool)
        has_mates = (trials["rank"] > 0) | (trials["rank"] == Unscored.MATES_EXCLUDED)
        is_enrolled[subjects[trials["sequence"][has_mates]]] = True
        unmated = self._trials["rank"] == Unscored.NO_MATE
        return np.asarray(unmated & ~is_enrolled[self.subjects(self._trials)])

    def _open_set(self) -> OpenSet | None:
        ranks = self._trials["rank"]
        mated = int((ranks > 0).sum())
        strangers = self._column("best_distance")[self._is_stranger()]
        strangers = np.sort(strangers[np.isfinite(strangers)])
        if not mated or not len(strangers):
            return None
        hits = np.sort(self._column("mate_distance")[ranks == 1])
        # Accepting all that is nearer than the i-th stranger lets i strangers in.
        curve = np.asarray(hits.searchsorted(np.r_[strangers, np.inf])) / mated
        # A distance equal to the threshold is accepted, so a threshold lies just below a stranger.
        thresholds = np.nextafter(strangers, np.float32(-np.inf))
        if not (self._column("best_distance") < 0).any():
            thresholds = thresholds.clip(0)  # A stranger at 0 must not make it negative.
        dir_at_fpir, threshold_at_fpir = {}, {}
        for fpir in (0, *FALSE_ALARM_RATES):
            admitted = int(fpir * len(strangers) + 1e-9)
            is_measurable = admitted > 0 or fpir == 0
            dir_at_fpir[fpir] = float(curve[admitted]) if is_measurable else None
            threshold_at_fpir[fpir] = float(thresholds[admitted]) if is_measurable else None
        points = np.unique(np.linspace(0, len(strangers), _OPEN_SET_POINTS).round().astype(int))
        return OpenSet(
            len(strangers),
            dir_at_fpir,
            threshold_at_fpir,
            (points / len(strangers)).tolist(),
            curve[points].tolist(),
            histogram(strangers),
        )
