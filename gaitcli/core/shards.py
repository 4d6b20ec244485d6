"""Shards: parts of a data set that are built separately, and the check that none is missing."""

import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np
import xxhash

from gaitcli.core.arrays import Array


class Shard(NamedTuple):
    """Part `number` of `shares` parts of a source, counting from 1."""

    number: int
    shares: int
    paths_hash: str  # Of the paths of all the source's sequences.
    location_hash: str  # Of where the source lay, and of what was selected from it.

    def has_same_source(self, other: "Shard") -> bool:
        """Whether `other` belongs to the same split of the same source.

        One equal hash is enough. The paths agree when each machine has a copy of the source, and
        the location agrees when the source grew between two runs.
        """
        if self.shares != other.shares:
            return False
        return self.paths_hash == other.paths_hash or self.location_hash == other.location_hash


def hashed(lines: list[str]) -> str:
    """A short hash of some texts."""
    return xxhash.xxh3_64_hexdigest(ascii(lines).encode())


def in_shard(paths: Array, number: int, shares: int) -> Array:
    """A mask (sequences,) of the `paths` in shard `number`.

    The path alone decides, so that a growing data set moves no sequence to another shard.
    """
    return np.array([zlib.crc32(path.encode()) % shares == number - 1 for path in paths], bool)


def missing(shards: tuple[Shard, ...]) -> tuple[list[int], Shard] | None:
    """The shard numbers that a source lacks, and a shard of that source. None if none is lost."""
    one_of_each_source = {shard._replace(number=0): shard for shard in shards}.values()
    for shard in one_of_each_source:
        counts = Counter(other.number for other in shards if shard.has_same_source(other))
        # Two sources may have the same paths, so each number must come as often as the others.
        most = max(counts.values())
        if lacking := [number for number in range(1, shard.shares + 1) if counts[number] < most]:
            return lacking, shard
    return None
