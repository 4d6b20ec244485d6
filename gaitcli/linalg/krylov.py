"""A block Krylov space, for problems too large to solve whole."""

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.linalg.matrix import Matrix
from gaitcli.linalg.products import add_product, multiply

_LEAST_BLOCK = 48
_READING_COST = 300  # Of one value that is not held, in float32 operations.
_ALWAYS_AFFORDABLE = 1e11


class Krylov:
    """An orthonormal basis Q that grows by A's images of it, and `reduced` = Qᵀ A Q.

    A is the smaller of X Xᵀ and Xᵀ X.
    """

    def __init__(self, matrix: Matrix, start: Array, seed: int) -> None:
        self._matrix, self._machine = matrix, matrix.machine
        self._blocks: list[Array] = []
        self.reduced = np.zeros((0, 0))
        self._leftover = np.zeros((0, 0))
        extra = (len(start), max(0, _LEAST_BLOCK - start.shape[1]))
        start = start / np.linalg.norm(start, axis=0).clip(1e-30)
        noise = np.random.default_rng(seed).standard_normal(extra) / len(start) ** 0.5
        self._next = self._orthonormal(np.hstack([start, noise]).astype(matrix.dtype), 1.0)

    def grow(self) -> bool:
        """One product with A. False once the space holds all that A can reach."""
        block = self._next
        size = len(self.reduced) + block.shape[1]
        self._machine.memory.require(
            1.5 * (size * len(block) * block.itemsize + 32 * size**2), "the iterative solver"
        )
        self._blocks.append(block)
        image = self._matrix.squared_times(block)
        overlaps = self._remove_known(image)
        self.reduced = np.pad(self.reduced, (0, block.shape[1]))
        self.reduced[:, -block.shape[1] :] = overlaps
        self.reduced[-block.shape[1] :] = overlaps.T
        self._leftover = image
        self._next = self._orthonormal(image, float(self.reduced.diagonal().max()))
        return self._next.shape[1] > 0 and size < len(block)

    def coordinates(self, vectors: Array) -> Array:
        """Qᵀ `vectors`: from (side, k) to (size of the space, k)."""
        vectors = vectors.astype(self._matrix.dtype, copy=False)
        return np.vstack([multiply(b.T, vectors, self._machine) for b in self._blocks])

    def vectors(self, coordinates: Array) -> Array:
        """Q `coordinates`: from (size of the space, k) to (side, k)."""
        out = np.zeros((len(self._next), coordinates.shape[1]), self._matrix.dtype)
        self._add_vectors(out, coordinates)
        return out

    def residuals(self, coordinates: Array) -> Array:
        """For each vector v = Q c, the length of the part of A v outside the space."""
        newest = coordinates[-self._leftover.shape[1] :].astype(self._matrix.dtype)
        return np.linalg.norm(multiply(self._leftover, newest, self._machine), axis=0)

    def _add_vectors(self, out: Array, coordinates: Array) -> None:
        ends = np.cumsum([block.shape[1] for block in self._blocks])
        for block, share in zip(self._blocks, np.split(coordinates.astype(out.dtype), ends[:-1])):
            add_product(out, block, share, self._machine)

    def _remove_known(self, vectors: Array) -> Array:
        overlaps = self.coordinates(vectors)
        self._add_vectors(vectors, -overlaps)
        return overlaps

    def _orthonormal(self, vectors: Array, scale: float) -> Array:
        """Twice over, since once leaves rounding error. Directions that are only noise go."""
        least = (30 * np.finfo(vectors.dtype).eps * scale) ** 2
        for again in (False, True):
            if again and self._blocks and vectors.size:
                self._remove_known(vectors)
            precise = vectors if again else vectors.astype(np.float64)
            squares, turns = np.linalg.eigh(precise.T @ precise)
            keep = squares > (0.01 if again else max(least, 1e-13 * squares[-1]))
            vectors = vectors @ (turns[:, keep] / np.sqrt(squares[keep])).astype(vectors.dtype)
        return vectors


def iteration_pays(matrix: Matrix, block: int, cubic_cost: float, squares_held: int) -> bool:
    """Whether to iterate on `block` vectors, rather than form A and solve it whole.

    The whole solution costs `cubic_cost` times A's side cubed, and `squares_held` copies of A.
    """
    side, values = min(matrix.shape), matrix.shape[0] * matrix.shape[1]
    if matrix.resident_bytes + 8 * squares_held * side**2 > matrix.machine.memory.room:
        return True
    reading = 0 if matrix.held else _READING_COST * values
    passes = matrix.gram_passes if matrix.is_wide else 1
    whole = side * values + cubic_cost * side**3 + passes * reading
    return whole > max(_ALWAYS_AFFORDABLE, 12 * (4 * values * block + 2 * reading))
