"""Shares of a source that are built apart, and the check that none of them is forgotten."""

import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np
import xxhash

from gaitcli.core.arrays import Array


class Shard(NamedTuple):
    """Share `number` of `shares`, counting from 1.

    Two shards are of one source if they agree in either hash. The names hold when each machine has
    its own copy of the source, and the place holds when the source grows between two runs.
    """

    number: int
    shares: int
    names: str  # A hash of the paths of all the source's sequences.
    place: str  # A hash of where the source lay, and of what was selected from it.

    def is_beside(self, other: "Shard") -> bool:
        """Whether `other` is a share of the same source."""
        return self.shares == other.shares and (
            self.names == other.names or self.place == other.place
        )


def hashed(lines: list[str]) -> str:
    """A short hash of some texts."""
    return xxhash.xxh3_64_hexdigest(ascii(lines).encode())


def in_shard(paths: Array, number: int, shares: int) -> Array:
    """A mask. It goes by name, so that a growing data set moves no sequence to another shard."""
    return np.array([zlib.crc32(path.encode()) % shares == number - 1 for path in paths], bool)


def missing(shards: tuple[Shard, ...]) -> tuple[list[int], Shard] | None:
    """The numbers that one source lacks, and a shard of that source; None if all are whole."""
    for shard in {shard._replace(number=0): shard for shard in shards}.values():
        held = Counter(other.number for other in shards if shard.is_beside(other))
        # Two sources may have the same names, so each number must come as often as the others.
        most = max(held.values())
        if lacking := [number for number in range(1, shard.shares + 1) if held[number] < most]:
            return lacking, shard
    return None
