"""The cores and the memory that a job may use, and the ways to spread work over them."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

from gaitcli.compute.console import Console
from gaitcli.compute.workers import Cluster, ProcessPool
from gaitcli.core.errors import GaitError
from gaitcli.core.usercode import ProcessSetting

Item = TypeVar("Item")
Result = TypeVar("Result")

_INTERPRETER_BYTES = 100 << 20  # What Python and the libraries take before any data is read.
_LARGEST_BLOCK_BYTES = 32 << 20  # However large the budget, so that all cores get blocks.
_FEW_JOBS = 4  # So many workers start before the amount of work is known, and serve small work.


@dataclass(frozen=True)
class Memory:
    """A job's memory budget, and each share of it, in bytes. No other class sets a share.

    A job holds its inputs and its features throughout. Beside them it either solves for a model or
    matches against a gallery, so those two shares are never taken at once. What does not fit in
    its share is read again, block by block, whenever it is needed.
    """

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
            alternative = f", or {instead}" if instead else ""
            raise GaitError(f"{what} needs `memory='{needed}M'`{alternative}")


def allowed_cores() -> int:
    """The cores that this process may use, within a container's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as container_limit:
        quota, period = map(int, container_limit.read().split())
        return min(cores or 1, -(-quota // period))
    return cores or 1


class Machine:
    """The cores, memory and console of one job.

    `threads`, `blocks` and `map_in_workers` give their results in order, as `map` does.
    Work is cut up by the memory alone, so the number of jobs never changes a result.

    Use a machine of several jobs in a `with` block. Inside it BLAS runs on one thread, and a
    failure of LAPACK becomes a `GaitError`. After it the workers are gone and BLAS is as it was.
    """

    def __init__(
        self,
        jobs: int = 1,
        memory: int = Memory.total,
        scheduler: str | None = None,
        quiet: bool = False,
        preload: str = __name__,
    ) -> None:
        """`memory` is in bytes. Worker processes import the module `preload` as they start."""
        self.jobs, self.memory, self.console = jobs, Memory(memory), Console(quiet)
        self._threads = ThreadPoolExecutor(jobs) if jobs > 1 else None
        self._preload, self._on_exit = preload, ExitStack()
        self._pool: ProcessPool | None = None
        self._cluster = Cluster(scheduler) if scheduler else None
        if self._cluster:
            self._on_exit.callback(self._cluster.close)

    def __enter__(self) -> Self:
        if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # The commands start that way.
            self._on_exit.enter_context(_one_blas_thread)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._on_exit:
            self.release_workers()
            if self._threads:
                self._threads.shutdown(wait=False, cancel_futures=True)
        linalg = sys.modules.get("numpy.linalg")  # Not imported here, so that commands start fast.
        if linalg and isinstance(error, linalg.LinAlgError):
            raise GaitError(
                f"a matrix computation failed ({error}); look for extreme values in the data, or "
                "try another `method` or `shrinkage`"
            ) from error

    def __reduce__(self) -> tuple[type["Machine"], tuple[int, int]]:
        return Machine, (1, self.memory.total)  # A worker gets one core and the same budget.

    def alone(self, console: Console | None = None) -> "Machine":
        """A machine of one core, for a task that runs beside others. Quiet without a `console`."""
        return Machine(1, self.memory.total, quiet=console is None or console.quiet)

    def threads(
        self, function: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None
    ) -> Iterator[Result]:
        """Maps on threads, which suits numpy work. Up to `at_once` items are under way."""
        pool = self._threads
        if pool is None or at_once == 1:
            return map(function, items)
        ahead = at_once or 2 * self.jobs
        return _ordered(lambda item: pool.submit(function, item).result, items, ahead)

    def each(self, action: Callable[[Item], None], items: Iterable[Item]) -> None:
        """Runs `action` on every item, on threads."""
        deque(self.threads(action, items), maxlen=0)

    def blocks(
        self, function: Callable[[Item], Result], items: Iterable[Item], local: bool = False
    ) -> Iterator[Result]:
        """Maps over blocks of about `memory.block` bytes, as many at once as the memory allows.

        The work goes to the cluster if there is one, so it must be picklable unless `local`.
        """
        if self._cluster and not local:
            ahead = min(2 * self._cluster.slots, self.memory.blocks_at_once(copies=2))
            return _ordered(self._cluster.starter(function), items, ahead)
        at_once = min(self.jobs, self.memory.blocks_at_once(copies=6))
        return self.threads(function, items, at_once + 1)

    def map_in_workers(
        self, function: Callable[[Item], Result], items: Iterable[Item], small: bool = False
    ) -> Iterator[Result]:
        """Maps in worker processes or on the cluster, which suits work in Python code.

        The work must be picklable. `small` work gets only a few workers.
        """
        if self._cluster:
            return _ordered(self._cluster.starter(function), items, 4 * self._cluster.slots)
        pool = self.start_workers(_FEW_JOBS if small else self.jobs)
        if pool is None:
            return map(function, items)
        return self.threads(partial(pool.call, function), items, 4 * self.jobs)

    def start_workers(self, count: int = _FEW_JOBS) -> ProcessPool | None:
        """Starts up to `count` workers. If called early, they import while the source is listed."""
        if self.jobs > 1 and not self._cluster:
            # With many workers, this process has enough to do feeding them.
            self._pool = self._pool or ProcessPool(
                self._preload, parent_works=self.jobs <= _FEW_JOBS
            )
            self._pool.grow(min(count, self.jobs))
        return self._pool

    def release_workers(self) -> None:
        """Ends the worker processes, which gives their memory back."""
        if self._pool:
            self._pool.close()
            self._pool = None


@ProcessSetting
def _one_blas_thread() -> AbstractContextManager[Any]:
    # Only a library that is loaded can be limited, and each of these has a separate BLAS.
    import cv2  # noqa: F401
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def _ordered(
    start: Callable[[Any], Callable[[], Any]], items: Iterable[Any], ahead: int
) -> Iterator[Any]:
    """The results in order, with at most `ahead` items under way.

    `start(item)` begins the work, and returns a function that waits for its result.
    """
    waits: deque[Callable[[], Any]] = deque()
    for item in items:
        waits.append(start(item))
        if len(waits) >= ahead:
            yield waits.popleft()()
    while waits:
        yield waits.popleft()()
