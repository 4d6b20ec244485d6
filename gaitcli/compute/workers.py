"""Running work outside this process: in a pool of worker processes, or on a Dask cluster."""

import os
import pickle
import queue
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from gaitcli.compute import ONE_THREAD
from gaitcli.core.errors import GaitError, WorkerLostError

_PIPE_BYTES = 1 << 20  # A reply that fits in its pipe does not wait for the parent to read it.
_MOST_LARGE_PIPES = 8  # Linux limits a user's total, so further workers get the default size.
_PATIENCE_SECONDS = 30  # How long a scheduler may be without workers.
Worker = subprocess.Popen[bytes]


class ProcessPool:
    """Worker processes that cannot hang their parent or outlive it.

    The standard pools share one result pipe, so a worker killed while writing blocks the parent
    for ever. They also import the user's main script again in each worker. Here a worker is a
    plain interpreter with two private pipes, which simply end when either side dies.
    """

    def __init__(self, preload: str, parent_works: bool) -> None:
        """Workers import the module `preload`. With `parent_works` this process counts as one."""
        self._preload, self._parent_works = preload, parent_works
        self._workers: list[Worker] = []
        self._free: queue.SimpleQueue[Worker | None] = queue.SimpleQueue()
        if parent_works:
            self._free.put(None)  # None stands for this process.

    def grow(self, count: int) -> None:
        """Starts workers until there are `count`."""
        program = f"from {__name__} import serve; serve({self._preload!r})"
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        while len(self._workers) + self._parent_works < count:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD | {"PYTHONPATH": search_path},
                start_new_session=True,  # Ctrl-C reaches the parent alone, which ends the workers.
                pipesize=_PIPE_BYTES if len(self._workers) < _MOST_LARGE_PIPES else -1,
            )
            self._workers.append(worker)
            threading.Thread(target=self._free_when_ready, args=(worker,), daemon=True).start()

    def _free_when_ready(self, worker: Worker) -> None:
        with suppress(WorkerLostError):  # A death shows when the worker is first asked.
            _exchange(worker, None)
        self._free.put(worker)

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        """`function(item)` in a free worker. It blocks, so call it from a thread for each worker.

        The function, the item and the result must be picklable.
        """
        worker = self._free.get()
        try:
            if worker is None:
                return function(item)
            result, error = _exchange(worker, (function, item))
        finally:
            self._free.put(worker)
        if error:
            raise error
        return result

    def close(self) -> None:
        """Ends the workers at once."""
        for worker in self._workers:
            worker.kill()
        for worker in self._workers:
            with suppress(OSError), worker:  # Closes its pipes, and waits for it.
                pass


def _exchange(worker: Worker, request: Any) -> Any:
    """Sends the request, unless it is None, and waits for the worker's next reply."""
    assert worker.stdin and worker.stdout
    try:
        if request:
            worker.stdin.write(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
            worker.stdin.flush()
        return pickle.load(worker.stdout)
    except (EOFError, OSError, ValueError, pickle.UnpicklingError) as lost:
        raise WorkerLostError(
            "a worker process died; if memory ran out, try fewer `jobs`"
        ) from lost


def serve(preload: str) -> None:
    """A worker's main loop, which answers requests until its parent is gone."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a user's function prints must not mix with the replies.
    import_module(preload)
    reply: Any = "ready"
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            sys.stdout.flush()
            replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
            replies.flush()
            function, item = pickle.load(sys.stdin.buffer)
            try:
                reply = function(item), None
            except Exception as error:
                reply = None, error
    os._exit(0)


class Cluster:
    """A connection to a Dask scheduler, whose workers have `slots` threads in all."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise GaitError(
                "`scheduler` needs Dask; install gaitcli with its 'cluster' extra"
            ) from error
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise GaitError(f"{address}: no Dask scheduler answers there") from error
        self._address = address
        self.slots = self._wait_for_workers()

    def _wait_for_workers(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
            return int(sum(self._client.nthreads().values()))
        except Exception as error:  # Dask has no one class for a lost connection.
            raise WorkerLostError(
                f"{self._address}: no scheduler with workers for {_PATIENCE_SECONDS} s"
            ) from error

    def starter(self, function: Callable[[Any], Any]) -> Callable[[Any], Callable[[], Any]]:
        """A function that submits `function(item)`, and returns a function that waits for it."""
        # Sent once, as a task and not as data, so that it survives the worker that holds it.
        shared = self._submit(_Sealed.open, _Sealed(function))

        def start(item: Any) -> Callable[[], Any]:
            future = self._submit(_apply, shared, _Sealed(item))
            return lambda: self._result(future)

        return start

    def _submit(self, *task: Any) -> Any:
        return self._client.submit(*task, key=f"gaitcli-{uuid.uuid4().hex}")

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                self._wait_for_workers()
            except (GaitError, MemoryError):
                raise
            except Exception as error:
                raise WorkerLostError(f"{self._address}: {error!r}") from error

    def close(self) -> None:
        """Disconnects."""
        self._client.close()


class _Sealed:
    """Keeps Dask from reading tuples and dataclasses in a value as parts of its graph."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


def _apply(function: Callable[[Any], Any], item: _Sealed) -> Any:
    return function(item.open())
