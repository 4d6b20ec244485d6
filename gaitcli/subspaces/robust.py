"""The robust method: in each strip, discount what varies within a subject or under damage.

Training sets rarely hold bags, coats or a second surface, so their effect is simulated and added
to the within-subject scatter. A strip's features have unit length, so that one spoiled strip
cannot outweigh the others.
"""

import heapq
from functools import partial

import cv2
import numpy as np
import xxhash

from gaitcli.arrays import Array, flat, group_sums, slices, unit_rows
from gaitcli.linalg.eigen import Eigen, SingularError, whitening
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.subspaces.base import Method, Part, Refit, Request, Training
from gaitcli.templates import damage, descriptor

# Each kind of damage weighs as much as so many rows: (for each template, for each subject).
DAMAGE = {
    damage.bag: (0.1, 0),
    damage.coat: (0.1, 0),
    damage.lost_feet: (0, 1),
    damage.tight_outline: (0, 1),
    damage.hole: (0, 1),
}
COPIES = 128  # Of each kind, whatever the size of the training set.
GAIN = 1.6  # On the axes along which the training subjects differ...
MOST_GAINING = 100  # ...up to this many.

Changes = dict[int, Array]  # By a copy's key: what each kind of damage did to the descriptor.


class Robust(Method):
    def inputs(self, unfiltered: Rows, stored: Rows, gabor: bool) -> Rows:
        return unfiltered.then(descriptor.describe, descriptor.SHAPE)

    def fit(self, training: Training, request: Request, machine: Machine) -> list[Part]:
        return _fit(training, request, machine, {})

    def refitter(self, pool: Training, request: Request, machine: Machine) -> tuple[Rows, Refit]:
        known: Changes = {}
        _changes(pool, request.settings.seed, machine, known)
        return pool.inputs, lambda kept, on: _fit(pool.take(kept), request, on, dict(known))

    def feature_shape(self, parts: list[Part], input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (sum(part.axes for part in parts),)

    def project(self, parts: list[Part], block: Array) -> Array:
        return np.hstack([unit_rows(part.project(block[:, i])) for i, part in enumerate(parts)])

    def axis_pictures(self, parts: list[Part], count: int) -> tuple[list[Array], str]:
        rows, columns = descriptor.GRID
        pictures = []
        for axis in range(min(count, *(part.axes for part in parts))):
            weights = unit_rows(np.array([part.basis[:, axis] for part in parts]))
            cells = np.linalg.norm(weights.reshape(rows, -1, columns), axis=1)
            size = descriptor.WIDTH, descriptor.HEIGHT
            pictures.append(cv2.resize(cells, size, interpolation=cv2.INTER_NEAREST))
        return pictures, "where on the body each strip's first axes have their weight"


def _fit(training: Training, request: Request, machine: Machine, known: Changes) -> list[Part]:
    mean, subject_means, within = _moments(training, machine)
    weights = np.array(list(DAMAGE.values())).reshape(-1, 2) @ [
        len(training.subjects),
        len(subject_means),
    ]
    changes = _changes(training, request.settings.seed, machine, known)
    changes *= np.sqrt(weights / COPIES).astype(np.float32)[:, None, None]

    def strip(number: int) -> Part:
        simulated = np.ascontiguousarray(changes[:, :, number]).reshape(-1, mean.shape[1])
        scatter = within[number] + simulated.T @ simulated
        return _solve(mean[number], subject_means[:, number], scatter, request)

    try:
        return list(machine.threads(strip, range(len(mean))))
    except SingularError as error:
        raise request.singular(error, training) from error


def _moments(training: Training, machine: Machine) -> tuple[Array, Array, Array]:
    """In one pass: the mean, the subjects' means less that, and each strip's S_w."""
    rows, counts = training.inputs, np.bincount(training.subjects)
    origin = rows.rough_mean(machine)
    sums = np.zeros((len(counts), *rows.shape), np.float32)
    within = np.zeros((*rows.shape, rows.shape[1]))
    pieces = ((s, training.subjects[s]) for s in slices(len(rows), rows.rows_per_block(machine)))
    for present, own, squares in rows.map(partial(_block_moments, origin), machine, pieces):
        sums[present] += own
        within += squares
    offset = sums.sum(0) / len(rows)
    sums /= np.sqrt(counts)[:, None, None]
    within -= _strip_squares(sums)
    sums /= np.sqrt(counts)[:, None, None]
    sums -= offset
    return origin + offset, sums, within


def _block_moments(origin: Array, block: Array, subjects: Array) -> tuple[Array, Array, Array]:
    block = block - origin
    return *group_sums(block, subjects), _strip_squares(block)


def _strip_squares(block: Array) -> Array:
    return np.array([strip.T @ strip for strip in block.swapaxes(0, 1)])


def _changes(training: Training, seed: int, machine: Machine, known: Changes) -> Array:
    """(copies, kinds, strips, values), for a seeded sample of the training rows.

    A row's labels decide whether it is drawn and how it is damaged, so the sample depends
    neither on the order of the rows nor, beyond its own copies, on a row that is held out.
    """
    rounds = -(-COPIES // len(training.names))
    keys = (
        (turn, xxhash.xxh3_64_intdigest(f"{seed} {turn} {name}".encode()), row)
        for turn in range(rounds)
        for row, name in enumerate(training.names)
    )
    drawn = [(key, row) for _, key, row in heapq.nsmallest(COPIES, keys)]
    missing = [(key, row) for key, row in drawn if key not in known]
    batches = [missing[span] for span in slices(len(missing), 16)]
    pieces = ((np.array([row for _, row in b]), [key for key, _ in b]) for b in batches)
    for found in training.unfiltered.map(_damaged, machine, pieces):
        known |= found
    return np.array([known[key] for key, _ in drawn])


def _damaged(templates: Array, keys: list[int]) -> Changes:
    copies = [
        [template, *(kind(template, draw) for kind in DAMAGE)]
        for template, key in zip(descriptor.standardised(templates), keys)
        for draw in [np.random.default_rng(key).uniform]
    ]
    described = descriptor.describe(np.concatenate(copies)).reshape(
        len(keys), -1, *descriptor.SHAPE
    )
    return dict(zip(keys, described[:, 1:] - described[:, :1]))


def _solve(mean: Array, subject_means: Array, scatter: Array, request: Request) -> Part:
    """Whitens `scatter`, then turns the axes so that the subjects' differences come first."""
    size = len(scatter)
    scatter[np.diag_indices(size)] += request.shrinkage * scatter.trace() / size + 1e-12
    try:
        white = whitening(scatter).T
    except np.linalg.LinAlgError as error:
        raise SingularError(int(np.linalg.matrix_rank(scatter, rtol=1e-6)), size) from error
    spread = flat(subject_means) @ white
    _, roots, turns = np.linalg.svd(np.linalg.qr(spread, "r") if len(spread) > size else spread)
    # Roots are in deviations within a subject, so that real differences are far above this.
    rank = min(int((roots > 1e-4 * max(roots[0], 10)).sum()), len(spread) - 1)
    turns[: min(rank, MOST_GAINING)] *= GAIN
    values = np.pad(roots[:rank] ** 2, (0, size - rank if rank and None in request.choices else 0))
    kept = turns[: min(request.count(values, values.sum()), len(values))]
    basis = white.astype(np.float32) @ kept.T.astype(np.float32)
    return Part.of(mean, Eigen(values, basis, float(values.sum())))


METHOD = Robust()
