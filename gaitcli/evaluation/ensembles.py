"""The rules that combine the distances of a model's parts."""

from dataclasses import replace
from functools import partial

import numpy as np

from gaitcli.arrays import Array, group_sums, slices
from gaitcli.evaluation.distances import DistanceTable
from gaitcli.evaluation.gallery import Distances, Enrolment, Gallery, MatchJob, Probes
from gaitcli.rows import Rows


class _Ensemble:
    def __init__(self, galleries: list[Gallery]) -> None:
        self._galleries = galleries
        self.enrolment = galleries[0].enrolment
        self.held = all(gallery.held for gallery in galleries)
        self.portable = all(gallery.portable for gallery in galleries)


class Vote(_Ensemble):
    """Features are (parts, values). The distance is the share of parts that vote for another.

    Equal votes are ordered by the parts' mean relative distance, which is worth under one vote.
    """

    def __init__(self, rows: Rows, enrolment: Enrolment, job: MatchJob) -> None:
        rows = rows.cached(job.machine, job.share / 2)
        job = replace(job, share=job.share / 2 / rows.shape[0])
        if rows.in_memory:
            whole = rows.load(job.machine)
            parts = [Rows.of(whole[:, part].copy()) for part in range(rows.shape[0])]
        else:
            parts = [_slot(rows, part) for part in range(rows.shape[0])]
        super().__init__([Gallery(part, enrolment, job) for part in parts])

    def distances(self, block: Array, probes: Probes) -> Distances:
        count = len(self._galleries)
        totals: list[Array | None] = [None, None]
        for part, gallery in enumerate(self._galleries):
            for level, own in enumerate(gallery.distances(block[:, part], probes)):
                if own is not None:
                    best = own.min(1, keepdims=True)
                    with np.errstate(invalid="ignore"):
                        relative = np.nan_to_num(1 - best / own)
                    lost = np.where(np.isinf(own), np.inf, (own > best) + relative / count)
                    totals[level] = lost if totals[level] is None else totals[level] + lost
        subjects, sequences = (t if t is None else (t / (count + 1)).astype("f4") for t in totals)
        assert subjects is not None
        return Distances(subjects, sequences)


class Fusion(_Ensemble):
    """Han and Bhanu's rule. Features are (real template, then copies cut at the feet; axes)."""

    def __init__(self, rows: Rows, enrolment: Enrolment, job: MatchJob) -> None:
        from gaitcli.subspaces.han_bhanu import enrolled_cuts

        rows = rows.cached(job.machine, job.share / 2)
        job = replace(job, share=job.share / 4)
        real = _slot(rows, 0)
        synthetic = rows.then(
            partial(_mean_of_cuts, enrolled_cuts(rows.shape[0] - 1)), rows.shape[1:]
        )
        super().__init__([Gallery(part, enrolment, job) for part in (real, synthetic)])
        self._scales = [_mean_gap(part, enrolment, job) for part in (real, synthetic)]

    def distances(self, block: Array, probes: Probes) -> Distances:
        real, synthetic = self._galleries
        owners = np.repeat(np.arange(len(probes.row_counts)), probes.row_counts)
        means = group_sums(block[:, 1:], owners)[1] / probes.row_counts[:, None, None]
        whole = probes._replace(row_counts=np.ones_like(probes.row_counts))
        cuts = [synthetic.distances(means[:, cut], whole) for cut in range(means.shape[1])]
        subjects, sequences = (
            own if own is None else own / self._scales[0] + np.min(others, axis=0) / self._scales[1]
            for own, *others in zip(real.distances(block[:, 0], probes), *cuts)
        )
        assert subjects is not None
        return Distances(subjects, sequences)


def _slot(rows: Rows, slot: int) -> Rows:
    return rows.then(partial(np.take, indices=slot, axis=1), rows.shape[1:])


def _mean_of_cuts(count: int, block: Array) -> Array:
    return np.asarray(block[:, 1 : 1 + count].mean(1))


def _mean_gap(rows: Rows, enrolment: Enrolment, job: MatchJob) -> float:
    """The mean distance between two subjects' mean templates."""
    means = rows.means(np.add.reduceat(enrolment.row_counts, enrolment.firsts), job.machine)
    table = DistanceTable(means, job.settings.metric, job.machine, job.share, double=True)
    whole = means.load(job.machine)
    total = sum(table.to(whole[s])[0].sum() for s in slices(len(whole), 256))
    return float(total / max(1, len(whole) * (len(whole) - 1))) or 1.0


Matcher = Gallery | Vote | Fusion
RULES: dict[str, type[Matcher]] = {"whole": Gallery, "vote": Vote, "fusion": Fusion}
