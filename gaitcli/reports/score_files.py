"""Single trials, with names in place of indices: `--matches`, `--scores` and `Results.trials`.

A run that is scored alone writes its files block by block, while all its distances flow past.
Afterwards its trials hold only two of them: to the nearest subject, and to the probe's own.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gaitcli.core.arrays import Array, slices, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import csv_cell
from gaitcli.evaluation.comparison import run_names
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.leaks import Unscored
from gaitcli.evaluation.matching import Scored
from gaitcli.evaluation.protocol import Protocol
from gaitcli.evaluation.rates import ProbeSet
from gaitcli.evaluation.trials import ProtocolInfo, Run, in_probe_set
from gaitcli.store.outputs import check_outputs, whole_or_nothing

Listener = Callable[[Scored], None]
_Match = tuple[int | None, int, float]  # A rank, a subject's index in the catalog, and a distance.

_BLOCK_TRIALS = 10_000
_WHY_UNRANKED = {
    Unscored.NO_MATE: "no mate",
    Unscored.NO_TEMPLATE: "no template",
    Unscored.COPY_OF_TRAINING: "copy of training",
    Unscored.SEEN_AT_VIEW: "withheld",
    Unscored.MATES_EXCLUDED: "mates excluded",
}


def _probe_column_names(protocols: list[Protocol] | list[ProtocolInfo]) -> list[str]:
    """Those of `_probe_columns` that tell the trials of a probe set apart under these protocols."""
    galleries = dict.fromkeys(f"gallery_{each.axis}" for each in protocols if each.axis)
    repeat = ["repeat"] if any(each.repeats for each in protocols) else []
    return ["probe", "probe_subject", *galleries, *repeat]


def _probe_columns(
    names: list[str], trials: Array, catalog: Catalog, axis: str, axis_values: list[str]
) -> dict[str, Array]:
    """The columns `names`, each (trials,). The gallery of another run's axis is empty."""
    columns = {
        "probe": catalog.paths[trials["sequence"]],
        "probe_subject": catalog.labels["subject"][trials["sequence"]],
        f"gallery_{axis}": texts(axis_values)[trials["gallery"]],
        "repeat": trials["repeat"] + 1,
    }
    return {name: columns.get(name, np.full(len(trials), "", object)) for name in names}


def trial_columns(runs: list[Run]) -> dict[str, Array]:
    """Columns (rows,), with a row for each trial of each probe set of each run."""
    names = _probe_column_names([run.info.protocol for run in runs])
    labels = dict.fromkeys(n for run in runs for n, v in run.catalog.labels.items() if v.any())
    parts = []
    for run, run_name in zip(runs, run_names([run.info for run in runs])):
        catalog, info = run.catalog, run.info
        for probe_set in run.probe_sets:
            trials = run.trials[run.in_set(probe_set)]
            parts.append(
                {
                    "run": texts([run_name] * len(trials)),
                    "probes": texts([probe_set] * len(trials)),
                    **_probe_columns(names, trials, catalog, info.protocol.axis, info.axis_values),
                    **{f"probe_{n}": catalog.label(n)[trials["sequence"]] for n in labels},
                    "counted": _are_among(trials, ProbeSet(run, probe_set).counted),
                    **_outcome_columns(trials, catalog),
                }
            )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _are_among(trials: Array, some: Array) -> Array:
    """A mask (trials,) of `some` of the trials of one probe set."""
    keys = ("sequence", "gallery", "repeat")
    shape = [trials[key].max(initial=0) + 1 for key in keys]
    numbers = [np.ravel_multi_index([each[key] for key in keys], shape) for each in (trials, some)]
    return np.isin(numbers[0], numbers[1])


def _outcome_columns(trials: Array, catalog: Catalog) -> dict[str, Array]:
    """What came of `trials`, as columns (trials,). What is unknown is an empty text or NaN."""
    ranks = trials["rank"]
    outcomes = np.where(ranks == 1, "hit", "miss").astype(object)
    for reason, words in _WHY_UNRANKED.items():
        outcomes[ranks == reason] = words
    # The index -1, which stands for none, picks the empty text at the end.
    subjects, paths = texts([*catalog.subjects[0], ""]), texts([*catalog.paths, ""])
    has_best = np.isfinite(trials["best_distance"])
    return {
        "correct": ranks == 1,
        "outcome": outcomes,
        "rank": np.where(ranks > 0, ranks, np.nan),
        "enrolled": trials["enrolled"],
        "best_subject": subjects[np.where(has_best, trials["best_subject"], -1)],
        "best_sequence": paths[np.where(has_best, trials["best_sequence"], -1)],
        "best_distance": np.where(has_best, trials["best_distance"], np.nan),
        "mate_sequence": paths[trials["mate_sequence"]],
        "mate_distance": trials["mate_distance"],
        "average_precision": trials["average_precision"],
        "inverse_negative_penalty": trials["inverse_negative_penalty"],
    }


class _MatchesFile:
    """The CSV file of `--matches`, with a row for each match of each trial in each probe set."""

    def __init__(self, file: TextIO, probe_column_names: list[str], names_runs: bool) -> None:
        self._writer, self._names_runs = csv.writer(file, lineterminator="\n"), names_runs
        self._write("run", "probes", *probe_column_names, "rank", "subject", "distance", "correct")

    def add(
        self,
        probes: dict[str, Array],
        probe_sets: dict[str, Array],
        matches_by_trial: Iterable[Iterable[_Match]],
        subjects: list[str],
        run: str = "",
    ) -> None:
        """Writes a block of trials. `probes` are its columns, and `probe_sets` masks (trials,)."""
        for index, (its_matches, *probe) in enumerate(zip(matches_by_trial, *probes.values())):
            true_subject = probes["probe_subject"][index]
            rows = [(rank, subjects[code], distance) for rank, code, distance in its_matches]
            for name in (name for name, mask in probe_sets.items() if mask[index]):
                for row in rows:
                    self._write(run, name, *probe, *row, int(row[1] == true_subject))

    def _write(self, *cells: Any) -> None:
        self._writer.writerow(map(csv_cell, cells if self._names_runs else cells[1:]))


@contextmanager
def matches(path: Path, plan: Plan) -> Iterator[Listener]:
    """A listener that writes each probe's nearest subjects to a CSV file."""
    catalog, probe_sets = plan.catalog, plan.probe_sets()
    names, axis = _probe_column_names([plan.protocol]), plan.protocol.axis

    def write(scored: Scored) -> None:
        members = {
            name: in_probe_set(scored.trials, mask, plan.gallery_set(name))
            for name, mask in probe_sets.items()
        }
        probes = _probe_columns(names, scored.trials, catalog, axis, plan.axis_values)
        nearest = (zip(count(1), subjects, distances) for subjects, distances in scored.best)
        file.add(probes, members, nearest, catalog.subjects[0])

    with ExitStack() as stack:
        file = _MatchesFile(_open(stack, path), names, names_runs=False)
        yield write


def require_kept_matches(top: int | None) -> None:
    """Refuses a `top` that finished runs cannot answer."""
    if top and top > 1:
        raise UsageError(
            f"`top={top}` needs more than saved results and comparisons keep, which is each "
            "probe's best match and its own subject; leave `top` out, or evaluate a single run "
            "from its data"
        )


def write_matches(path: Path, runs: list[Run], top: int | None = None) -> None:
    """Writes the file of `matches` from finished runs, with a column `run` if there are several.

    A trial lists its best match. Without `top`, a miss lists the probe's own subject too.
    """
    require_kept_matches(top)
    names = _probe_column_names([run.info.protocol for run in runs])
    with path.open("w", encoding="utf-8", newline="") as opened:
        file = _MatchesFile(opened, names, names_runs=len(runs) > 1)
        for run, run_name in zip(runs, run_names([run.info for run in runs])):
            catalog, info = run.catalog, run.info
            probe_sets = {name: run.in_set(name) for name in run.probe_sets}
            for span in slices(len(run.trials), _BLOCK_TRIALS):
                trials = run.trials[span]
                probes = _probe_columns(
                    names, trials, catalog, info.protocol.axis, info.axis_values
                )
                members = {name: mask[span] for name, mask in probe_sets.items()}
                kept = (_kept_matches(run, trial)[:top] for trial in trials)
                file.add(probes, members, kept, catalog.subjects[0], run_name)


def _kept_matches(run: Run, trial: Any) -> list[_Match]:
    """The best match of one trial, and after it the probe's own subject if that is another."""
    if not np.isfinite(trial["best_distance"]):
        return []
    kept: list[_Match] = [(1, trial["best_subject"], trial["best_distance"])]
    if trial["rank"] > 1:
        # The file ranks subjects, and a rank among sequences does not say how many come before.
        rank = trial["rank"] if run.info.protocol.rank_by == "subject" else None
        kept.append((rank, run.catalog.subjects[1][trial["sequence"]], trial["mate_distance"]))
    return kept


@contextmanager
def scores(folder: Path, plan: Plan, inputs: list[Path]) -> Iterator[Listener]:
    """A listener that writes each probe set's genuine and impostor scores, for pyeer and bob.

    Both tools take a higher score as more alike, so a score is minus the distance.
    """
    probe_sets = {name: mask for name, mask in plan.probe_sets().items() if mask.any()}
    stems = {name: re.sub(r"[^\w+-]", "_", name) for name in probe_sets}
    if len({stem.lower() for stem in stems.values()}) < len(stems):
        raise GaitError(f"{folder}: two probe sets would share a file name; rename one")

    def write(scored: Scored) -> None:
        if scored.scores is None:
            return
        kinds = ("genuine", 1, scored.trials["mate_distance"]), ("impostor", -1, scored.scores)
        for name, mask in probe_sets.items():
            members = in_probe_set(scored.trials, mask, plan.gallery_set(name))
            for kind, bob_label, distances in kinds:
                values = distances[members][np.isfinite(distances[members])]
                lines = [f"{0 - value:.9g}\n" for value in values.tolist()]  # 0 - 0 is not "-0".
                files[name, kind].writelines(lines)
                files[name, "bob"].writelines(f"{bob_label} {line}" for line in lines)

    folder.mkdir(exist_ok=True)
    paths = {
        (name, kind): folder / f"{stem}-{kind}.txt"
        for name, stem in stems.items()
        for kind in ("genuine", "impostor", "bob")
    }
    check_outputs([(path, "text") for path in paths.values()], inputs)
    with ExitStack() as stack:
        files = {key: _open(stack, path) for key, path in paths.items()}
        yield write


def _open(stack: ExitStack, path: Path) -> TextIO:
    partial = stack.enter_context(whole_or_nothing(path))
    return stack.enter_context(partial.open("w", encoding="utf-8", newline=""))
