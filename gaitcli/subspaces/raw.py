"""`--method none`: the templates are the features."""

from gaitcli.arrays import Array
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces.base import Method, Part, Request, Training


class Raw(Method):
    supervised = False

    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        return []

    def project(self, parts: list[Part], block: Array) -> Array:
        return block


METHOD = Raw()
