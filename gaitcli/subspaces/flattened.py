"""What the methods on flattened templates share."""

from dataclasses import replace

from gaitcli.linalg.downdating import PrincipalRows
from gaitcli.linalg.matrix import Matrix
from gaitcli.runtime.rows import Rows
from gaitcli.subspaces.subspace import Subspace
from gaitcli.subspaces.training import Training


class Flattened(Subspace):
    """A method that is not changed by turning all its rows alike."""

    def for_refits(self, pool: Training) -> Training:
        """n rows span at most n directions. On those axes every fit is the same, and small."""
        principal = principal_rows(pool, only_if_wide=True)
        return replace(pool, inputs=Rows.of(principal.coordinates)) if principal else pool


def principal_rows(pool: Training, only_if_wide: bool) -> PrincipalRows | None:
    """The pool on its principal axes, if those fit in memory and any of its pixels vary."""
    count, width, memory = len(pool.inputs), pool.inputs.width, pool.machine.memory
    side = min(count, width)
    if 36 * side**2 + 12 * count * side > memory.solver or (only_if_wide and count >= width):
        return None
    matrix = Matrix(pool.inputs, pool.machine, double=True)
    if not matrix.varying or (only_if_wide and count >= matrix.varying):
        return None
    return PrincipalRows.of(matrix)
