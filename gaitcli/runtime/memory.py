"""How a job's memory is shared out. No other module sets a share of it.

A job holds its inputs and its features throughout. Beside them it either solves for a model or
matches against a gallery, so those two shares are never taken at once. What does not fit in its
share is read again, block by block, whenever it is needed.
"""

from dataclasses import dataclass
from typing import ClassVar

from gaitcli.core.errors import GaitError

_INTERPRETER_BYTES = 100 << 20
_LARGEST_BLOCK_BYTES = 32 << 20


@dataclass(frozen=True)
class Memory:
    """The budget of a job, and each share of it, in bytes."""

    total: int = 1 << 30
    # Records of this size fit in what is allowed for Python, however low the budget.
    small: ClassVar[int] = 16 << 20

    @property
    def room(self) -> int:
        """What is left beside Python and its libraries."""
        return max(self.total - _INTERPRETER_BYTES, self.total // 4)

    @property
    def inputs(self) -> float:
        """For rows that several fits read, or for the models that several blocks pass through."""
        return 0.25 * self.room

    @property
    def features(self) -> float:
        """For the features of a fold, or of the folds that run side by side."""
        return 0.2 * self.room

    @property
    def solver(self) -> float:
        """For the matrices of a fit."""
        return 0.5 * self.room

    @property
    def gallery(self) -> float:
        """For the enrolled features, in the form that a metric works on."""
        return 0.5 * self.room

    @property
    def block(self) -> int:
        """The size of a block of rows."""
        return min(self.room // 24, _LARGEST_BLOCK_BYTES)

    def blocks_at_once(self, copies: int) -> int:
        """How many blocks may be under way, if the work on each takes `copies` times its size."""
        return self.room // (copies * self.block)

    def require(self, size_bytes: float, what: str, instead: str = "") -> None:
        """Refuses work that cannot be cut into blocks, and says how much memory it needs."""
        if size_bytes > self.room:
            needed = -(-int(size_bytes + _INTERPRETER_BYTES) // (1 << 20))
            raise GaitError(f"{what} needs `memory='{needed}M'`{instead and ', or '}{instead}")
