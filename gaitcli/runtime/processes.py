"""Worker processes that cannot hang their parent or outlive it.

The standard pools share one result pipe, so a worker killed while writing blocks the parent for
ever. Here each worker has a pipe of its own, which simply ends when it dies.
"""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from gaitcli.errors import WorkerLostError


class ProcessPool:
    """`call` runs a function in whichever worker is free; call it from one thread a worker."""

    def __init__(self, workers: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._processes = []
        self._free: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        for _ in range(workers):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs,), daemon=True)
            process.start()
            theirs.close()
            self._processes.append(process)
            self._free.put(ours)

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        pipe = self._free.get()
        try:
            pipe.send((function, item))
            result, error = pipe.recv()
        except (EOFError, OSError) as lost:
            raise WorkerLostError(
                "a worker process died; if memory ran out, try fewer --jobs"
            ) from lost
        finally:
            self._free.put(pipe)
        if error:
            raise error
        return result

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.join()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C does.
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    try:
        while True:
            function, item = pipe.recv()
            try:
                reply = function(item), None
            except Exception as error:
                reply = None, error
            pipe.send(reply)
    except (EOFError, OSError):
        return


def _leave_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
