"""Large products, cut into tiles by their shape alone and run on threads."""

import numpy as np

from gaitcli.core.arrays import Array, slices
from gaitcli.runtime.machine import Machine

_WORTH_SPLITTING = 2e8  # Multiplications.
_TILE = 768


def _even_slices(length: int, longest: int, multiple: int = 1) -> list[slice]:
    count = -(-length // (longest * multiple)) * multiple
    return list(slices(length, -(-length // count)))


def multiply(left: Array, right: Array, machine: Machine) -> Array:
    """`left` (m, k) times `right` (k, n), on all cores."""
    out = np.zeros((len(left), right.shape[1]), np.result_type(left, right))
    add_product(out, left, right, machine)
    return out


def add_product(out: Array, left: Array, right: Array, machine: Machine) -> None:
    """out += left @ right, without a second array of that size."""
    rows, columns = out.shape
    if out.size * len(right) < _WORTH_SPLITTING:
        out += left @ right
    elif max(rows, columns) <= _TILE < len(right):
        pieces = _even_slices(len(right), 16 * _TILE, 4)
        for product in machine.threads(lambda s: left[:, s] @ right[s], pieces):
            out += product
    else:
        longest = max(_TILE, _TILE**2 // min(rows, columns))
        tall = rows >= columns
        down = _even_slices(rows, longest if tall else 4 * _TILE, 4 if tall else 1)
        across = _even_slices(columns, 4 * _TILE if tall else longest, 1 if tall else 4)
        _add_tiles(out, left, right, [(d, a) for d in down for a in across], machine)


def add_inner_products(out: Array, rows: Array, machine: Machine) -> None:
    """out += rows @ rows.T, at half the cost of a general product."""
    if len(rows) <= _TILE or out.size * rows.shape[1] < _WORTH_SPLITTING:
        add_product(out, rows, rows.T, machine)  # numpy sees the symmetry by itself.
        return
    bands = _even_slices(len(rows), _TILE)
    upper = [(down, across) for i, down in enumerate(bands) for across in bands[i:]]
    _add_tiles(out, rows, rows.T, upper, machine)
    for down, across in upper:
        if down != across:
            out[across, down] = out[down, across].T


def _add_tiles(
    out: Array, left: Array, right: Array, tiles: list[tuple[slice, slice]], machine: Machine
) -> None:
    def add(tile: tuple[slice, slice]) -> None:
        out[tile] += left[tile[0]] @ right[:, tile[1]]

    machine.each(add, tiles)
