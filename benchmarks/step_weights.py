"""Fits the weights with which gaitcli/masks/cycles.py tells one step from a whole cycle.

python -m benchmarks.step_weights FOLDER

FOLDER holds casia-b-full (OpenGait's pickles), casia-a, casia-c and usf-small. The CASIA sets do
not give their cycles, so each sequence is labelled with the median that the present weights
measure on the sequences related to it.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.stick_walkers import stick_walker
from benchmarks.walkers import Body, render
from gaitcli.core.arrays import Array
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.frame_order import frame_times, in_frame_order
from gaitcli.datasets.images import decode
from gaitcli.datasets.pickles import pickled_arrays
from gaitcli.masks.cycles import StepSigns, cycle_length, find_rhythm
from gaitcli.masks.walk import read_walk

_LAST_TRAINING_SUBJECT = 74
_USF_CYCLE = 20  # The set is resampled to this.
_RENDERED_WEIGHT = 4  # Rendered walkers are few, and only they have short strides and high rates.
_TOLERANCE = 0.1
_SCENE = TemplateSettings(size=(128, 88))
_ALIGNED = TemplateSettings(aligned=True)

Passes = list[tuple[Array, Array]]


class Example(NamedTuple):
    """A sequence whose cycle, in frames, is known."""

    passes: Passes
    cycle: float
    weight: float = 1


def _passes(frames: Iterable[Array], settings: TemplateSettings) -> Passes:
    listed = list(frames)
    return read_walk(listed, np.arange(len(listed)), settings).passes


def _read_folder(folder: Path, settings: TemplateSettings) -> Passes:
    if pickle := next(folder.glob("*.pkl"), None):
        return _passes(pickled_arrays(pickle.read_bytes())[""], settings)
    order = in_frame_order([file.name for file in folder.glob("*.png")])
    frames = [decode((folder / name).read_bytes()) for name in order.names]
    return read_walk(frames, np.array(frame_times(order.numbers)), settings).passes


def _related_folders(root: Path) -> Iterator[tuple[Iterable[Path], TemplateSettings]]:
    """Groups of sequences that should have the same cycle, and how to read them."""
    for walk in sorted(root.glob("casia-b-full/*/*/")):
        if int(walk.parent.name) <= _LAST_TRAINING_SUBJECT:
            yield walk.glob("*/"), _ALIGNED
    for subject in sorted(root.glob("casia-a/*/")):
        yield subject.glob("*/"), _SCENE
    for subject in sorted(root.glob("casia-c/*/")):
        for pace in ("fn", "fs", "fq", "fb"):
            yield subject.glob(f"{pace}*/"), _SCENE


def real_examples(root: Path) -> Iterator[Example]:
    """The sequences of the data sets in `root`."""
    for folders, settings in _related_folders(root):
        sequences = [_read_folder(folder, settings) for folder in sorted(folders)]
        cycles = [cycle for cycle in map(cycle_length, sequences) if cycle]
        if cycles:
            yield from (Example(passes, float(np.median(cycles))) for passes in sequences)
    for folder in sorted(root.glob("usf-small/*/*/")):
        yield Example(_read_folder(folder, _ALIGNED), _USF_CYCLE)


def rendered_examples() -> Iterator[Example]:
    """Seeded walkers with short and long strides, in all views, at 10 to 60 frames a second."""
    random = np.random.default_rng(1)
    for seed in range(660):
        body = Body().varied(random, 1)
        stride = min(random.uniform(0.4, 1.5), 1)
        swing = random.choice([stride, 1])
        body = replace(
            body,
            stride=body.stride * stride,
            knee=body.knee * swing,
            arm_swing=body.arm_swing * swing,
        )
        fps = random.choice([10, 12.5, 15, 25, 30, 60])
        cycle = fps * body.cycle_seconds
        frames = render(
            body,
            view=18 * (seed % 11),
            frames=int(cycle * random.uniform(1.8, 4)),
            fps=fps,
            condition=random.choice(["nm", "nm", "bg", "cl"]),
            noise=random.choice([0, 0.3, 1]),
            seed=seed,
            travel=random.choice([0, 1, 1]),
        )
        yield Example(_passes(frames, _SCENE), cycle, _RENDERED_WEIGHT)
    for _ in range(240):
        cycle = random.uniform(10, 70)
        sticks = stick_walker(int(cycle * random.uniform(2, 4)), cycle, random.uniform(0.1, 0.5))
        yield Example(_passes(sticks, _SCENE), cycle, _RENDERED_WEIGHT)


def fit(examples: Iterable[Example]) -> tuple[StepSigns, float]:
    """The weights and the bias of a logistic regression on whether the period is one step."""
    signs, is_step, weights = [], [], []
    for passes, cycle, weight in examples:
        rhythm = find_rhythm(passes)
        if rhythm is None:
            continue
        error_as_cycle = abs(rhythm.period / cycle - 1)
        error_as_step = abs(rhythm.two_periods / cycle - 1)
        if min(error_as_cycle, error_as_step) <= _TOLERANCE:  # Otherwise neither answer is right.
            signs.append(rhythm.signs)
            is_step.append(error_as_step < error_as_cycle)
            weights.append(weight)
    # Scaled, so that the penalty on large weights treats all signs alike.
    scales = np.std(signs, axis=0)
    model = LogisticRegression(C=3, solver="newton-cholesky").fit(signs / scales, is_step, weights)
    return StepSigns(*(model.coef_[0] / scales).round(1).tolist()), float(model.intercept_[0])


def main() -> None:
    """Prints the two constants as they stand in cycles.py."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    for name in ("casia-b-full", "casia-a", "casia-c", "usf-small"):
        if not (root / name).is_dir():
            parser.error(f"{root} does not hold {name}")
    weights, bias = fit(chain(real_examples(root), rendered_examples()))
    print(f"_WEIGHTS = {weights}\n_BIAS = {bias:.1f}")


if __name__ == "__main__":
    main()
