"""Loading and calling a user's own code. Only an option ever names it, never a file's content."""

import contextlib
import importlib
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from gaitcli.core.errors import GaitError, UsageError, UserCodeError

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_FROM_FILE = "gaitcli_user_"  # How the name of a module from FILE.py begins.


def is_reference(text: str) -> bool:
    """Whether `text` has the form MODULE:NAME or FILE.py:NAME."""
    return bool(re.fullmatch(r"(.+\.py|[\w.]+):[\w.]+", text))


def short_name(reference: str) -> str:
    """The reference without its file's folders, as it is stored and shown."""
    module, _, name = reference.rpartition(":")
    return f"{os.path.basename(module)}:{name}"


def name_of(thing: Any) -> str:
    """MODULE:NAME for a function or a class."""
    named = thing if hasattr(thing, "__name__") else type(thing)
    module = named.__module__ or ""
    if module.startswith(_FROM_FILE):
        module = f"{module.removeprefix(_FROM_FILE)}.py"
    return f"{module}:{named.__name__}"


def load(reference: str) -> Any:
    """What MODULE:NAME or FILE.py:NAME stands for. A module may lie in the working folder."""
    module_name, _, name = reference.rpartition(":")
    if module_name.endswith(".py"):
        if not os.path.isfile(module_name):
            raise UsageError(f"{reference}: there is no file {module_name}")
        path = os.path.abspath(module_name)
        with _searching(os.path.dirname(path)), running(reference):
            found: Any = _module_in(path, os.stat(path).st_mtime_ns)
    else:
        with _searching(os.getcwd()), running(reference):
            found = _module_named(module_name)
    for attribute in name.split("."):
        if not hasattr(found, attribute):
            raise UsageError(f"{reference}: {module_name} has no '{name}'")
        found = getattr(found, attribute)
    return found


def _module_named(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module '{name}' in this environment") from error
        raise


@cache
def _module_in(path: str, changed_at: int) -> ModuleType:
    """Runs the file once, and again after each edit."""
    module = ModuleType(f"{_FROM_FILE}{Path(path).stem}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    return module


@contextlib.contextmanager
def _searching(folder: str) -> Iterator[None]:
    """Lets the code import the files beside it."""
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


@contextlib.contextmanager
def running(name: str, seed: int = 0) -> Iterator[None]:
    """Surrounds each call of a user's code.

    The global random generators start from `seed`, and are put back afterwards. What the code
    prints goes to standard error. An error becomes one of gaitcli's, with that code's traceback.
    """
    import random

    import numpy as np

    try:
        with stdout_to_stderr, generators_restored:
            np.random.seed(seed % 2**32)
            random.seed(seed)
            try:
                yield
            finally:
                flush_stdout()
    except (GaitError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (_PACKAGE, "<frozen importlib", importlib.__file__, contextlib.__file__)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        raise UserCodeError(f"{name} failed", "".join(report.format())) from error


def seed_for(values: Any, seed: int = 0) -> int:
    """A seed for one call on the array `values`. One seed for all would repeat the same noise."""
    import xxhash

    return xxhash.xxh3_64_intdigest(values.ravel().data, seed)


# Changes to the whole process that last while any thread needs them.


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
