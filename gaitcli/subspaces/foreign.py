"""Methods that are not in gaitcli's table, and methods as files record them."""

import copy
from dataclasses import fields
from typing import Any

from gaitcli.core import usercode
from gaitcli.core.arrays import Array, flat
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.subspaces import METHODS, method_class
from gaitcli.subspaces.method import Method, labels_asked_by
from gaitcli.subspaces.training import Training


class Foreign(Method):
    """Any object with `fit(X, y)` and `transform(X)`, such as one of scikit-learn's."""

    estimator: Any = None  # None in a file's record, which never holds code.
    reference: str = ""
    param: Any = None  # What its constructor was given, for the record.

    def __post_init__(self) -> None:
        # An estimator may state these as a method does.
        for name in ("classifier", "metric", "wants_images"):
            stated = getattr(type(self.estimator), name, None)
            if isinstance(stated, str | bool):
                setattr(self, name, stated)

    @property
    def name(self) -> str:
        """MODULE:CLASS or FILE.py:CLASS."""
        return self.reference

    def record(self) -> dict[str, Any]:
        """Parameters that JSON cannot hold are written as text."""
        plain = str | int | float | bool | None
        param = {k: v if isinstance(v, plain) else repr(v) for k, v in (self.param or {}).items()}
        return {"method": self.reference, "param": param, "seed": self.seed}

    def learn(self, training: Training) -> None:
        """Fits a copy, so that no fold sees what another has learned."""
        rows = training.inputs.load(training.machine)
        with usercode.running(self.name):
            self.estimator_ = copy.deepcopy(self.estimator)
            if getattr(self.estimator_, "random_state", 0) is None:
                self.estimator_.random_state = self.seed % 2**32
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
    if isinstance(given, type):
        with usercode.running(name):
            given = given(**param)
    elif param:
        raise UsageError(f"`param` does not apply to {name}, which is not a class")
    elif hasattr(given, "get_params"):
        param = given.get_params(deep=False)
    if isinstance(given, Method):
        return given
    if lacking := [needed for needed in ("fit", "transform") if not hasattr(given, needed)]:
        raise UsageError(f"{name} has no {lacking[0]}; a method needs fit(X, y) and transform(X)")
    return Foreign(given, name, param)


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
