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
from gaitcli.core.declarations import require_few_runs
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.parsers import by_step
from gaitcli.core.settings import mention
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import TRAIN_SET, Protocol
from gaitcli.methods import DEFAULT_FOR_FEATURES, DEFAULT_METHOD
from gaitcli.methods.base import Method, Training
from gaitcli.methods.chain import Chain
from gaitcli.methods.external import (
    ANY_NAME,
    Foreign,
    argument_names,
    as_method,
    chained,
    loaded,
    named_steps,
)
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
    """All of `settings_by_method` in one list."""
    return [method for settings in settings_by_method(options, default) for method in settings]


def settings_by_method(options: Learning, default: str = DEFAULT_METHOD) -> list[list[Method]]:
    """For each method that the options name, an unfitted one for each combination of its settings.

    `components` is left out, because one fit can serve all its values. So is a `param` that the
    template function takes too: it changes with the templates, and the method follows.
    """
    named = options.listed("method") or [default]
    chains = list(map(named_steps, named))
    _require_params_taken([step for steps in chains for step in steps], options)
    by_method = [_with_each_param(steps, options) for steps in chains]
    methods = [variants[0] for variants in by_method]
    for name, value in options.given("components", *options.parameters).items():
        if not any(name in method.record() for method in methods):
            names = ",".join(method.name for method in methods)
            is_users = len(methods) == 1 and not methods[0].can_be_saved
            hint = "; give its own with `param`" if is_users else ""
            raise UsageError(f"{mention(name, value)} does not apply to the method {names}{hint}")
    for method in methods:
        _check_values_by_step(method, options)

    for variants in by_method:
        parameters = [name for name in options.parameters if name in variants[0].record()]
        changes = [each.given(*parameters, "seed") for each in options.variants(*parameters)]
        require_few_runs(len(variants) * len(changes))
        variants[:] = [method.unfitted(**change) for method in variants for change in changes]
    return by_method


def _with_each_param(steps: list[Any], options: Learning) -> list[Method]:
    """The method of these steps, with each combination of the `param` values that they take."""
    taken, kind = [_params_for(step, options) for step in steps], options.kind
    swept = [
        f"param.{name}"
        for name in options.param or {}
        if any(name in names for names in taken)
        and (kind is None or isinstance(kind, str) or not kind.takes(name))
    ]
    methods = []
    for variant in options.variants(*swept):
        param = variant.param or {}
        built = [as_method(step, {n: param[n] for n in names}) for step, names in zip(steps, taken)]
        methods.append(chained(built))
    for step, names in zip(built, taken):
        for name in options.given("components", "seed", *options.parameters):
            if name in names and name in step.record() and not isinstance(step, Foreign):
                raise UsageError(f"`{name}` and `param` both set {name} of {step.name}; give one")
    return methods


def _check_values_by_step(method: Method, options: Learning) -> None:
    """Refuses, before any frame is read, a value A+B that does not match the method's steps."""
    for name in ("components", *options.parameters):
        for value in options.listed(name):
            if len(by_step(value)) == 1 or name not in method.record():
                continue
            if not isinstance(method, Chain):
                raise UsageError(
                    f"`{name}={value}` has a value for each step of a chain, but {method.name} is "
                    "one method; evaluate it apart, and compare the results files"
                )
            method.unfitted(**{name: value})


def _params_for(named: Any, options: Learning) -> list[str]:
    """The names in `param` that go to the constructor of `named`."""
    arguments = argument_names(named) if options.param else []
    for_templates = options.template_param_names()
    return [
        name
        for name in options.param or {}
        if name in arguments or (ANY_NAME in arguments and name not in for_templates)
    ]


def _require_params_taken(named: list[Any], options: Learning) -> None:
    """Refuses a name in `param` that neither a class nor a template function takes."""
    taken = {name for each in named for name in _params_for(each, options)}
    for name in options.param or {}:
        if name in taken or name in options.template_param_names():
            continue
        offers = [
            f"{loaded(each)[0]} takes {', '.join(arguments)}"
            for each in named
            if (arguments := argument_names(each))
        ]
        reason = "; ".join(offers) or (
            "no method here is a class with arguments, and gaitcli's own take theirs as options"
        )
        raise UsageError(f"`param` does not apply, since nothing takes '{name}': {reason}")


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
    if not fitted.can_be_saved:
        return training.catalog.take(np.unique(training.sequences)).digest.encode()
    values = [value for part in fitted.learned() for value in part.values()]
    return b"".join(xxhash.xxh3_128_digest(np.ascontiguousarray(value).data) for value in values)
