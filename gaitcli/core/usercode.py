"""Loading and calling a user's own code. Only an option ever names it, never a file's content."""

import contextlib
import importlib
import os
import re
import sys
import traceback
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from gaitcli.core.errors import GaitError, UsageError, UserCodeError
from gaitcli.core.process_settings import flush_stdout, generators_restored, stdout_to_stderr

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
