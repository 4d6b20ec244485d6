"""From what a user or a file names to a `Method`, including estimators that are not gaitcli's."""

import copy
import inspect
from dataclasses import fields
from typing import Any

from gaitcli.core import parsers, usercode
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.methods import METHODS
from gaitcli.methods.base import BlockMethod, Method, Training, json_value
from gaitcli.methods.chain import Chain, steps_of
from gaitcli.methods.cloning import constructor_arguments, unfitted_copy

ANY_NAME = "**"  # Among a constructor's arguments, it stands for **kwargs.


def named_steps(given: Any) -> list[Any]:
    """The steps of a text A+B, or of a `Pipeline` with a method of gaitcli's; or else [given]."""
    if isinstance(given, str):
        return parsers.parsed("method", given, lambda typed: parsers.steps(typed, METHODS))
    if usercode.name_of(given) != "sklearn.pipeline:Pipeline" or isinstance(given, type):
        return [given]
    used = [step for _, step in given.steps if step is not None and step != "passthrough"]
    steps = [inner for step in used for inner in named_steps(step)]
    return steps if any(isinstance(step, BlockMethod) for step in steps) else [given]


def chained(steps: list[Method]) -> Method:
    """The one method, or the chain of several."""
    if len(steps) == 1:
        return steps[0]
    flattened = tuple(inner.unfitted() for step in steps for inner in steps_of(step))
    return Chain(flattened, seed=max(step.seed for step in flattened))


def loaded(given: Any) -> tuple[str, Any]:
    """The name and the class or object of a method, which may be given as a text."""
    if not isinstance(given, str):
        return usercode.name_of(given), given
    if given in METHODS:
        return given, METHODS[given]()
    return usercode.short_name(given), usercode.load(given)


def argument_names(given: Any) -> list[str]:
    """The keywords that a method's constructor takes. An object is past taking any."""
    _, cls = loaded(given)
    if not isinstance(cls, type):
        return []
    try:
        parameters = inspect.signature(cls).parameters.values()
    except ValueError:  # A compiled class may not say.
        return [ANY_NAME]
    return [
        ANY_NAME if each.kind is each.VAR_KEYWORD else each.name
        for each in parameters
        if each.kind not in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL)
    ]


def as_method(given: Any, param: dict[str, Any]) -> Method:
    """The method for a name in METHODS, a FILE.py:CLASS or MODULE:CLASS, a class or an object.

    `param` goes to the constructor of a user's class.
    """
    name, given = loaded(given)
    is_class = isinstance(given, type)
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
