"""Methods that are not in gaitcli's table, and methods as files record them."""

import copy
from dataclasses import fields
from typing import Any

from gaitcli.core import usercode
from gaitcli.core.arrays import Array, flat
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.subspaces import METHODS, cloning, method_class
from gaitcli.subspaces.method import Method, labels_asked_by, recorded
from gaitcli.subspaces.training import Training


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
            new = self.estimator_class(**cloning.unfitted_copy(self.param))
            self.estimator_ = copy.deepcopy(new)
            cloning.seed_throughout(self.estimator_, self.seed)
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
        estimator = given(**cloning.unfitted_copy(param)) if is_class else given
        if lacking := [needed for needed in ("fit", "transform") if not hasattr(estimator, needed)]:
            raise UsageError(
                f"{name} has no {lacking[0]}; a method needs fit(X, y) and transform(X)"
            )
        if not is_class:
            param = cloning.constructor_arguments(estimator)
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
