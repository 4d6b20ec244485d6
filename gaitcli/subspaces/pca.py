"""Principal component analysis."""

from gaitcli.linalg.eigen import Eigen, principal_axes
from gaitcli.linalg.matrix import Matrix
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces.base import Part, Request, Training
from gaitcli.subspaces.flattened import FlattenedMethod


class Pca(FlattenedMethod):
    default_axes = 100
    supervised = False

    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        matrix = Matrix(training.inputs, machine)
        values, vectors, total = principal_axes(matrix, request.count, request.settings.seed)
        count = len(training.inputs)
        eigen = Eigen(values / count, matrix.widen(vectors), total / count)
        return [Part.of(matrix.mean.reshape(training.inputs.shape), eigen)]


METHOD = Pca()
