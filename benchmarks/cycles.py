"""How well the cameras of one walk agree on its cycle, in a templates file of CASIA-B.

gaitcli templates casia-b-full -o b.h5
python -m benchmarks.cycles b.h5
"""

import argparse
from pathlib import Path

import h5py
import numpy as np

from gaitcli.core.arrays import Array

_TOLERANCE = 0.1
_LAST_TRAINING_SUBJECT = 74


def agreeing(cycles: Array, walks: Array) -> Array:
    """Whether each cycle (sequences,) is near the median of its walk. 0 is no cycle."""
    agrees = np.zeros(len(cycles), bool)
    for walk in np.unique(walks[cycles > 0]):
        of_walk = (walks == walk) & (cycles > 0)
        agrees[of_walk] = np.abs(cycles[of_walk] / np.median(cycles[of_walk]) - 1) <= _TOLERANCE
    return agrees


def main() -> None:
    """Prints the agreement for the training subjects, the others, and all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", type=Path)
    with h5py.File(parser.parse_args().templates) as file:
        cycles = file["sequences/cycle_frames"][:]
        labels = [
            file[f"sequences/labels/{name}"].asstr()[:] for name in ("subject", "condition", "take")
        ]
    agrees = agreeing(cycles, np.array(["/".join(walk) for walk in zip(*labels)]))
    training = labels[0].astype(int) <= _LAST_TRAINING_SUBJECT
    for name, chosen in (("001-074", training), ("075-124", ~training), ("all", slice(None))):
        count, measured = len(cycles[chosen]), np.count_nonzero(cycles[chosen])
        hits = agrees[chosen].sum()
        print(
            f"{name}: {hits / measured:.2%} of {measured:,} sequences with a cycle agree, "
            f"{hits / count:.2%} of all {count:,}"
        )


if __name__ == "__main__":
    main()
