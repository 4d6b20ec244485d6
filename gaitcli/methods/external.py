"""From what a user or a file names to a `Method`, including estimators that are not gaitcli's."""

import copy
from dataclasses import fields
from typing import Any

from gaitcli.core import usercode
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.methods import METHODS
from gaitcli.methods.base import Method, Training, json_value
from gaitcli.methods.cloning import constructor_arguments, unfitted_copy


def as_method(given: Any, param: dict[str, Any]) -> Method:
    """The method for a name in METHODS, a FILE.py:CLASS or MODULE:CLASS, a class or an object.

    `param` goes to the constructor of a user's class.
    """
    if isinstance(given, str) and given in METHODS:
        return METHODS[given]()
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
        for need in ("fit", "transform"):
            if not hasattr(estimator, need):
                raise UsageError(f"{name} has no {need}; a method needs fit(X, y) and transform(X)")
        if not is_class:
            param = constructor_arguments(estimator)
    return estimator if isinstance(estimator, Method) else Foreign(type(estimator), name, param)


def from_record(record: dict[str, Any]) -> Method:
    """The unfitted method that `Method.record` describes. A user's code is never imported."""
    name, seed = record["method"], record.get("seed", 0)
    if ":" in name:
        arguments = {key: value for key, value in record.items() if key not in ("method", "seed")}
        return Foreign(None, name, record.get("param", arguments), seed=seed)
    if name not in METHODS:
        raise GaitError(f"made with the method '{name}', which this gaitcli lacks; upgrade gaitcli")
    method = METHODS[name]()
    for revision in method.revisions:
        setattr(method, revision, record.get(revision, False))
    # Older records lack some parameters, which None sets to their defaults, and have others.
    parameters = {declared.name: record.get(declared.name) for declared in fields(method)}
    return method.unfitted(**parameters | {"seed": seed})


def chosen_settings(record: dict[str, Any]) -> dict[str, Any]:
    """The entries of a method's record that a user would give as options to get it again."""
    method = METHODS.get(record["method"], Method)()
    defaults, chosen = method.get_params(), {}
    for name, value in record.items():
        is_unset = value in (None, {}) or (name, value) == ("seed", 0)
        is_default_switch = isinstance(value, bool) and value == defaults.get(name, True)
        if not (is_unset or is_default_switch or name in method.revisions):
            chosen[name] = value
    return chosen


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
        param = {name: json_value(value) for name, value in (self.param or {}).items()}
        return {"method": self.reference, "param": param, "seed": self.seed}

    def learn(self, training: Training) -> None:
        """Fits a new estimator, so that no fold sees what another has learned."""
        rows = training.inputs.load(training.machine)
        with usercode.running(self.name, self.seed):
            # The deep copy detaches it from mutable defaults, which all instances share.
            self.estimator_ = copy.deepcopy(self.estimator_class(**unfitted_copy(self.param)))
            self._seed_and_fit(self.estimator_, rows, training)

    def transform(self, X: Any) -> Array:
        """The fitted estimator's features (n, values) of the rows X."""
        return self.estimator_.transform(X)
