"""Finding the sequences that are one recording, and those that are one walk.

Copies of a recording are found by content. A sequence's signature is a set of 32-bit hashes, one
for each frame. They are taken from the decoded frame, so the file format plays no part, and nor
does mirroring or padding. Sequences whose signatures overlap are one recording.

Walks are found by labels and paths. Several cameras may film a walk, and a folder may hold several
ready-made GEIs of it. Where the labels leave it open, sequences count as one walk, because that
cannot inflate a recognition rate.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xxhash

from gaitcli.core.arrays import Array
from gaitcli.core.labels import canonical

# The names of labels that tell apart the cameras of one walk, repeated walks, and occasions.
CAMERA_LABELS = ("view", "camera", "cam", "angle")
_TAKE_LABELS = ("take", "walk", "trial", "run", "seq", "recording")
_OCCASION_LABELS = ("condition", "session", "day", "date", "scene", "speed")
_WORDS_AND_NUMBERS = re.compile(r"[0-9]+|[^\W0-9_]+")

# Among millions of 32-bit hashes, one or two are shared by chance.
_LEAST_SHARED = 3
# A hash in more sequences than this pairs each of them with only so many of the others.
_MOST_PARTNERS = 16
_HASHES_PER_BATCH = 2_000_000  # Bounds the memory of sorting them.


def signature(shapes: Sequence[int], exact: Sequence[int], inherited: bytes = b"") -> bytes:
    """A sequence's signature, as the bytes of distinct little-endian 32-bit numbers.

    `shapes` and `exact` hold a hash for each frame: of the silhouette's shape, and of its pixels.
    `inherited` is the signature of the sequence that this one was exported from.
    """
    shape_set, exact_set = (_distinct(np.array(hashes, "<u8")) for hashes in (shapes, exact))
    # Four numbers stand for each set as a whole, so that copies of a single picture share enough.
    # Those of the exact hashes are the ones that files of format 2 hold too.
    wholes = b"".join(xxhash.xxh3_128_digest(hashes.tobytes()) for hashes in (shape_set, exact_set))
    others = np.frombuffer(wholes + inherited, "<u4")
    return _distinct(np.concatenate([shape_set.astype("<u4"), others])).tobytes()


def _distinct(values: Array) -> Array:
    """As `np.unique`, whose checks take longer than sorting so few `values`."""
    values.sort()
    repeats = values[1:] == values[:-1]
    return np.delete(values, np.flatnonzero(repeats)) if repeats.any() else values


def overlapping(signatures: Array) -> Array:
    """The pairs (pairs, 2) of indices in `signatures` (sequences,) that share frames."""
    sizes = np.fromiter(map(len, signatures), np.int64, len(signatures)) // 4
    hashes, ends = np.frombuffer(b"".join(signatures), "<u4"), np.cumsum(sizes)
    batches = len(hashes) // _HASHES_PER_BATCH + 1
    codes = []
    for batch in range(batches):
        indices = np.flatnonzero(hashes % batches == batch)  # Equal hashes fall into one batch.
        codes += _pair_codes(hashes[indices], np.searchsorted(ends, indices, "right"))
    distinct, shared = np.unique(np.concatenate(codes), return_counts=True)
    return np.column_stack(np.divmod(distinct[shared >= _LEAST_SHARED], 1 << 32))


def _pair_codes(hashes: Array, owners: Array) -> list[Array]:
    """For each hash that two sequences share, their two indices packed into one 64-bit number.

    `owners` gives the sequence of each hash. After sorting, equal hashes are neighbours.
    """
    entries = np.sort((hashes.astype(np.int64) << 32) + owners)
    hashes, owners = entries >> 32, entries & 0xFFFFFFFF
    codes = []
    sharing = np.flatnonzero(hashes[1:] == hashes[:-1])
    for gap in range(1, _MOST_PARTNERS + 1):
        sharing = sharing[sharing + gap < len(hashes)]
        sharing = sharing[hashes[sharing] == hashes[sharing + gap]]
        codes.append((owners[sharing] << 32) + owners[sharing + gap])
    return codes


def equal_pairs(keys: list[object]) -> Array:
    """Index pairs (pairs, 2) that tie each key to the first equal key. None equals nothing."""
    first: dict[object, int] = {}
    pairs = []
    for index, key in enumerate(keys):
        if key is not None and first.setdefault(key, index) != index:
            pairs.append((first[key], index))
    return np.array(pairs, np.int64).reshape(-1, 2)


def linked(count: int, *pairs: Array) -> Array:
    """(count,): for each item, the lowest index that a chain of `pairs` (n, 2) ties it to.

    These are a graph's connected components. SciPy finds them too, but importing it would slow
    the start of every command that reads a catalog.
    """
    left, right = np.concatenate(pairs).T
    groups = np.arange(count)
    while (apart := groups[left] != groups[right]).any():
        ends = np.sort([groups[left[apart]], groups[right[apart]]], axis=0)
        np.minimum.at(groups, ends[1], ends[0])
        while (groups[groups] != groups).any():  # Point each item straight at its chain's end.
            groups = groups[groups]
    return groups


def walk_keys(labels: dict[str, Array], paths: Array, is_picture: Array) -> list[object]:
    """For each sequence, a key that it shares with the rest of its walk, or None.

    Every argument has one entry a sequence. `is_picture` marks ready-made templates.
    """

    def joined(names: tuple[str, ...]) -> list[str]:
        columns = [labels[name].tolist() for name in names if name in labels]
        return ["/".join(filter(None, values)) for values in zip(*columns)] or [""] * len(paths)

    subjects = labels["subject"].tolist()
    folders_of = defaultdict(set)
    for subject, path in zip(subjects, paths):
        folders_of[subject].add(_folder(path))

    keys: list[object] = []
    columns = map(joined, (_OCCASION_LABELS, _TAKE_LABELS, CAMERA_LABELS))
    for subject, path, picture, occasion, take, camera in zip(
        subjects, paths, is_picture.tolist(), *columns
    ):
        if take:
            keys.append((subject, occasion, take))
        elif camera:
            walk_path = _folder(path) if picture else path
            keys.append((subject, occasion, _words_without_camera(walk_path, camera)))
        elif picture and (occasion or len(folders_of[subject]) > 1):
            keys.append((subject, occasion, _folder(path)))
        else:
            keys.append(None)
    return keys


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _words_without_camera(path: str, camera: str) -> tuple[str, ...]:
    """The words and numbers of `path` that all cameras share. Empty if `camera` is not in it."""
    words = [canonical(word) for word in _WORDS_AND_NUMBERS.findall(path)]
    for word in map(canonical, _WORDS_AND_NUMBERS.findall(camera)):
        if word not in words:
            return ()
        words.remove(word)
    return tuple(sorted(words))
