"""The eigenproblems and linear systems behind the subspace methods.

Small ones go to LAPACK. Those that are too large to form whole are solved in a block Krylov space,
which needs only products with the `Matrix` X. SciPy's solvers take one right-hand side at a time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaitcli.compute.matrix import Matrix, add_product, multiply
from gaitcli.core.arrays import Array

_LEAST_BLOCK = 48  # A Krylov space grows by at least this many vectors a pass over the rows.
_READING_COST = 300  # Of one value that is not in memory, in float32 operations.
_ALWAYS_AFFORDABLE = 1e11  # Operations. A problem that takes fewer is solved whole.
_SETTLED_VARIANCE = 1e-4  # Iteration ends when a step adds less than this share of the variance...
_SETTLED_RESIDUAL = 1e-4  # ...or when every residual is below this share of its right-hand side.

# How many vectors are wanted, given the eigenvalues known so far and the sum of all.
Count = Callable[[Array, float], int]


class Eigen(NamedTuple):
    """Eigenvalues (k,), and eigenvectors (size, at most k) as columns."""

    values: Array  # Best first; there may be more of them than vectors.
    vectors: Array
    total: float  # The sum of all eigenvalues.

    @staticmethod
    def empty(size: int) -> "Eigen":
        """No axes at all, as for rows that do not vary."""
        return Eigen(np.zeros(0), np.zeros((size, 0)), 0.0)


class SingularError(Exception):
    """A scatter matrix of `size` that must be inverted has only `rank`."""

    def __init__(self, rank: int, size: int) -> None:
        super().__init__(rank, size)
        self.rank, self.size = rank, size


def principal_axes(matrix: Matrix, count: Count, seed: int) -> Eigen:
    """The leading eigenvectors of Xᵀ X, through the smaller of that and X Xᵀ."""
    side = min(matrix.shape)
    # On a typical spectrum, to judge the work before the real one is known.
    typical = 1 / np.arange(1, side + 1) ** 1.2
    block = min(count(typical, typical.sum()), side)
    if iteration_pays(matrix, block, cubic_cost=30, squares_held=5):
        values, vectors, total = _iterated_axes(matrix, count, min(block, 300), seed)
    else:
        square = matrix.gram() if matrix.is_wide else matrix.scatter()
        total = float(square.trace())
        values, vectors = descending(square, matrix.noise)
        vectors = vectors[:, : count(values, total)]
    if matrix.is_wide:
        matrix.machine.memory.require(
            8 * vectors.shape[1] * matrix.shape[1], "a basis of this size"
        )
        vectors = matrix.transposed_times(vectors / np.sqrt(values[: vectors.shape[1]]))
    return Eigen(values, vectors, total)


def discriminant_axes(between: Array, within: Array, ridge: float, noise: float) -> Eigen:
    """Solves between φ = λ (within + ridge·I) φ, with φᵀ (within + ridge·I) φ = 1.

    Both matrices are overwritten. Directions in which nothing varies are left out.
    """
    import scipy.linalg

    span = None  # Without a ridge, the directions in which anything varies.
    if ridge <= noise * abs(within.trace()):  # Rounding can take a zero trace below zero.
        spread, span = descending(between + within, noise)
        if not len(spread):
            return Eigen(spread, span, 0.0)
        within, between = span.T @ within @ span, span.T @ between @ span
        rank = int((np.linalg.eigvalsh(within) > noise * spread[:1].sum()).sum())
        if rank < len(within):
            raise SingularError(rank, len(within))
    within[np.diag_indices_from(within)] += ridge
    try:
        values, vectors = scipy.linalg.eigh(between.T, within.T, overwrite_a=True, overwrite_b=True)
    except np.linalg.LinAlgError as error:  # The ridge was lost in the rounding.
        raise SingularError(len(within) - 1, len(within)) from error
    rank = int((values > noise * values[-1:].sum()).sum())
    values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
    return Eigen(values, vectors if span is None else span @ vectors, float(values.sum()))


def whitening(scatter: Array, ridge: float) -> Array:
    """The lower triangular V with V (`scatter` + ridge·I) Vᵀ = I. `scatter` is overwritten."""
    scatter[np.diag_indices_from(scatter)] += ridge + 1e-12  # Even zeros can then be whitened.
    try:
        return _inverse_cholesky(scatter)
    except np.linalg.LinAlgError as error:
        raise SingularError(int(np.linalg.matrix_rank(scatter, rtol=1e-6)), len(scatter)) from error


def _inverse_cholesky(symmetric: Array) -> Array:
    """By halves, at a third of the cost of numpy's general inverse.

    SciPy's `trtri` is as fast, but importing it would add a tenth to the time of a small fit.
    """
    half = len(symmetric) // 2
    if half < 32:
        return np.linalg.inv(np.linalg.cholesky(symmetric))
    out = np.zeros_like(symmetric)
    out[:half, :half] = top = _inverse_cholesky(symmetric[:half, :half])
    coupling = symmetric[half:, :half] @ top.T
    out[half:, half:] = bottom = _inverse_cholesky(symmetric[half:, half:] - coupling @ coupling.T)
    out[half:, :half] = -bottom @ (coupling @ top)
    return out


def descending(symmetric: Array, noise: float) -> tuple[Array, Array]:
    """The eigenvalues above `noise` times the largest, largest first, and their vectors."""
    values, vectors = np.linalg.eigh(symmetric)
    rank = int((values > max(noise * values[-1], 0)).sum())
    return values[::-1][:rank], vectors[:, ::-1][:, :rank]


def singular_axes(matrix: Array) -> tuple[Array, Array]:
    """The singular values of `matrix` (n, size), largest first, and (size, size) axes as rows."""
    try:
        _, values, axes = np.linalg.svd(matrix)
    except np.linalg.LinAlgError:  # numpy's routine is the faster, but does not always converge.
        import scipy.linalg

        _, values, axes = scipy.linalg.svd(matrix, check_finite=False, lapack_driver="gesvd")
    return values, axes


def leading_span(scatter: Array, count: int, seed: int) -> Array:
    """An orthonormal basis (size, up to `count`) that nearly spans the leading eigenvectors.

    Three steps of orthogonal iteration take a third of the time that all eigenvectors do.
    """
    basis: Array = np.random.default_rng(seed).standard_normal((len(scatter), count), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(scatter @ basis)[0]
    return basis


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
    iterated = 12 * (4 * values * block + 2 * reading)  # About a dozen steps.
    return whole > max(_ALWAYS_AFFORDABLE, iterated)


def _iterated_axes(matrix: Matrix, count: Count, block: int, seed: int) -> Eigen:
    """Grows a Krylov space until one more step adds next to nothing to the variance captured."""
    total = float(matrix.row_squares().sum())
    start = np.random.default_rng(seed).standard_normal((min(matrix.shape), block), np.float32)
    space = Krylov(matrix, start, seed + 1)
    previous: Array = np.zeros(0)
    while space.grow():
        values = np.linalg.eigvalsh(space.reduced)[::-1]
        wanted = count(values, total)
        gain = values[:wanted].sum() - previous[:wanted].sum()
        if wanted < len(previous) and gain <= _SETTLED_VARIANCE * values[:wanted].sum():
            break
        previous = values
    values, coordinates = descending(space.reduced, matrix.noise)
    wanted = count(values, total)
    return Eigen(values[:wanted], space.vectors(coordinates[:, :wanted]), total)


def solve_iteratively(
    matrix: Matrix, targets: Array, ridge: float, seed: int
) -> tuple[Array, Array]:
    """The solution S (side, k) of (A + ridge·I) S = `targets`, and targetsᵀ S. See `Krylov`."""
    space = Krylov(matrix, targets, seed)
    lengths = np.linalg.norm(targets, axis=0)
    growing, given = space.grow(), space.coordinates(targets).astype(float)
    while True:
        size = len(space.reduced)
        padded = np.pad(given, ((0, size - len(given)), (0, 0)))
        solution = np.linalg.solve(space.reduced + ridge * np.eye(size), padded)
        if not growing or (space.residuals(solution) <= _SETTLED_RESIDUAL * lengths).all():
            return space.vectors(solution), padded.T @ solution
        growing = space.grow()


class Krylov:
    """An orthonormal basis Q of `start`, A `start`, A² `start`, ..., and `reduced` = Qᵀ A Q.

    A (side, side) is the smaller of X Xᵀ and Xᵀ X, and `start` is (side, k).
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
        """Adds a block, by one product with A. False once the space holds all that A can reach."""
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
        """Subtracts, in place, the part of `vectors` in the space, and returns its coordinates."""
        overlaps = self.coordinates(vectors)
        self._add_vectors(vectors, -overlaps)
        return overlaps

    def _orthonormal(self, vectors: Array, scale: float) -> Array:
        """An orthonormal basis of `vectors`, without the directions that are only noise."""
        least = (30 * np.finfo(vectors.dtype).eps * scale) ** 2
        for again in (False, True):  # One round leaves rounding error.
            if again and self._blocks and vectors.size:
                self._remove_known(vectors)
            precise = vectors if again else vectors.astype(np.float64)
            squares, rotation = np.linalg.eigh(precise.T @ precise)
            keep = squares > (0.01 if again else max(least, 1e-13 * squares[-1]))
            vectors = vectors @ (rotation[:, keep] / np.sqrt(squares[keep])).astype(vectors.dtype)
        return vectors
