"""Linear discriminant analysis: Fisher's (`lda`), two-dimensional (`2dlda`) and direct (`dlda`).

X holds the centred training rows, S_t = Xᵀ X is their total scatter, S_b = B Bᵀ the scatter between
subjects and S_w = S_t − S_b that within them. The axes solve S_b φ = λ (S_w + αI) φ for a ridge α.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaitcli.compute.eigen import (
    Eigen,
    SingularError,
    descending,
    discriminant_axes,
    iteration_pays,
    principal_axes,
    solve_iteratively,
)
from gaitcli.compute.machine import Machine
from gaitcli.compute.matrix import Matrix, add_inner_products, multiply
from gaitcli.compute.moments import Moments, PrincipalRows, VaryingColumns
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, group_sums
from gaitcli.core.errors import GaitError
from gaitcli.core.parsers import whole
from gaitcli.methods.base import Training, parameter
from gaitcli.methods.linear import (
    AxisCount,
    Flattened,
    Projection,
    TwoDimensional,
    principal_rows,
    ridge,
    shrinkage_parameter,
)

_COORDINATES_NOISE = 1e-11  # Rounding to float32 enters the eigenvalues squared.
_SMALL_SHRINKAGE = 0.01  # Below this, float32's rounding would rival the ridge.


class LDA(Flattened):
    """The directions that best tell subjects apart. It keeps all, up to subjects − 1."""

    shrinkage: float = shrinkage_parameter(1.0)
    pca_components: int | None = parameter(
        None, "Solve in this many PCA axes instead of all.", whole()
    )

    metric = "cosine"

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """One projection, whose basis is (pixels, axes).

        Leave-one-out usually takes `_refitted`, and other fits `_fisher`. There, `_on_scatters` is
        the textbook form, and `_by_ridge_regression` gives the same axes for few templates.
        """
        if training.shortcut is not None:
            return [_refitted(self, training.shortcut, training.positions, count)]
        return [self.discriminate(training.inputs, training.subjects, count, training.machine)]

    def discriminate(
        self, rows: Rows, subjects: Array, count: AxisCount, machine: Machine
    ) -> Projection:
        """The projection for `rows`, whose `subjects` (n,) count from 0 without gaps."""
        matrix = Matrix(rows, machine, double=True if self.shrinkage < _SMALL_SHRINKAGE else None)
        if not matrix.varying:
            eigen = Eigen.empty(matrix.shape[1])
        elif self.pca_components or (matrix.is_wide and not self.shrinkage):
            eigen = _after_pca(self, matrix, subjects, count)
        else:
            eigen = _fisher(self, matrix, subjects, count)
        # Unit variance within a subject, whatever the number of templates.
        vectors = matrix.widen(eigen.vectors)
        vectors *= len(rows) ** 0.5
        return Projection.along(matrix.mean.reshape(rows.shape), eigen._replace(vectors=vectors))

    def for_refits(self, pool: Training) -> Training:
        """`pool` on its principal axes, with the sums from which `_refitted` works."""
        if self.pca_components or self.shrinkage < _SMALL_SHRINKAGE:
            return super().for_refits(pool)
        principal = principal_rows(pool, only_if_wide=False)
        if principal is None:
            return pool
        sums = group_sums(principal.coordinates.astype(float), pool.subjects)[1]
        varying = VaryingColumns(pool.inputs, pool.machine)
        shortcut = _Pool(pool.positions, pool.subjects, principal, sums, varying)
        return replace(pool, inputs=Rows.of(principal.coordinates), shortcut=shortcut)


def _fisher(lda: LDA, matrix: Matrix, subjects: Array, count: AxisCount) -> Eigen:
    """Chooses the cheapest solver. The axes lie in the PCA space, so no PCA is needed."""
    subject_count = int(subjects.max()) + 1
    # Solved whole, a wide X costs a linear system, and a tall X an eigenproblem.
    cubic_cost, copies = (3, 2) if matrix.is_wide else (35, 5)
    iterate = lda.shrinkage > 0 and iteration_pays(matrix, subject_count, cubic_cost, copies)
    if iterate or matrix.is_wide:
        return _by_ridge_regression(lda, matrix, subjects, count, iterate)
    return _on_scatters(lda, matrix, subjects, count)


def _after_pca(lda: LDA, matrix: Matrix, subjects: Array, count: AxisCount) -> Eigen:
    """Fisherfaces: by default on rows − subjects PCA axes, the most in which S_w is regular."""
    kept = lda.pca_components or max(1, len(subjects) - int(subjects.max()) - 1)
    axes = principal_axes(matrix, lambda *_: kept, lda.seed).vectors
    reduced = Matrix(Rows.of(matrix.times(axes)), matrix.machine, double=True, all_columns=True)
    eigen = _on_scatters(lda, reduced, subjects, count)
    return eigen._replace(vectors=multiply(axes, eigen.vectors.astype(axes.dtype), matrix.machine))


def _on_scatters(lda: LDA, matrix: Matrix, subjects: Array, count: AxisCount) -> Eigen:
    """Forms S_b and S_w, which are (columns, columns), and solves the eigenproblem."""
    matrix.machine.memory.require(40 * matrix.shape[1] ** 2, "lda without shrinkage")
    within = matrix.scatter()
    between = np.zeros_like(within)
    add_inner_products(between, _between_factor(matrix, subjects).T, matrix.machine)
    alpha = _ridge(lda, matrix, between.trace(), within.trace())
    within -= between
    eigenvalues, vectors, _ = discriminant_axes(between, within, alpha, matrix.noise)
    eigenvalues = eigenvalues[: subjects.max()]
    total = float(eigenvalues.sum())
    return Eigen(eigenvalues, vectors[:, : min(count(eigenvalues, total), len(eigenvalues))], total)


def _by_ridge_regression(
    lda: LDA, matrix: Matrix, subjects: Array, count: AxisCount, iterate: bool
) -> Eigen:
    """The axes span (S_t + αI)⁻¹ B, which is a ridge regression.

    For a wide X, with more columns than rows, it is solved with X Xᵀ instead. That works because
    B = Xᵀ E, where each column of E marks one subject's rows and has length 1.
    """
    counts = np.bincount(subjects)
    matrix.machine.memory.require(
        16 * len(counts) * (min(matrix.shape) + len(counts)) + 4 * len(counts) * matrix.shape[1],
        f"lda on {len(counts):,} subjects",
        "`pca_components`",
    )
    if matrix.is_wide:
        targets = (subjects[:, None] == np.arange(len(counts))) / np.sqrt(counts)
    if iterate:
        factor = _between_factor(matrix, subjects)
        between_trace = float(np.vecdot(factor, factor).sum(dtype=float))
        alpha = _ridge(lda, matrix, between_trace, matrix.row_squares().sum())
        targets = targets if matrix.is_wide else factor.T
        del factor
        solution, fit = solve_iteratively(matrix, targets, alpha, lda.seed)
    else:
        gram = matrix.gram()
        alpha = _ridge(lda, matrix, float((targets * (gram @ targets)).sum()), gram.trace())
        gram[np.diag_indices_from(gram)] += alpha
        try:
            solution = np.linalg.solve(gram, targets)
        except np.linalg.LinAlgError as error:  # The ridge was lost in the rounding.
            raise SingularError(int(np.linalg.matrix_rank(gram)), len(gram)) from error
        fit = targets.T @ solution

    # This is Bᵀ (S_t + αI)⁻¹ B. For a wide X, it equals I − α Eᵀ (X Xᵀ + αI)⁻¹ E, since EᵀE = I.
    explained = np.eye(len(fit)) - alpha * fit if matrix.is_wide else fit
    eigen = _axes_from(solution, explained, count, matrix.noise)
    if matrix.is_wide:
        return eigen._replace(vectors=matrix.transposed_times(eigen.vectors))
    return eigen


def _axes_from(solution: Array, explained: Array, count: AxisCount, noise: float) -> Eigen:
    """The axes, from the regression's `solution` (size, subjects) and Bᵀ (S_t + αI)⁻¹ B."""
    shares, rotation = descending(explained, 1e-9)  # Each is λ / (1 + λ).
    rank = min(int((shares > 100 * noise * shares[:1].sum()).sum()), len(explained) - 1)
    shares = shares[:rank].clip(max=1 - 1e-12)
    eigenvalues = shares / (1 - shares)
    kept = min(count(eigenvalues, eigenvalues.sum()), rank)
    vectors = solution @ (rotation[:, :kept] / np.sqrt(shares * (1 - shares))[:kept])
    return Eigen(eigenvalues, vectors, float(eigenvalues.sum()))


def _between_factor(matrix: Matrix, subjects: Array) -> Array:
    """Bᵀ (subjects, columns): each subject's centred mean, times the root of its row count."""
    means = matrix.group_means(subjects)
    means *= np.sqrt(np.bincount(subjects))[:, None]
    return means


def _ridge(lda: LDA, matrix: Matrix, between_trace: float, total_trace: float) -> float:
    pca_axes = min(matrix.shape[0] - 1, matrix.varying)
    return ridge(lda.shrinkage, pca_axes, total_trace - between_trace, total_trace)


class _Pool(NamedTuple):
    """The n rows from which leave-one-out draws its training sets."""

    positions: Array  # (n,)
    subjects: Array  # (n,)
    principal: PrincipalRows
    subject_sums: Array  # (subjects, axes)
    varying: VaryingColumns


def _refitted(lda: LDA, pool: _Pool, positions: Array, count: AxisCount) -> Projection:
    """The projection for the pool's rows at `positions`, which are nearly all of them."""
    stays = np.isin(pool.positions, positions)
    held_out = np.flatnonzero(~stays)
    rest, varying = pool.principal.without(held_out), pool.varying.without(held_out)
    if not varying:
        return Projection.along(rest.mean, Eigen.empty(len(rest.mean)))

    sums = pool.subject_sums.copy()
    np.subtract.at(sums, pool.subjects[held_out], pool.principal.coordinates[held_out])
    present, counts = np.unique(pool.subjects[stays], return_counts=True)
    factor = (sums[present] / counts[:, None] - rest.mean) * np.sqrt(counts)[:, None]

    pca_axes = min(len(positions) - 1, varying)
    alpha = ridge(lda.shrinkage, pca_axes, rest.trace - (factor**2).sum(), rest.trace)
    solution = rest.solve(factor.T, alpha)
    eigen = _axes_from(solution, factor @ solution, count, _COORDINATES_NOISE)
    vectors = eigen.vectors * len(positions) ** 0.5
    return Projection.along(rest.mean, eigen._replace(vectors=vectors))


class TwoDLDA(TwoDimensional):
    """The discriminant axes of the templates' columns of pixels. It keeps 20 by default."""

    shrinkage: float = shrinkage_parameter(1e-4)

    default_axes = 20
    metric = "cosine"

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """A basis W (height, axes), for features Wᵀ I."""
        moments = self.moments(training)
        eigen = discriminate(moments, self.shrinkage, count)
        return [Projection.along(moments.mean, eigen, "left")]


def discriminate(moments: Moments, shrinkage: float, count: AxisCount) -> Eigen:
    """The leading solutions of S_b φ = λ S_w φ, as vectors (height, axes)."""
    between, within = moments.between_scatter(), moments.within_scatter()
    alpha = ridge(shrinkage, len(within), within.trace(), within.trace() + between.trace())
    values, vectors, total = discriminant_axes(between, within, alpha, moments.noise)
    # Unit variance within a subject, whatever the number of templates.
    return Eigen(values, vectors[:, : count(values, total)] * moments.count**0.5, total)


class DirectLDA(Flattened):
    """LDA that never inverts the within-subject scatter. Its smallest eigenvalues are its best."""

    shrinkage: float = shrinkage_parameter(0.0)
    whiten: bool = parameter(True, "Leave the axes unscaled.")
    between_axes: int | None = parameter(
        None, "Keep this many axes of the between-subject scatter instead of all.", whole()
    )

    metric = "cosine"

    def solve(self, training: Training, count: AxisCount) -> list[Projection]:
        """A basis Z R (pixels, axes): Z whitens S_b, and R then diagonalises S_w."""
        subjects, machine = training.subjects, training.machine
        counts = np.bincount(subjects)
        machine.memory.require(20 * len(counts) * training.inputs.width, f"dlda on {training}")
        matrix = Matrix(training.inputs, machine)
        means = matrix.group_means(subjects)

        # Z: the principal axes of the subjects' means, scaled so that ZᵀS_bZ = I.
        spread = Matrix(Rows.of(means), machine, machine.memory.features, all_columns=True)
        wanted = self.between_axes or len(counts)
        squares, axes, _ = principal_axes(spread, lambda *_: wanted, self.seed)
        if self.between_axes and axes.shape[1] < wanted:
            raise GaitError(f"`between_axes={wanted}` is more than the rank, {axes.shape[1]}")
        axes = (axes * np.sqrt(len(counts) / squares[: axes.shape[1]])).astype(matrix.dtype)

        # R: the axes of ZᵀS_wZ, least scatter first. Every subject weighs the same.
        within = np.zeros((axes.shape[1],) * 2)
        centres = multiply(means, axes, machine)
        weights = 1 / np.sqrt(len(counts) * counts)
        for span, panel in matrix.panels():
            deviations = multiply(panel, axes, machine) - centres[subjects[span]]
            add_inner_products(within, (deviations * weights[subjects[span], None]).T, machine)
        values, rotation = np.linalg.eigh(within)
        values = np.where(values > 1e-10 * max(1, values[-1:].sum()), values, 0)
        values += ridge(self.shrinkage, max(1, len(values)), values.sum())
        if self.whiten:
            # An axis with no scatter at all is scaled like the best axis that has some.
            rotation /= np.sqrt(values.clip(min(values[values > 0], default=1)))
        kept = rotation[:, : count(values, values.sum())].astype(matrix.dtype)
        eigen = Eigen(values, matrix.widen(multiply(axes, kept, machine)), float(values.sum()))
        return [Projection.along(matrix.mean.reshape(training.inputs.shape), eigen)]
