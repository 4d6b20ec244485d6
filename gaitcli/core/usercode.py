"""Loading a user's method or template function, and calling it without side effects on gaitcli.

Code is loaded only if an option names it, never because a data file does.
"""

import contextlib
import importlib
import os
import random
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
_MODULE_PREFIX = "gaitcli_user_"  # Of the name of a module that is loaded from FILE.py.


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
    if module.startswith(_MODULE_PREFIX):
        module = f"{module.removeprefix(_MODULE_PREFIX)}.py"
    return f"{module}:{named.__name__}"


def load(reference: str) -> Any:
    """What MODULE:NAME or FILE.py:NAME stands for. A module may lie in the working folder."""
    module_name, _, name = reference.rpartition(":")
    if module_name.endswith(".py"):
        if not os.path.isfile(module_name):
            raise UsageError(f"{reference}: there is no file {module_name}")
        path = os.path.abspath(module_name)
        with _on_import_path(os.path.dirname(path)), running(reference):
            target: Any = _module_in(path, os.stat(path).st_mtime_ns)
    else:
        with _on_import_path(os.getcwd()), running(reference):
            target = _module_named(module_name)
    for attribute in name.split("."):
        if not hasattr(target, attribute):
            raise UsageError(f"{reference}: {module_name} has no '{name}'")
        target = getattr(target, attribute)
    return target


def _module_named(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module '{name}' in this environment") from error
        raise


@cache
def _module_in(path: str, changed_at: int) -> ModuleType:
    """Runs the file as a module. `changed_at` is part of the cache's key, so edits are seen."""
    module = ModuleType(f"{_MODULE_PREFIX}{Path(path).stem}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    return module


@contextmanager
def _on_import_path(folder: str) -> Iterator[None]:
    """Lets the code import the files beside it."""
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


@contextmanager
def running(name: str, seed: int = 0) -> Iterator[None]:
    """Surrounds each call of a user's code.

    The global random generators start from `seed`, and are restored afterwards. What the code
    prints goes to standard error. An error becomes a `UserCodeError` with the user's traceback.
    """
    import numpy as np

    try:
        with stdout_to_stderr, _generators_restored:
            np.random.seed(seed % 2**32)
            random.seed(seed)
            try:
                yield
            finally:
                _flush_stdout()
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


class ProcessSetting:
    """A change to the whole process, which lasts while any thread is inside a `with` block.

    The first block to begin makes the change, and the last one to end undoes it. If each block
    restored the state that it began with, overlapping blocks would never undo the change.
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
@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Sends to standard error what Python code, C code and subprocesses print."""
    _flush_stdout()
    with ExitStack() as undo:
        with suppress(OSError):  # A stream may be closed.
            original = os.dup(1)
            undo.callback(os.close, original)
            os.dup2(2, 1)
            undo.callback(os.dup2, original, 1)
        with redirect_stdout(sys.stderr or sys.stdout):
            yield


def _flush_stdout() -> None:
    """Writes out what Python and the C library hold back, to wherever standard output now leads."""
    import ctypes

    if sys.__stdout__:
        with suppress(OSError, ValueError):
            sys.__stdout__.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)


@ProcessSetting
@contextmanager
def _generators_restored() -> Iterator[None]:
    """Restores the states of numpy's and Python's global random generators."""
    import numpy as np

    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
