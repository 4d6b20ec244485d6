"""Worker processes that cannot hang their parent or outlive it.

The standard pools share one result pipe, so a worker killed while writing blocks the parent for
ever. They also import the user's main script again in each worker. Here a worker is a plain
interpreter with pipes of its own, which simply end when either side dies.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from gaitcli.core.errors import WorkerLostError
from gaitcli.runtime import ONE_THREAD

_PIPE_BYTES = 1 << 20
Worker = subprocess.Popen[bytes]


class ProcessPool:
    """`call` runs a function in whichever worker is free; call it from one thread a worker."""

    def __init__(self, preload: str, here_too: bool) -> None:
        """Workers import the module `preload`. With `here_too` this process is a worker as well."""
        self._preload, self._here_too = preload, here_too
        self._workers: list[Worker] = []
        self._free: queue.SimpleQueue[Worker | None] = queue.SimpleQueue()
        if here_too:
            self._free.put(None)

    def grow(self, count: int) -> None:
        """Starts workers until there are `count`."""
        program = f"from {__name__} import serve; serve({self._preload!r})"
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        while len(self._workers) + self._here_too < count:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD | {"PYTHONPATH": search_path},
                start_new_session=True,  # Ctrl-C reaches the parent alone, which ends the workers.
                pipesize=_PIPE_BYTES if len(self._workers) < 8 else -1,  # Linux rations large ones.
            )
            self._workers.append(worker)
            threading.Thread(target=self._admit, args=(worker,), daemon=True).start()

    def _admit(self, worker: Worker) -> None:
        with suppress(WorkerLostError):  # A death shows when the worker is first asked.
            _exchange(worker, None)
        self._free.put(worker)

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        """`function(item)`. All three must be picklable."""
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
