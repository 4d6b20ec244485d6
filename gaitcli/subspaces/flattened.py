"""What the methods on flattened templates share."""

from dataclasses import replace

import numpy as np

from gaitcli.linalg.matrix import Matrix
from gaitcli.runtime.rows import Rows
from gaitcli.subspaces.subspace import Subspace
from gaitcli.subspaces.training import Training


class Flattened(Subspace):
    """A method that is not changed by turning all its rows alike."""

    def for_refits(self, pool: Training) -> Training:
        """n rows span at most n directions. On those axes every fit is the same, and small."""
        count = len(pool.inputs)
        if count >= pool.inputs.width or 48 * count**2 > pool.machine.memory.solver:
            return pool
        matrix = Matrix(pool.inputs, pool.machine, double=True)
        if count >= matrix.varying:
            return pool
        squares, directions = np.linalg.eigh(matrix.gram())
        # Every axis keeps a trace of variance, so that `lda` counts as many as before.
        coordinates = directions * np.sqrt(squares.clip(1e-15 * squares[-1]))
        return replace(pool, inputs=Rows.of(coordinates.astype(np.float32)))
