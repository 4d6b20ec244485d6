"""The cores and memory that a command may use, behind ordered `map` functions."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from gaitcli.errors import GaitError

if TYPE_CHECKING:
    from gaitcli.runtime.cluster import Cluster
    from gaitcli.runtime.processes import ProcessPool

Item = TypeVar("Item")
Result = TypeVar("Result")

_INTERPRETER_BYTES = 100 << 20
_LARGEST_BLOCK_BYTES = 32 << 20
_BLOCKS_IN_MEMORY = 24
_FEW_JOBS = 4


def allowed_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as container_limit:
        quota, period = map(int, container_limit.read().split())
        return min(cores or 1, -(-quota // period))
    return cores or 1


class Machine:
    """Work is cut up by the memory alone, so the number of jobs never changes a result."""

    def __init__(self, jobs: int = 1, memory: int = 1 << 30, scheduler: str | None = None) -> None:
        self.jobs = jobs
        self.memory = memory
        self.room = max(memory - _INTERPRETER_BYTES, memory // 4)
        self.block_bytes = min(self.room // _BLOCKS_IN_MEMORY, _LARGEST_BLOCK_BYTES)
        self._blocks_at_once = min(jobs, self.room // (6 * self.block_bytes))
        self._threads = ThreadPoolExecutor(jobs) if jobs > 1 else None
        self._pool: ProcessPool | None = None
        self._cluster: Cluster | None = None
        if scheduler:
            from gaitcli.runtime import cluster

            self._cluster = cluster.Cluster(scheduler)

    def __reduce__(self) -> tuple[type["Machine"], tuple[int, int]]:
        return Machine, (1, self.memory)

    def alone(self) -> "Machine":
        """For work that is itself one of several running at once."""
        return Machine(1, self.memory)

    def fits(self, size_bytes: float, share: float) -> bool:
        return size_bytes <= share * self.room

    def require(self, size_bytes: float, what: str, instead: str = "") -> None:
        if size_bytes > self.room:
            needed = -(-int(size_bytes + _INTERPRETER_BYTES) // (1 << 20))
            raise GaitError(f"{what} needs --memory {needed}M{instead and ', or '}{instead}")

    def threads(
        self, function: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None
    ) -> Iterator[Result]:
        """For array work that shares memory."""
        if (pool := self._threads) is None or at_once == 1:
            return map(function, items)
        ahead = at_once or 2 * self.jobs
        return _ordered(lambda item: pool.submit(function, item).result, items, ahead)

    def each(self, action: Callable[[Item], None], items: Iterable[Item]) -> None:
        deque(self.threads(action, items), maxlen=0)

    def blocks(
        self, function: Callable[[Item], Result], items: Iterable[Item], local: bool = False
    ) -> Iterator[Result]:
        """For array work on blocks of about `block_bytes`; picklable work unless `local`."""
        if self._cluster and not local:
            ahead = min(2 * self._cluster.slots, self.room // (2 * self.block_bytes))
            return _ordered(self._cluster.starter(function), items, ahead)
        return self.threads(function, items, self._blocks_at_once + 1)

    def units(
        self, function: Callable[[Item], Result], items: Iterable[Item], small: bool = False
    ) -> Iterator[Result]:
        """For picklable work that holds the interpreter lock. `small` work gets few workers."""
        if self._cluster:
            return _ordered(self._cluster.starter(function), items, 4 * self._cluster.slots)
        pool = self.start_workers(_FEW_JOBS if small else self.jobs)
        if pool is None:
            return map(function, items)
        return self.threads(partial(pool.call, function), items, 4 * self.jobs)

    def start_workers(self, count: int = _FEW_JOBS) -> "ProcessPool | None":
        """Called early, it lets the first workers import while the source is still being listed."""
        if self.jobs > 1 and not self._cluster:
            from gaitcli.runtime import processes

            # With many workers, this process has enough to do feeding them.
            here_too = self.jobs <= _FEW_JOBS
            self._pool = self._pool or processes.ProcessPool("gaitcli.pipeline.building", here_too)
            self._pool.grow(min(count, self.jobs))
        return self._pool

    def release_workers(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def close(self) -> None:
        self.release_workers()
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        if self._cluster:
            self._cluster.close()


def _ordered(
    start: Callable[[Any], Callable[[], Any]], items: Iterable[Any], ahead: int
) -> Iterator[Any]:
    """Results in order, with at most `ahead` items under way. `start` returns a way to wait."""
    waits: deque[Callable[[], Any]] = deque()
    for item in items:
        waits.append(start(item))
        if len(waits) >= ahead:
            yield waits.popleft()()
    while waits:
        yield waits.popleft()()
