"""A digest of a user's function, which changes when the function or anything it uses is edited.

It is taken from the objects in memory, because they are what runs: a file may have changed since
it was imported, and a prompt keeps no source. So comments, docstrings, line numbers and the file's
location do not count. The minor version of Python does, as it compiles to other instructions.

Templates files store the digest. Any change to what is hashed makes users build those files again.
"""

import copyreg
import dis
import hashlib
import importlib
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

# Instructions that depend on the lines' layout, or on whether the imports were compiled with the
# function, as in a file, or apart from it, as in a notebook.
_INCIDENTAL = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}
_SAME_AS = {"LOAD_METHOD": "LOAD_ATTR"}


def code_digest(function: Any) -> str:
    """16 hex digits for a callable's code and for all the values and user's code that it uses.

    Installed libraries count by name alone, except the package that `function` belongs to.
    """
    return _Digester(function).digest(function).hex()


class _Digester:
    """Hashes the objects that a function can reach, each as the hashes of its parts."""

    def __init__(self, function: Any) -> None:
        self._package = (getattr(function, "__module__", None) or "").partition(".")[0]
        # Each object is kept beside its digest, so that no other can take its id.
        self._visited: dict[int, tuple[Any, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        """Eight bytes for `value` and all that it refers to."""
        if value is None or type(value) in (bool, int, float, complex, str):
            return _hashed(repr(value).encode())
        if isinstance(value, bytes | bytearray):
            return _hashed(b"bytes", value)
        if id(value) not in self._visited:
            self._visited[id(value)] = value, _hashed(b"a reference back")  # Ends a cycle.
            self._visited[id(value)] = value, _hashed(*map(self.digest, self._parts(value)))
        return self._visited[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        """The objects that decide how `value` behaves."""
        if type(value) in (tuple, list):
            return [type(value).__name__, *value]
        if type(value) in (dict, MappingProxyType):
            return ["dict", *value.items()]
        if isinstance(value, set | frozenset):  # Their order differs between processes.
            return ["set", *sorted(map(self.digest, value))]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.dtype.str, value.shape, _hashed(value.tobytes())]
        if isinstance(value, CodeType):
            return _instructions(value)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, ModuleType):
            return self._module_parts(value, set())
        if isinstance(value, type):
            return self._class_parts(value)
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, cached_property):
            return [value.func]
        return _object_parts(value)

    def _is_users(self, namespace: dict[str, Any]) -> bool:
        """Whether the module with these globals is the user's, and not a library's."""
        package = namespace.get("__name__", "").partition(".")[0]
        if package in ("gaitcli", *sys.builtin_module_names):
            return False
        return package == self._package or not _is_installed(namespace.get("__file__"))

    def _function_parts(self, function: FunctionType) -> list[Any]:
        """Its code, defaults and attributes, and the globals, closure and imports that it uses."""
        closure = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # A variable that has no value yet.
                closure.append(cell.cell_contents)
        if not self._is_users(function.__globals__):
            # A library's decorator holds the user's function in its closure.
            return [function.__globals__["__name__"], function.__code__.co_name, closure]
        steps = list(_all_steps(function.__code__))
        mentioned = {step.argval for step in steps if isinstance(step.argval, str)}
        used = {
            step.argval: function.__globals__[step.argval]
            for step in steps
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            and step.argval in function.__globals__
            and not step.argval.startswith("__")
        }
        # A global that the function assigns is its working state, such as a lazily loaded network.
        assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        file = function.__globals__.get("__file__")
        values = [_relative(value, file) for name, value in used.items() if name not in assigned]
        values += [*closure, *_imported_modules(steps, function.__globals__.get("__package__"))]
        attributes = {k: v for k, v in vars(function).items() if not k.startswith("__")}
        defaults = function.__defaults__, function.__kwdefaults__
        return [function.__code__, defaults, attributes, *self._narrowed(values, mentioned)]

    def _narrowed(self, values: list[Any], mentioned: set[str]) -> list[Any]:
        """`values`, with each module replaced by the members that the code mentions."""
        return [
            self._module_parts(value, mentioned) if isinstance(value, ModuleType) else value
            for value in values
        ]

    def _module_parts(self, module: ModuleType, mentioned: set[str]) -> list[Any]:
        """Its members that the code mentions, or all if the code only passes the module on."""
        members = vars(module)
        if not self._is_users(members):
            return [module.__name__]
        names = [name for name in sorted(members) if not name.startswith("__")]
        if not (used := [name for name in names if name in mentioned]):
            return [members[name] for name in names]
        # Modules may import each other, so each name is followed once.
        return self._narrowed([members[name] for name in used], mentioned - set(used))

    def _class_parts(self, cls: type) -> list[Any]:
        """The bases and members of a user's class, or the name of a library's."""
        module = sys.modules.get(cls.__module__)
        if module and not self._is_users(vars(module)):
            return [cls.__module__.partition(".")[0], cls.__qualname__]
        members = [
            (name, member)
            for name, member in sorted(vars(cls).items())
            if not name.startswith("__") or isinstance(member, FunctionType)
        ]
        return [cls.__bases__, *members]


def _relative(value: Any, file: str | None) -> Any:
    """`value`, made relative if it is a path in the folder of `file`, since folders get moved."""
    if file and isinstance(value, str | PurePath):
        folder = os.path.dirname(os.path.abspath(file))
        if f"{value}{os.sep}".startswith(folder + os.sep):
            return ["beside the code", str(value).removeprefix(folder)]
    return value


def _object_parts(value: Any) -> list[Any]:
    """Its class and what pickle would store of it, or else its attributes."""
    if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):
        return [type(value), value.__wrapped__]  # Such as a cached function or a static method.
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # An open file, a lock or the like. Such objects raise all kinds of errors.
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [type(value), reduced]
    return [type(value), *(list(p) if isinstance(p, Iterator) else p for p in reduced)]


def _instructions(code: CodeType) -> list[Any]:
    """Its signature and instructions, with constants by value and jumps by instruction number."""
    bytecode: Any = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _INCIDENTAL]
    offsets = [step.offset for step in steps]
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    handlers = [[bisect_left(offsets, at) for at in e[:3]] for e in bytecode.exception_entries]
    parts: list[Any] = [arguments, handlers]
    for step in steps:
        operand = step.argval
        if step.opcode in dis.hasconst:
            operand = code.co_consts[step.arg]
        elif step.opcode in dis.hasjrel:
            operand = bisect_left(offsets, operand)
        parts += [_SAME_AS.get(step.opname, step.opname), operand]
    return parts


def _all_steps(code: CodeType) -> Iterator[dis.Instruction]:
    """Its instructions, and those of the functions and comprehensions inside it."""
    yield from (step for step in dis.get_instructions(code) if step.opname not in _INCIDENTAL)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_steps(constant)


def _imported_modules(steps: list[dis.Instruction], package: str | None) -> Iterator[ModuleType]:
    """The user's modules that a function imports in its body."""
    for index, step in enumerate(steps):
        if step.opname != "IMPORT_NAME":
            continue
        level, members = steps[index - 2].argval, steps[index - 1].argval
        with suppress(ImportError, ValueError):  # Calling the function will report the failure.
            name = importlib.util.resolve_name("." * level + step.argval, package)
            top = importlib.util.find_spec(name.partition(".")[0])
            if top and top.origin not in ("built-in", "frozen") and not _is_installed(top.origin):
                yield importlib.__import__(name, fromlist=members or ["__name__"])


def _is_installed(file: str | None) -> bool:
    return file is not None and os.path.realpath(file).startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


def _hashed(*pieces: bytes | bytearray) -> bytes:
    return hashlib.sha256(b"".join(pieces)).digest()[:8]
