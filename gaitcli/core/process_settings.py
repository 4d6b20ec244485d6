"""Changes to the whole process that last while any thread needs them."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any


class ProcessSetting:
    """The first `with` block to begin makes the change, and the last one to end undoes it.

    If each block restored what it had found, overlapping ones would leave the change in place.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._lock, self._blocks = threading.Lock(), 0
        self._applied = False
        self.permanent = False  # Whether the change stays once it is made.

    def __enter__(self) -> None:
        with self._lock:
            if not self._applied:
                self._undo.enter_context(self._change())
                self._applied = True
            self._blocks += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks and not self.permanent:
                self._applied = False
                self._undo.close()


@ProcessSetting
def one_blas_thread() -> AbstractContextManager[Any]:
    """Limits BLAS to one thread."""
    # Only a library that is loaded can be limited, and each of these brings its own BLAS.
    import cv2  # noqa: F401
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


@ProcessSetting
@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Sends to standard error what Python code, C code and subprocesses print."""
    flush_stdout()
    with ExitStack() as undo:
        with suppress(OSError):  # A stream may be closed.
            original = os.dup(1)
            undo.callback(os.close, original)
            os.dup2(2, 1)
            undo.callback(os.dup2, original, 1)
        with redirect_stdout(sys.stderr or sys.stdout):
            yield


def flush_stdout() -> None:
    """Writes out what Python and the C library hold back, to wherever standard output now leads."""
    import ctypes

    if sys.__stdout__:
        with suppress(OSError, ValueError):
            sys.__stdout__.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)


@ProcessSetting
@contextmanager
def generators_restored() -> Iterator[None]:
    """Puts back the states of numpy's and Python's global random generators."""
    import random

    import numpy as np

    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
