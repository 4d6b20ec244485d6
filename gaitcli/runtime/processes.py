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
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from gaitcli.errors import WorkerLostError


class ProcessPool:
    """`call` runs a function in whichever worker is free; call it from one thread a worker."""

    def __init__(self, preload: str, here_too: bool) -> None:
        """With `here_too` this process is a worker as well, and the first to be ready."""
        self._preload, self._here_too = preload, here_too
        self._processes: list[BaseProcess] = []
        self._free: queue.SimpleQueue[Connection | None] = queue.SimpleQueue()
        if here_too:
            self._free.put(None)

    def grow(self, workers: int) -> None:
        context = multiprocessing.get_context("spawn")
        while len(self._processes) + self._here_too < workers:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, self._preload), daemon=True)
            # Ignoring is inherited, so Ctrl-C cannot hit a worker while it starts.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                process.start()
            finally:
                signal.signal(signal.SIGINT, handler)
            theirs.close()
            self._processes.append(process)
            threading.Thread(target=self._admit, args=(ours,), daemon=True).start()

    def _admit(self, pipe: Connection) -> None:
        with suppress(EOFError, OSError):  # A death shows when the pipe is first used.
            pipe.recv()
        self._free.put(pipe)

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        pipe = self._free.get()
        try:
            return function(item) if pipe is None else _ask(pipe, function, item)
        finally:
            self._free.put(pipe)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.join()


def _ask(pipe: Connection, function: Callable[[Any], Any], item: Any) -> Any:
    try:
        pipe.send((function, item))
        result, error = pipe.recv()
    except (EOFError, OSError) as lost:
        raise WorkerLostError(
            "a worker process died; if memory ran out, try fewer --jobs"
        ) from lost
    if error:
        raise error
    return result


def _serve(pipe: Connection, preload: str) -> None:
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    import_module(preload)
    try:
        pipe.send("ready")
        while True:
            function, item = pipe.recv()
            try:
                reply: tuple[Any, Exception | None] = function(item), None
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
