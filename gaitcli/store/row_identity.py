"""The fingerprints of imported rows, by which copies are known.

A row is known by its values. Two people may share a code by chance, and must then meet as rivals,
so a code is known by its values together with its subject.
"""

import numpy as np
import xxhash

from gaitcli.core.arrays import Array, flat
from gaitcli.core.catalog import Catalog
from gaitcli.core.labels import canonical
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows

# A code has fewer different values than this, and these have fewer digits than this together.
_CODE_VALUES, _CODE_DIGITS = 8, 16
_SAMPLED_VALUES = 255


def fingerprints_of(catalog: Catalog, rows: Rows) -> list[str]:
    """A hash for each sequence of the catalog, whose rows (n, ...) are `rows`."""
    subjects = catalog.labels["subject"][catalog.row_owners]
    hashes = []
    for span, block in rows.blocks(Machine(quiet=True)):
        for row, is_code, subject in zip(flat(block), _are_codes(flat(block)), subjects[span]):
            suffix = f" {canonical(subject)}" if is_code else ""
            hashes.append(xxhash.xxh3_128_hexdigest(row) + suffix)
    spans = zip(catalog.first_rows.tolist(), catalog.row_counts.tolist())
    return [_hashed("".join(hashes[first : first + count])) for first, count in spans]


def escapes_guard(catalog: Catalog, trained: Catalog) -> bool:
    """Whether `catalog` may hold rows that a model of format 2 would not know as its `trained`.

    That format made the fingerprint of a row with few values from its path.
    """
    fingerprints = dict(zip(catalog.paths.tolist(), catalog.fingerprints.tolist()))
    return any(
        fingerprints.get(path, stored) != stored and stored == _hashed(path * count)
        for path, stored, count in zip(trained.paths, trained.fingerprints, trained.row_counts)
    )


def _hashed(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode())


def _are_codes(rows: Array) -> Array:
    """(n,) for `rows` (n, values). A sample of each row's values clears most of them at once."""
    sample = np.sort(rows[:, :: max(1, rows.shape[1] // _SAMPLED_VALUES) | 1])
    are_codes: Array = np.count_nonzero(np.diff(sample), axis=1) + 1 < _CODE_VALUES
    for place in np.flatnonzero(are_codes):
        values = np.unique(rows[place])
        are_codes[place] = len(values) < _CODE_VALUES and sum(map(_digits, values)) < _CODE_DIGITS
    return are_codes


def _digits(value: np.float32) -> int:
    """The number of significant digits in the shortest way to write it."""
    return len(np.format_float_positional(abs(value)).replace(".", "").strip("0"))
