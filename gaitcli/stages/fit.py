"""The stage `fit`: from the options to a method, and from a training set to a `Model`."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import IDENTIFYING_FACTS, Catalog
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import mention
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import TRAIN_SET, Protocol
from gaitcli.methods import DEFAULT_FOR_FEATURES, DEFAULT_METHOD, METHODS
from gaitcli.methods.base import Method, Training
from gaitcli.methods.external import as_method
from gaitcli.stages import split
from gaitcli.stages.load import open_sources
from gaitcli.stages.options import EvaluateOptions, FitOptions, IdentifyOptions, Learning
from gaitcli.stages.reading import ReadOptions
from gaitcli.stages.skips import require_whole
from gaitcli.store.data import Data
from gaitcli.store.model import Model, ModelCard, read_model, require_saveable, write_model


def fit(sources: list[Any], options: FitOptions, machine: Machine) -> Model:
    """The model of the sources' training set, which is also written if there is an `output`."""
    method = the_method(options)
    if options.output:
        require_saveable(method)
    reading = ReadOptions.of(
        options,
        method_settings=method.template_settings,
        check_protocol=split.check_early(options, [TRAIN_SET]),
    )
    data = open_sources(sources, reading, machine)
    require_whole(data)
    if data.card and options.method is None:
        method = the_method(options, DEFAULT_FOR_FEATURES)

    console = machine.console
    protocol = split.protocol_for(data, data.card, options, console)
    split.check_selectors(protocol.user_selectors() if protocol else [], data, options, console)
    if protocol and Plan.applies(protocol, data.catalog):
        suggest_method(Plan(protocol, data.catalog), data, options, console)
    return fit_model(data, method, protocol, machine, options.output)


def methods_of(options: Learning, default: str = DEFAULT_METHOD) -> list[Method]:
    """Each method that the options name, unfitted, once for each combination of its parameters.

    `components` is left out, because one fit can serve all its values.
    """
    named = options.listed("method") or [default]
    if all(isinstance(name, str) and name in METHODS for name in named):
        options.refuse(["param"], "to gaitcli's own methods, whose parameters are options")
    methods = [as_method(name, options.param or {}) for name in named]
    for name, value in options.given("components", *options.parameters).items():
        if not any(name in method.record() for method in methods):
            names = ",".join(method.name for method in methods)
            hint = "" if names in METHODS or "," in names else "; give its own with `param`"
            raise UsageError(f"{mention(name, value)} does not apply to the method {names}{hint}")

    variants = []
    for method in methods:
        parameters = [name for name in options.parameters if name in method.record()]
        for variant in options.variants(*parameters):
            variants.append(method.unfitted(**variant.given(*parameters, "seed")))
    return variants


def the_method(options: Learning, default: str = DEFAULT_METHOD) -> Method:
    """The one method of a stage that runs no sweeps."""
    [method] = methods_of(options, default)
    return method.unfitted(components=options.components) if options.components else method


def saved_model(options: EvaluateOptions | IdentifyOptions) -> Model | None:
    """The option `model`, which takes the place of all that says what to fit."""
    if options.model is None:
        return None
    options.refuse([*options.fitting_options(), "train"], "with `model`, which is already fitted")
    return as_model(options.model)


def as_model(model: Any) -> Model:
    """A model that was given as such or as a file."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike):
        raise UsageError("`model` is what gaitcli.fit returns, or the path of a model file")
    return read_model(Path(model))


def suggest_method(plan: Plan, data: Data, options: Learning, console: Console) -> None:
    """Says so if the method was left at its default where another does far better."""
    if options.method is None and not data.card and plan.trains_across_views():
        console.note(
            "this split trains on other people at several views, where the method crossview "
            "does far better than the default"
        )


def fit_model(
    data: Data,
    method: Method,
    protocol: Protocol | None,
    machine: Machine,
    output: Path | None = None,
) -> Model:
    """Fits `method` to the protocol's training set, or to every row if the protocol has none.

    A protocol may ask for a branch for each gallery view. With `output`, each branch goes to that
    file as soon as it is fitted, and so leaves the memory.
    """
    effective = protocol or Protocol("none")
    axis, training_sets = _training_sets(data, effective)
    feature_shapes, digest = [], xxhash.xxh3_128(repr(method.record()).encode())

    def fitted_branches() -> Iterator[Method]:
        branches = machine.console.progress(training_sets.items(), len(training_sets), "models")
        for branch, sequences in branches:
            fitted = method.unfitted()
            training = training_set(fitted, data, sequences, branch, machine)
            fitted.learn(training)
            feature_shapes.append(fitted.features(training.inputs.take(slice(1)), machine).shape)
            digest.update(_identity(fitted, training))
            if training.templates.kind and not training.templates.gabor:
                vars(fitted)["input_shape_"] = training.templates.rows.shape
            yield fitted

    def card() -> ModelCard:
        """It can be made only after all branches are fitted."""
        used = np.unique(np.concatenate(list(training_sets.values())))
        trained = data.catalog.take(used if method.learns else used[:0])
        facts = {name: trained.facts[name] for name in IDENTIFYING_FACTS}
        return ModelCard(
            method=method,
            templates=data.settings,
            template_shape=data.card.template_shape if data.card else data.unfiltered.shape,
            trained=Catalog(facts, trained.labels),
            feature_shapes=feature_shapes,
            digest=digest.hexdigest(),
            protocol=protocol,
            train=effective.training_in_words(),
            axis=axis,
            branches=list(training_sets),
            split_given=protocol != data.protocol or bool(data.card and data.card.split_given),
            earlier=data.card,
            trained_on=data.sources if method.learns else (),
            value_columns=data.value_columns,
            data_set=data.fingerprints(),
        )

    if output:
        write_model(output, fitted_branches(), len(training_sets), card)
        return read_model(output)
    branches = dict(zip(training_sets, fitted_branches()))
    return Model.in_memory("the model", card(), branches)


def training_set(
    method: Method, data: Data, sequences: Array, branch: str, machine: Machine
) -> Training:
    """The rows of `sequences` (indices into the catalog, ascending), prepared for `method`."""
    row_indices = data.catalog.rows_of(sequences)
    templates = data.inputs(branch).take(row_indices)
    return Training(method.prepare(templates), templates, data.catalog, row_indices, machine)


def _training_sets(data: Data, protocol: Protocol) -> tuple[str, dict[str, Array]]:
    """The label that tells the model's branches apart, if any, and each branch's sequences."""
    sets = Plan(protocol, data.catalog).training_sets()
    axis = protocol.axis if protocol.fits_each_gallery else ""
    if not (data.card and data.card.axis):
        return axis, sets
    # Each branch of the earlier model has features of its own, and so gets its own new branch.
    if axis not in ("", data.card.axis):
        raise GaitError(f"{data.name} has a branch for each {data.card.axis}, not for each {axis}")
    return data.card.axis, sets if axis else dict.fromkeys(data.card.branches, sets[""])


def _identity(fitted: Method, training: Training) -> bytes:
    """What tells one fitted model from another: its arrays, or a hash of a user's training set."""
    if fitted.name not in METHODS:
        return training.catalog.take(np.unique(training.sequences)).digest.encode()
    values = [value for part in fitted.learned() for value in part.values()]
    return b"".join(xxhash.xxh3_128_digest(np.ascontiguousarray(value).data) for value in values)
