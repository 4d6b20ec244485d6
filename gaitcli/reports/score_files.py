"""The files of `--matches` and `--scores`, written block by block while probes are matched."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from gaitcli.core.errors import GaitError
from gaitcli.core.labels import csv_cell
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.matching import Scored
from gaitcli.evaluation.trials import in_probe_set
from gaitcli.store.outputs import check_outputs, whole_or_nothing

Listener = Callable[[Scored], None]


@contextmanager
def matches(path: Path, plan: Plan) -> Iterator[Listener]:
    """A listener that writes each probe's nearest subjects to a CSV file."""
    catalog, protocol, probe_sets = plan.catalog, plan.protocol, plan.probe_sets()
    header = ["probes", "probe", "probe_subject"]
    if protocol.axis:
        header.append(f"gallery_{protocol.axis}")
    if protocol.repeats:
        header.append("repeat")

    def write(scored: Scored) -> None:
        members = {
            name: in_probe_set(scored.trials, mask, plan.gallery_set(name))
            for name, mask in probe_sets.items()
        }
        for index, (trial, (subjects, distances)) in enumerate(zip(scored.trials, scored.best)):
            true_subject = catalog.labels["subject"][trial["sequence"]]
            probe = [catalog.paths[trial["sequence"]], true_subject]
            if protocol.axis:
                probe.append(plan.axis_values[trial["gallery"]])
            if protocol.repeats:
                probe.append(trial["repeat"] + 1)
            for name in (name for name, mask in members.items() if mask[index]):
                for rank, (code, distance) in enumerate(zip(subjects, distances), 1):
                    subject = catalog.subjects[0][code]
                    row = [name, *probe, rank, subject, distance, int(subject == true_subject)]
                    writer.writerow(map(csv_cell, row))

    with ExitStack() as stack:
        writer = csv.writer(_open(stack, path), lineterminator="\n")
        writer.writerow([*header, "rank", "subject", "distance", "correct"])
        yield write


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
