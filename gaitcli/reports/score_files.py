"""Files written while distances flow past: best matches and raw scores."""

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


def _opened(stack: ExitStack, path: Path) -> TextIO:
    partial = stack.enter_context(whole_or_nothing(path))
    return stack.enter_context(partial.open("w", encoding="utf-8", newline=""))


@contextmanager
def matches(path: Path, plan: Plan) -> Iterator[Listener]:
    """A listener that writes each probe's nearest subjects to a CSV file."""
    catalog, sets = plan.catalog, plan.probe_sets()
    context = {f"gallery_{plan.protocol.axis}": "gallery"} if plan.protocol.axis else {}
    context |= {"repeat": "repeat"} if plan.protocol.repeats else {}

    def write(scored: Scored) -> None:
        members = {n: in_probe_set(scored.trials, sets[n], plan.gallery_set(n)) for n in sets}
        for place, (trial, (subjects, distances)) in enumerate(zip(scored.trials, scored.best)):
            probe = catalog.paths[trial["sequence"]]
            own = catalog.labels["subject"][trial["sequence"]]
            values = {"gallery": plan.axis_values[trial["gallery"]], "repeat": trial["repeat"] + 1}
            where = [values[column] for column in context.values()]
            for name in (name for name, mask in members.items() if mask[place]):
                for rank, (subject, distance) in enumerate(zip(subjects, distances), 1):
                    found = catalog.subjects[0][subject]
                    row = [name, probe, own, *where, rank, found, distance, int(found == own)]
                    writer.writerow(map(csv_cell, row))

    with ExitStack() as stack:
        writer = csv.writer(_opened(stack, path), lineterminator="\n")
        writer.writerow(
            ["probes", "probe", "probe_subject", *context, "rank", "subject", "distance", "correct"]
        )
        yield write


@contextmanager
def scores(folder: Path, plan: Plan, inputs: list[Path]) -> Iterator[Listener]:
    """Both tools take a higher score as more alike, so a score is minus the distance."""
    sets = {name: mask for name, mask in plan.probe_sets().items() if mask.any()}
    stems = {name: re.sub(r"[^\w+-]", "_", name) for name in sets}
    if len({stem.lower() for stem in stems.values()}) < len(stems):
        raise GaitError(f"{folder}: two probe sets would share a file name; rename one")

    def write(scored: Scored) -> None:
        if scored.scores is None:
            return
        for name, mask in sets.items():
            own = in_probe_set(scored.trials, mask, plan.gallery_set(name))
            kinds = (
                ("genuine", 1, scored.trials["mate_distance"]),
                ("impostor", -1, scored.scores),
            )
            for kind, label, distances in kinds:
                values = distances[own][np.isfinite(distances[own])]
                lines = [f"{0 - value:.9g}\n" for value in values.tolist()]
                files[name, kind].writelines(lines)
                files[name, "bob"].writelines(f"{label} {line}" for line in lines)

    folder.mkdir(exist_ok=True)
    paths = {
        (name, kind): folder / f"{stem}-{kind}.txt"
        for name, stem in stems.items()
        for kind in ("genuine", "impostor", "bob")
    }
    check_outputs([(path, "text") for path in paths.values()], inputs)
    with ExitStack() as stack:
        files = {key: _opened(stack, path) for key, path in paths.items()}
        yield write
