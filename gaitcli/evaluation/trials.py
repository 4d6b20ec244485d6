"""Reducing a block of distances to one trial a probe: its rank, its best match and so on."""

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.matching.gallery import Distances, Enrolment, count_rows
from gaitcli.protocols.leaks import Unscored

TIE = np.float32(1 + 1e-6)  # Distances this close are equal: features are float32.

# One probe sequence against one gallery. Sequences and subjects are places in the catalog.
TRIAL = np.dtype(
    [
        ("sequence", np.int32),
        ("gallery", np.int32),
        ("repeat", np.int32),
        ("rank", np.int32),
        ("enrolled", np.int32),
        ("mate_distance", np.float32),
        ("best_distance", np.float32),
        ("best_subject", np.int32),
        ("best_sequence", np.int32),
        ("mate_sequence", np.int32),
        ("average_precision", np.float32),
    ]
)


def unscored(sequences: Array, gallery: int, repeat: int, rank: int) -> Array:
    """Trials (sequences,) that have `rank` and no distances yet."""
    trials = np.zeros(len(sequences), TRIAL)
    trials["sequence"], trials["gallery"], trials["repeat"] = sequences, gallery, repeat
    trials["rank"] = rank
    for name in ("mate_distance", "best_distance", "average_precision"):
        trials[name] = np.nan
    for name in ("best_subject", "best_sequence", "mate_sequence"):
        trials[name] = -1
    return trials


def score(trials: Array, distances: Distances, mates: Array, enrolment: Enrolment) -> None:
    """Fills `trials` in. `mates` is each probe's own column, or -1."""
    table, rows = distances.subjects, np.arange(len(mates))
    mate = np.where(mates >= 0, table[rows, mates], np.inf)
    mated = np.isfinite(mate)
    ranks = np.where(mated, count_rows(table <= (mate * TIE)[:, None]), Unscored.NO_MATE)
    best = table.argmin(1)
    for row in np.flatnonzero((ranks > 1) & (best == mates)).tolist():
        best[row] = ranking(table[row], mates[row], 1)[0]
    trials["rank"], trials["enrolled"] = ranks, table.shape[1]
    trials["mate_distance"] = np.where(mated, mate, np.nan)
    trials["best_distance"], trials["best_subject"] = table[rows, best], enrolment.subjects[best]
    if distances.sequences is None:
        return
    if len(enrolment.sequences) == len(enrolment.subjects):
        trials["best_sequence"] = enrolment.sequences[best]
        trials["mate_sequence"] = np.where(mated, enrolment.sequences[mates], -1)
        trials["average_precision"][mated] = 1 / ranks[mated]
        return
    ordered = np.sort(distances.sequences, axis=1)
    for row, line in enumerate(distances.sequences):
        trials["best_sequence"][row], _ = _own(line, best[row], enrolment)
        if mated[row]:
            trials["mate_sequence"][row], own = _own(line, mates[row], enrolment)
            own = np.sort(own[np.isfinite(own)])
            found = own.searchsorted(own * TIE, "right")
            retrieved = ordered[row].searchsorted(own * TIE, "right")
            trials["average_precision"][row] = (found / retrieved).sum() / len(own)


def _own(line: Array, column: int, enrolment: Enrolment) -> tuple[int, Array]:
    """A subject's nearest sequence, and the distances to all of them."""
    first = enrolment.firsts[column]
    own = line[first : first + enrolment.sizes[column]]
    return enrolment.sequences[first + own.argmin()], own


def ranking(line: Array, mate: int, top: int) -> Array:
    """The nearest columns in order. The mate comes after any that tie with it."""
    is_mate = np.arange(len(line)) == mate
    line = np.where(is_mate, line * TIE, line)
    near = np.flatnonzero(line <= np.partition(line, min(top, len(line)) - 1)[:top].max())
    order = near[np.lexsort((is_mate[near], line[near]))][:top]
    return order[np.isfinite(line[order])]
