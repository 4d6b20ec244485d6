"""Making a user's estimator anew, so that nothing it has learned reaches a fold, and seeding it.

An estimator is never copied. It is constructed again from its class and its arguments.
"""

import copy
import inspect
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from gaitcli.core import usercode
from gaitcli.core.arrays import Array, flat
from gaitcli.core.code_digest import code_digest
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.methods import METHODS, method_class
from gaitcli.methods.base import Method, Training, labels_asked_by, recorded

# Where scikit-learn keeps the settings that are not arguments of the constructor.
_SKLEARN_SETTINGS = ("_sklearn_output_config", "_metadata_request")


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
            raise _frozen(bound)
    return value if inspect.ismodule(value) else copy.deepcopy(value)


def constructor_arguments(estimator: Any) -> dict[str, Any]:
    """The arguments from which its class makes it again, unfitted, or an error if that is unsure.

    scikit-learn's `get_params` promises to give them. Any other object is checked.
    """
    if hasattr(estimator, "__sklearn_clone__") and estimator.__sklearn_clone__() is estimator:
        raise _frozen(estimator)
    if not hasattr(estimator, "get_params") or _is_method(estimator):
        return _checked_arguments(estimator)
    shallow = {"deep": False} if inspect.signature(estimator.get_params).parameters else {}
    return dict(unfitted_copy(estimator.get_params(**shallow)))


def stored_arguments(estimator: Any) -> dict[str, Any]:
    """Its attributes that are named like its constructor's arguments, except the learned ones."""
    names = inspect.signature(type(estimator)).parameters
    return {n: getattr(estimator, n) for n in names if hasattr(estimator, n) and n[-1] != "_"}


def _checked_arguments(estimator: Any) -> dict[str, Any]:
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
        new, again = (code_digest([getattr(made, name, None)]) for made in (first, second))
        # What differs between two new objects is drawn at random, and so is no setting.
        if new == again != code_digest([value]):
            raise refusal(f"its '{name}' differs from a new one's, and may have been learned")
    return dict(arguments)


def seed_throughout(estimator: Any, seed: int) -> None:
    """Gives each `random_state` that is None in a new estimator a value, however deep it lies.

    The first gets `seed`. The others get numbers drawn from it, so that two like steps differ.
    A method of gaitcli's inside it gets `seed` too, unless it has another than the default.
    """
    draws, state = np.random.default_rng(seed), seed % 2**32
    for part in _parts(estimator, set()):
        if getattr(part, "random_state", 0) is None:
            part.random_state, state = state, int(draws.integers(2**32))
        if _is_method(part) and not part.seed:
            part.seed = seed


def _parts(value: Any, visited: set[int]) -> Iterator[Any]:
    """The estimators in `value`, and what else has a `random_state`, outermost first."""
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
        yield from _parts(_attributes(part), visited)


def _leaves(value: Any) -> Iterator[Any]:
    """What nested lists, tuples and dictionaries hold, or else the value itself."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _attributes(value: Any) -> dict[str, Any]:
    """An object's attributes by name, also those in slots."""
    slots = inspect.getmembers_static(type(value), inspect.ismemberdescriptor)
    in_slots = {n: getattr(value, n) for n, _ in slots if n[:2] != "__" and hasattr(value, n)}
    return in_slots | getattr(value, "__dict__", {})


def _bound_objects(function: Any) -> list[Any]:
    """The objects that a bound method or a partial carries with it."""
    if isinstance(function, partial):
        return [*_bound_objects(function.func), *function.args, *function.keywords.values()]
    return [function.__self__] if inspect.ismethod(function) else []


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "fit") and not isinstance(value, type) and not inspect.ismodule(value)


def _is_method(value: Any) -> bool:
    from gaitcli.methods.base import Method

    return isinstance(value, Method)


def _frozen(estimator: Any) -> UsageError:
    return UsageError(
        f"`method` holds a {usercode.name_of(estimator)} that no fold can fit anew, so it may have "
        "seen the probes; give the step itself, unfrozen, or if other people trained it, apply it "
        "first and evaluate its features"
    )


# Methods that are not in gaitcli's table, and methods as files record them.


class Foreign(Method):
    """Any object with `fit(X, y)` and `transform(X)`, such as one of scikit-learn's."""

    estimator_class: Any = None  # None in a file's record, which never holds code.
    reference: str = ""
    param: Any = None  # The arguments of its constructor.

    def __post_init__(self) -> None:
        # An estimator may state these as a method does.
        for name in ("classifier", "metric", "wants_images"):
            stated = getattr(self.estimator_class, name, None)
            if isinstance(stated, str | bool):
                setattr(self, name, stated)

    @property
    def name(self) -> str:
        """MODULE:CLASS or FILE.py:CLASS."""
        return self.reference

    def record(self) -> dict[str, Any]:
        """Parameters that JSON cannot hold are written as text."""
        param = {name: recorded(value) for name, value in (self.param or {}).items()}
        return {"method": self.reference, "param": param, "seed": self.seed}

    def learn(self, training: Training) -> None:
        """Fits a new estimator, so that no fold sees what another has learned."""
        rows = training.inputs.load(training.machine)
        with usercode.running(self.name, self.seed):
            # The copy parts it from what all objects of its class share, such as default values.
            new = self.estimator_class(**unfitted_copy(self.param))
            self.estimator_ = copy.deepcopy(new)
            seed_throughout(self.estimator_, self.seed)
            asked = labels_asked_by(self.estimator_.fit, training)
            self.estimator_.fit(
                rows if self.wants_images else flat(rows), training.subjects, **asked
            )

    def transform(self, X: Any) -> Array:
        """As the estimator's own."""
        return self.estimator_.transform(X)


def as_method(given: Any, param: dict[str, Any]) -> Method:
    """The method for a name in the table, a reference to a class, a class or an estimator.

    `param` goes to the constructor of a class that is not in the table.
    """
    if isinstance(given, str) and given in METHODS:
        return method_class(given)()
    if isinstance(given, str):
        name, given = usercode.short_name(given), usercode.load(given)
    else:
        name = usercode.name_of(given)
    is_class = isinstance(given, type)
    if param and not is_class:
        raise UsageError(f"`param` does not apply to {name}, which is not a class")
    if isinstance(given, Method) and given.is_built_in:
        return given
    with usercode.running(name):
        estimator = given(**unfitted_copy(param)) if is_class else given
        if lacking := [needed for needed in ("fit", "transform") if not hasattr(estimator, needed)]:
            raise UsageError(
                f"{name} has no {lacking[0]}; a method needs fit(X, y) and transform(X)"
            )
        if not is_class:
            param = constructor_arguments(estimator)
    return estimator if isinstance(estimator, Method) else Foreign(type(estimator), name, param)


def from_record(record: dict[str, Any]) -> Method:
    """The unfitted method that `Method.record` describes. No code of a user's is imported."""
    name, seed = record["method"], record.get("seed", 0)
    if ":" in name:
        param = record.get(
            "param", {k: v for k, v in record.items() if k not in ("method", "seed")}
        )
        return Foreign(None, name, param, seed=seed)
    if name not in METHODS:
        raise GaitError(f"made with the method '{name}', which this gaitcli lacks; upgrade gaitcli")
    method = method_class(name)()
    # Format 1 gave every method the parameters of all the others too.
    known = {own.name: record.get(own.name, own.metadata.get("before")) for own in fields(method)}
    return method.unfitted(**known | {"seed": seed})


def chosen_settings(record: dict[str, Any]) -> dict[str, Any]:
    """Of a method's record, what a user would have to give to get the same again."""
    name = record["method"]
    defaults = method_class(name)().get_params() if name in METHODS else {}
    return {
        key: value
        for key, value in record.items()
        if value not in (None, {})
        and not (isinstance(value, bool) and value == defaults.get(key, True))
        and (key, value) != ("seed", 0)
    }
