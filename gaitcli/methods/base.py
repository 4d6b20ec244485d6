"""What a method is, and the training set that it is given.

A method is a dataclass in the shape of a scikit-learn transformer. A simple one subclasses `Method`
and writes `fit` and `transform` on arrays. One that must work in bounded memory subclasses
`BlockMethod` and writes `learn` and `project`. The stages call, in this order: `prepare` on the
templates, `learn` on a `Training`, `features` on the rows to match, and `gallery`. `evaluate` calls
`sweep` in place of `learn` and `features`, so that one fit can serve several numbers of components.
"""

import copy
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from math import isfinite, prod
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from gaitcli.compute.machine import Machine, allowed_cores
from gaitcli.compute.rows import Rows
from gaitcli.core import parsers, usercode
from gaitcli.core.arrays import Array, checked_rows, flat, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.methods.cloning import Seeded, seed_throughout, stored_arguments, unfitted_copy
from gaitcli.methods.gallery import Enrolment, Gallery, Matcher, MatchJob
from gaitcli.methods.metrics import MetricChoice, choose_metric
from gaitcli.templates.kinds import KINDS

Components = int | float | None  # A count, a share of the eigenvalue sum, or the method's default.
# The keywords by which `fit` can ask for further labels of its rows.
LABEL_KEYWORDS = {"conditions": "condition", "takes": "take", "views": "view"}
# The inverse of METHODS, which fills it. A subclass of a listed class does not inherit the name.
BUILT_IN_NAMES: dict[type, str] = {}


class BeyondRankError(GaitError):
    """More components were asked for than the training set has."""


class Templates(NamedTuple):
    """A data set's templates or features, before a method has prepared them."""

    rows: Rows  # Gabor-filtered if `gabor`, and else the same as `unfiltered`.
    unfiltered: Rows
    gabor: bool = False
    kind: str = "image"  # Empty if the rows are features.
    channels: int = 1  # The pictures that lie one below the other in each template.

    @staticmethod
    def of_features(rows: Rows) -> "Templates":
        """The features of one method, as the input of another."""
        return Templates(rows, rows, kind="")

    def take(self, indices: Array) -> "Templates":
        """The rows at `indices`."""
        rows, unfiltered = self.rows.take(indices), self.unfiltered.take(indices)
        return self._replace(rows=rows, unfiltered=unfiltered)

    def require_pictures(self, user: str, takes_channels: bool = False) -> None:
        """Refuses templates that are not pictures. `user` names what would filter or cut them."""
        if self.channels > 1 and not takes_channels:
            raise UsageError(
                f"{user} needs templates that are one picture each, and those of {self.kind} have "
                f"{self.channels} channels; try `method='lda'`"
            )
        if self.kind in KINDS and KINDS[self.kind].outlines:
            raise UsageError(
                f"{user} needs templates that are pictures, and {self.kind} templates are not; "
                "they go with `method='crossview'`"
            )


class FlatMatrices(np.ndarray):
    """Features (n, height · width) that remember their `row_shape`, (height, width).

    The steps of a scikit-learn `Pipeline` pass on nothing but an array. Most want it flat, while
    2DLDA needs the matrices back. An array that is derived from this one has no `row_shape`.
    """

    row_shape: tuple[int, ...] | None = None

    @staticmethod
    def of(matrices: Array) -> "FlatMatrices":
        """From an array (n, height, width)."""
        flattened = flat(matrices).view(FlatMatrices)
        flattened.row_shape = matrices.shape[1:]
        return flattened

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic gives plain arrays and numbers."""
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A `Pipeline` with a cache pickles what its steps give."""
        if self.row_shape:
            return FlatMatrices.of, (np.asarray(self).reshape(-1, *self.row_shape),)
        return np.asarray(self).__reduce_ex__(protocol)


@dataclass(frozen=True)
class Training:
    """The n rows that a method learns from. Every array here has shape (n,)."""

    inputs: Rows  # What `Method.prepare` made of the templates.
    templates: Templates
    catalog: Catalog
    positions: Array  # Each row's index among all the catalog's rows, ascending.
    machine: Machine
    shortcut: Any = None  # What `Method.for_refits` worked out on a larger set.

    def take(self, indices: Array) -> "Training":
        """The training set of the rows at `indices`."""
        inputs, templates = self.inputs.take(indices), self.templates.take(indices)
        return replace(self, inputs=inputs, templates=templates, positions=self.positions[indices])

    def of_sequences(self, sequences: Array) -> "Training":
        """The training set of some of its sequences, given by their indices in the catalog."""
        return self.take(np.searchsorted(self.positions, self.catalog.rows_of(sequences)))

    @cached_property
    def sequences(self) -> Array:
        """The index in the catalog of each row's sequence."""
        return self.catalog.row_owners[self.positions]

    @cached_property
    def subjects(self) -> Array:
        """Each row's subject, numbered from 0 without gaps."""
        return np.unique(self.catalog.subjects[1][self.sequences], return_inverse=True)[1]

    def label(self, name: str) -> Array:
        """Each row's label `name`, as text; empty where there is none."""
        return self.catalog.label(name)[self.sequences]

    def __str__(self) -> str:
        subjects = plural(self.subjects.max() + 1, "subject")
        return f"{plural(len(self.positions), 'template')} of {subjects}"


def parameter(default: Any, help: str, parse: parsers.Parser | None = None) -> Any:
    """Declares a method's parameter, which becomes an option with this `help`.

    `parse` checks and converts a value. Without it, the type of `default` decides.
    """
    by_type = {bool: parsers.switch, int: parsers.whole(0), float: parsers.number(0)}
    parse = parse or by_type.get(type(default), lambda value: value)
    return field(default=default, metadata={"help": help, "parse": parse})


@dataclass_transform(eq_default=False)
@dataclass(eq=False)
class Method(Seeded):
    """A way to learn features from templates.

    Annotated attributes are its parameters. Attributes that it learns end in an underscore.
    """

    seed: int = field(default=0, kw_only=True)

    # How its features are matched, unless the user says otherwise.
    classifier: ClassVar[str] = "nearest"
    metric: ClassVar[str] = "euclidean"
    supervised: ClassVar[bool] = False  # Whether it needs two subjects to learn from.
    learns: ClassVar[bool] = True  # Whether it needs a training set at all.
    wants_images: ClassVar[bool] = False  # Whether X is (n, height, width) rather than (n, values).
    needs_pictures: ClassVar[bool] = False  # If so, it can only be the first step of a chain.
    can_feed: ClassVar[bool] = True  # If not, it can only be the last.
    parallel: ClassVar[bool] = False  # Whether several fits or blocks may run at once.
    # A stranger's mean margin under the default matching, if that varies little between data sets.
    stranger_margin: ClassVar[float | None] = None
    # Its defaults for making templates from frames.
    template_settings: ClassVar[dict[str, Any]] = {}
    # Attributes that are True, except in a model from before a change to the method. They are not
    # parameters. Files record them, so that an old model keeps giving the same results.
    revisions: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclass(eq=False)(cls)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns from the rows X of the subjects y (n,), and returns the method itself."""
        raise NotImplementedError

    def transform(self, X: Any) -> Array:
        """The features (n, values) of the rows X."""
        raise NotImplementedError

    # What scikit-learn asks of an estimator.

    def fit_transform(self, X: Any, y: Any = None, **labels: Any) -> Array:
        """`fit`, then `transform`."""
        return self.fit(X, y, **labels).transform(X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name, in the order of the constructor."""
        cls: type = type(self)
        return {name: getattr(self, name) for name in _parameter_names(cls)}

    def set_params(self, **parameters: Any) -> Self:
        """Changes parameters, and returns the method itself."""
        known = self.get_params()
        for name, value in parameters.items():
            if name not in known:
                raise UsageError(f"{self.name} has no parameter '{name}', only {', '.join(known)}")
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(required=self.supervised), TransformerTags())

    # What gaitcli asks of a method. These defaults suit a simple one.

    @property
    def name(self) -> str:
        """Its name in METHODS, or else MODULE:CLASS."""
        return BUILT_IN_NAMES.get(type(self)) or usercode.name_of(type(self))

    @property
    def is_built_in(self) -> bool:
        """Whether its class is gaitcli's, and not a user's."""
        return type(self).__module__.startswith("gaitcli.")

    @property
    def can_be_saved(self) -> bool:
        """Whether its name and arrays restore it. A file never holds a user's code."""
        return type(self) in BUILT_IN_NAMES

    def record(self) -> dict[str, Any]:
        """Its name and parameters, as files and results hold them."""
        names = [name for name in self.get_params() if name != "seed" and not name.endswith("_")]
        settings = {name: getattr(self, name) for name in (*names, *self.revisions, "seed")}
        return {"method": self.name} | {name: json_value(value) for name, value in settings.items()}

    def unfitted(self, **changes: Any) -> Self:
        """A copy that has learned nothing, with `changes` to its parameters, which are checked."""
        method = copy.copy(self)
        for name in self._learned_names():
            delattr(method, name)
        method.seed = parsers.plain(changes.pop("seed", self.seed))
        method.set_params(**changes)
        for declared in fields(method):
            if parse := declared.metadata.get("parse"):
                name, value = declared.name, getattr(method, declared.name)
                checked = declared.default if value is None else parsers.parsed(name, value, parse)
                setattr(method, name, checked)
        if self.is_built_in:
            return method
        # A user's class may keep what it learns under any name, or inside other estimators.
        with usercode.running(self.name, method.seed):
            rebuilt = type(self)(**unfitted_copy(stored_arguments(method)))
        rebuilt.seed = method.seed
        return rebuilt

    def prepare(self, templates: Templates) -> Rows:
        """The rows for `learn` and `project`. This step learns nothing, so all folds share it."""
        if self.wants_images and len(templates.rows.shape) != 2:
            raise UsageError(f"{self.name} needs rows that are matrices, but these are vectors")
        return templates.rows

    def learn(self, training: Training) -> None:
        """Fits it to a training set."""
        rows = training.inputs.load(training.machine)
        with usercode.running(self.name, self.seed):
            self._seed_and_fit(self, rows, training)

    def _seed_and_fit(self, estimator: Any, rows: Array, training: Training) -> None:
        """Calls a user's `fit`, with each further label that it has a keyword for."""
        seed_throughout(estimator, self.seed)
        wanted = inspect.signature(estimator.fit).parameters
        labels = {
            key: training.label(name) for key, name in LABEL_KEYWORDS.items() if key in wanted
        }
        estimator.fit(rows if self.wants_images else flat(rows), training.subjects, **labels)

    def project(self, block: Array) -> Array:
        """From prepared rows (n, ...) to float32 features (n, ...)."""
        with usercode.running(self.name, usercode.seed_for(block, self.seed)):
            features = self.transform(block if self.wants_images else flat(block))
        return checked_rows(features, f"the result of {self.name}'s transform", len(block))

    def features(self, inputs: Rows, machine: Machine) -> Rows:
        """The features of prepared rows. A user's code gets one block at a time."""
        return Rows.of(np.concatenate([self.project(rows) for _, rows in inputs.blocks(machine)]))

    def sweep(
        self, training: Training, choices: Sequence[Components], inputs: Rows
    ) -> Iterator[Rows | BeyondRankError]:
        """The features of `inputs` after a fit with each choice of components."""
        for choice in choices:
            fitted = self.unfitted() if choice is None else self.unfitted(components=choice)
            try:
                fitted.learn(training)
            except BeyondRankError as error:
                yield error
            else:
                yield fitted.features(inputs, training.machine)

    def for_refits(self, pool: Training) -> Training:
        """`pool` in a form that speeds up leave-one-out, which refits on nearly all of it."""
        return pool

    def metric_for(self, asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
        """The metric for features of this shape, by the rule of `choose_metric`."""
        return choose_metric(asked, default, shape)

    def gallery(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> Matcher:
        """What probes are matched against. It may use the parameters, but nothing learned."""
        return Gallery(features, enrolment, job)

    def learned(self) -> list[dict[str, Any]]:
        """What a model file stores: for each part of the model, arrays and numbers by name."""
        names = [name for name in self._learned_names() if name != "input_shape_"]
        return [{name[:-1]: getattr(self, name) for name in names}]

    def restore(self, parts: list[dict[str, Any]]) -> None:
        """The inverse of `learned`."""
        for name, value in parts[0].items():
            setattr(self, f"{name}_", value)

    def _learned_names(self) -> list[str]:
        return [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]


class BlockMethod(Method):
    """A method that reads its rows in blocks, on all cores. It writes `learn` and `project`."""

    supervised = True
    parallel = True

    def fit(self, X: Any, y: Any = None, **labels: Any) -> Self:
        """Learns from X of shape (n, height, width), or (n, values) if it flattens anyway.

        `y` (n,) names each row's subject. `views`, `conditions` and `takes` may label them further.
        """
        given = checked_rows(X, "X")
        row_shape = getattr(X, "row_shape", None) if self.wants_images else None
        rows = Rows.of(given.reshape(-1, *row_shape) if row_shape else given)
        if y is None and self.supervised:
            raise UsageError(f"{self.name} needs y, the subject of each row")
        columns = {"subject": np.zeros(len(rows), int) if y is None else y}
        for keyword, column in labels.items():
            if keyword not in LABEL_KEYWORDS:
                raise UsageError(f"fit takes {', '.join(LABEL_KEYWORDS)}, but not {keyword}")
            columns[LABEL_KEYWORDS[keyword]] = column
        catalog = Catalog.of_rows(columns, len(rows))
        # scikit-learn wants the parameters left as given, so a copy with checked ones learns.
        fitted = self.unfitted()
        templates = Templates.of_features(rows) if row_shape else Templates(rows, rows)
        with Machine(allowed_cores()) as machine:
            inputs = fitted.prepare(templates)
            fitted.learn(Training(inputs, templates, catalog, np.arange(len(rows)), machine))
        vars(self).update({name: getattr(fitted, name) for name in fitted._learned_names()})
        self.input_shape_ = rows.shape
        return self

    def transform(self, X: Any) -> Array:
        """The features (n, values) of X, whose rows are shaped as in `fit`, or flattened."""
        shape = self._fitted_shape()
        given = checked_rows(X, "X")
        if given.shape[1:] not in (shape, (prod(shape),)):
            raise UsageError(f"X has rows of shape {given.shape[1:]}, but fit was given {shape}")
        rows = Rows.of(given.reshape(-1, *shape))
        with Machine(allowed_cores()) as machine:
            features = self.features(self.prepare(Templates(rows, rows)), machine).load(machine)
        return FlatMatrices.of(features) if features.ndim == 3 else flat(features)

    @property
    def n_features_in_(self) -> int:
        """The number of values in a row of X, such as height times width. Unset before `fit`."""
        return prod(self.input_shape_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column that `transform` gives: pca0, pca1, ... for the class PCA."""
        width = prod(self._fitted_shape())
        if input_features is not None and len(input_features) != width:
            raise UsageError(f"input_features has {len(input_features)} names, but X had {width}")
        count = self.transform(np.zeros((1, width))).shape[1]
        return texts(f"{type(self).__name__.lower()}{column}" for column in range(count))

    def features(self, inputs: Rows, machine: Machine) -> Rows:
        """The features of prepared rows, computed whenever a block of them is read."""
        shape = self.project(np.zeros((1, *inputs.shape), np.float32)).shape[1:]
        return inputs.then(self.project, shape)

    def _fitted_shape(self) -> tuple[int, ...]:
        if not hasattr(self, "input_shape_"):
            raise UsageError(f"{self.name} is not fitted; call fit first")
        return self.input_shape_


class Raw(BlockMethod):
    """The method `none`: the templates are the features."""

    supervised = False
    learns = False

    def learn(self, training: Training) -> None:
        """There is nothing to learn."""

    def project(self, block: Array) -> Array:
        """The block itself."""
        return block

    def features(self, inputs: Rows, machine: Machine) -> Rows:
        """The rows themselves, which spares a copy."""
        return inputs

    def learned(self) -> list[dict[str, Any]]:
        """No parts."""
        return []

    def restore(self, parts: list[dict[str, Any]]) -> None:
        """There is nothing to restore."""


def json_value(value: Any) -> Any:
    """A simple value as it is, and any other as text without memory addresses."""
    value = parsers.plain(value)
    is_finite = isinstance(value, float) and isfinite(value)
    if is_finite or isinstance(value, str | int | None):
        return value
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)).split())


@lru_cache(maxsize=64)
def _parameter_names(method: type) -> list[str]:
    return list(inspect.signature(method).parameters)
