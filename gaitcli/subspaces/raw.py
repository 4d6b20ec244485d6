"""No learning at all."""

from typing import Any

from gaitcli.core.arrays import Array
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows
from gaitcli.subspaces.method import BlockMethod
from gaitcli.subspaces.training import Training


class Raw(BlockMethod):
    """The templates are the features."""

    supervised = False
    learns = False

    def learn(self, training: Training) -> None:
        """There is nothing to learn."""

    def project(self, block: Array) -> Array:
        """The block itself."""
        return block

    def features(self, inputs: Rows, machine: Machine) -> Rows:
        """The rows themselves, which spares a copy."""
        return inputs

    def learned(self) -> list[dict[str, Any]]:
        """No parts."""
        return []

    def restore(self, parts: list[dict[str, Any]]) -> None:
        """There is nothing to restore."""
