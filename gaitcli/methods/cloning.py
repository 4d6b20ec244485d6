"""Unfitted copies of a user's estimator, and their seeds.

A fitted estimator may have seen the probes, so it is never copied. It is constructed again from
its class and its arguments, and refused if the arguments may themselves have been learned.
"""

import copy
import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gaitcli.core import usercode
from gaitcli.core.code_digest import code_digest
from gaitcli.core.errors import UsageError

# Where scikit-learn keeps the settings that are not arguments of the constructor.
_SKLEARN_SETTINGS = ("_sklearn_output_config", "_metadata_request")


class Seeded:
    """The base class of `Method`, by which this module recognises one inside other estimators."""

    seed: int


def unfitted_copy(value: Any) -> Any:
    """A deep copy of an argument, in which each estimator is constructed anew."""
    if _is_estimator(value):
        rebuilt = type(value)(**constructor_arguments(value))
        for name in _SKLEARN_SETTINGS:
            if name in getattr(value, "__dict__", ()):
                setattr(rebuilt, name, copy.deepcopy(getattr(value, name)))
        return rebuilt
    if isinstance(value, dict):
        copied = copy.copy(value)
        copied.update({key: unfitted_copy(item) for key, item in value.items()})
        return copied
    if isinstance(value, list | tuple):
        return getattr(type(value), "_make", type(value))(map(unfitted_copy, value))
    for bound in _bound_objects(value):
        if _is_estimator(bound):
            raise _frozen_error(bound)
    return value if inspect.ismodule(value) else copy.deepcopy(value)


def constructor_arguments(estimator: Any) -> dict[str, Any]:
    """The arguments that construct an unfitted copy of `estimator`.

    scikit-learn's `get_params` promises to give them. Those of any other object are checked.
    """
    if hasattr(estimator, "__sklearn_clone__") and estimator.__sklearn_clone__() is estimator:
        raise _frozen_error(estimator)
    if not hasattr(estimator, "get_params") or isinstance(estimator, Seeded):
        return _checked_arguments(estimator)
    shallow = {"deep": False} if inspect.signature(estimator.get_params).parameters else {}
    return dict(unfitted_copy(estimator.get_params(**shallow)))


def stored_arguments(estimator: Any) -> dict[str, Any]:
    """The attributes that are named like the constructor's arguments, except learned ones."""
    names = inspect.signature(type(estimator)).parameters
    stored = [name for name in names if hasattr(estimator, name) and not name.endswith("_")]
    return {name: getattr(estimator, name) for name in stored}


def _checked_arguments(estimator: Any) -> dict[str, Any]:
    """The stored arguments, if they construct an object with the same settings."""
    cls = type(estimator)

    def refusal(reason: str) -> UsageError:
        return UsageError(
            f"cannot make an unfitted copy of this {usercode.name_of(cls)}, because {reason}; give "
            "the class as `method` and its arguments as `param`"
        )

    try:
        parameters = inspect.signature(cls).parameters.values()
    except ValueError:
        raise refusal("its constructor's arguments are unknown") from None
    arguments = unfitted_copy(stored_arguments(estimator))
    for parameter in parameters:
        if parameter.name not in arguments and parameter.default is parameter.empty:
            raise refusal(f"it does not keep the argument '{parameter.name}' under that name")
    for name, value in arguments.items():
        if any(hasattr(item, "__array__") and np.ndim(item) for item in _leaves(value)):
            raise refusal(f"its array '{name}' may be a setting or may have been learned")
    first, second = (cls(**unfitted_copy(arguments)) for _ in range(2))
    for name, value in (_attributes(estimator) | arguments).items():
        if name.endswith("_") or not hasattr(first, name):
            continue  # Only `fit` makes these.
        fresh = code_digest([getattr(first, name)])
        is_random = fresh != code_digest([getattr(second, name, None)])
        if not is_random and fresh != code_digest([value]):
            raise refusal(f"its '{name}' differs from a new one's, and may have been learned")
    return dict(arguments)


def seed_throughout(estimator: Any, seed: int) -> None:
    """Gives each `random_state` that is None in a new estimator a value, however deep it lies.

    The first gets `seed`. The others get numbers drawn from it, so that two equal steps differ.
    A nested `Method` gets `seed` too, unless it was given a seed other than 0.
    """
    draws, state = np.random.default_rng(seed), seed % 2**32
    for part in _seedable_parts(estimator, set()):
        if getattr(part, "random_state", 0) is None:
            part.random_state, state = state, int(draws.integers(2**32))
        if isinstance(part, Seeded) and not part.seed:
            part.seed = seed


def _seedable_parts(value: Any, visited: set[int]) -> Iterator[Any]:
    """The estimators in `value`, and any other object with a `random_state`, outermost first."""
    for part in _leaves(value):
        can_draw = _is_estimator(part) or hasattr(part, "random_state")
        if not can_draw or isinstance(part, type) or id(part) in visited:
            continue
        visited.add(id(part))
        yield part
        # An estimator in the class's body would be shared by all folds.
        for name, shared in inspect.getmembers_static(type(part), _is_estimator):
            if getattr(part, name) is shared:
                setattr(part, name, unfitted_copy(shared))
        yield from _seedable_parts(_attributes(part), visited)


def _leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists, tuples and dictionaries, or else the value itself."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _attributes(value: Any) -> dict[str, Any]:
    """An object's attributes by name, also those in slots."""
    slots = inspect.getmembers_static(type(value), inspect.ismemberdescriptor)
    names = [name for name, _ in slots if not name.startswith("__") and hasattr(value, name)]
    return {name: getattr(value, name) for name in names} | getattr(value, "__dict__", {})


def _bound_objects(function: Any) -> list[Any]:
    """The objects that a bound method or a partial carries with it."""
    if isinstance(function, partial):
        return [*_bound_objects(function.func), *function.args, *function.keywords.values()]
    return [function.__self__] if inspect.ismethod(function) else []


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "fit") and not isinstance(value, type) and not inspect.ismodule(value)


def _frozen_error(estimator: Any) -> UsageError:
    return UsageError(
        f"`method` holds a {usercode.name_of(estimator)} that no fold can fit anew, so it may have "
        "seen the probes; give the step itself, unfrozen, or if other people trained it, apply it "
        "first and evaluate its features"
    )
