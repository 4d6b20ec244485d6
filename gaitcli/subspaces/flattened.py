"""What the methods on flattened templates share."""

from dataclasses import replace

import numpy as np

from gaitcli.linalg.matrix import Matrix
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces.base import Method, Refit, Request, Training


class FlattenedMethod(Method):
    def refitter(self, pool: Training, request: Request, machine: Machine) -> tuple[Rows, Refit]:
        """n rows span at most n directions. On those axes every fit is the same, and small."""
        count = len(pool.inputs)
        if count < pool.inputs.width and machine.fits(40 * count**2, 0.4):
            matrix = Matrix(pool.inputs, machine, double=True)
            if count < matrix.varying:
                squares, directions = np.linalg.eigh(matrix.gram())
                # Every axis keeps a trace of variance, so that `lda` counts as many as before.
                coordinates = directions * np.sqrt(squares.clip(1e-15 * squares[-1]))
                pool = replace(pool, inputs=Rows.of(coordinates.astype(np.float32)))
        return super().refitter(pool, request, machine)
