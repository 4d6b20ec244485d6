"""The stage `evaluate`: from sources to runs, and from runs to results.

A run is one method with one choice of settings on one set of data. This file works out which runs
were asked for. `scoring.py` makes each of them.
"""

from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from typing import Any

from gaitcli.compute.machine import Machine
from gaitcli.core.declarations import require_few_runs
from gaitcli.core.errors import GaitError, RefitNeededError, UsageError, plural
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.leaks import TrainedOnProbesError
from gaitcli.evaluation.matching import Keep, MatchOptions, require_room
from gaitcli.evaluation.protocol import LISTS, PROBE_SET, TEST_SET, Protocol, named_protocol
from gaitcli.evaluation.summary import as_json, summarise
from gaitcli.evaluation.trials import Run
from gaitcli.methods.base import Method
from gaitcli.methods.external import chosen_settings
from gaitcli.reports import score_files
from gaitcli.reports.tables import result_sheet
from gaitcli.stages import split
from gaitcli.stages.fit import methods_of, saved_model, suggest_method
from gaitcli.stages.load import open_sources
from gaitcli.stages.options import DEFAULT_TOP, EvaluateOptions, Probing, Running
from gaitcli.stages.reading import (
    RAW,
    ReadOptions,
    TemplateSpec,
    as_source,
    input_files,
    kind_of_source,
)
from gaitcli.stages.results import Results, kind_of_anything, runs_in
from gaitcli.stages.scoring import evaluate_methods, evaluate_model
from gaitcli.stages.skips import require_whole
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard
from gaitcli.store.outputs import whole_or_nothing

_OPTIONS_FOR_RESULTS = {*Running.declared(), "output", "format", "names", "ranks"}
_OPTIONS_FOR_RESULTS |= {"report", "pictures"}
_TABLE_ENDINGS = (".tex", ".csv", ".json", ".md", ".txt", ".html")


def evaluate(sources: list[Any], options: EvaluateOptions, machine: Machine) -> Results:
    """Makes or reads the runs, sums them up, and writes the files that were asked for."""
    _check_outputs(options)
    with ExitStack() as outputs:  # They appear together, and only if all goes well.
        evaluation = _Evaluation(machine, outputs)
        runs = evaluation.runs_of_all(sources, options)
        ranks = options.ranks or runs[0].ranks
        summary = summarise(runs, ranks, intervals=not options.ranks_only, paired=True)
        results = Results(as_json(summary), result_sheet(summary), runs)
        if options.report:
            from gaitcli.reports.page import report_page  # It imports matplotlib, which is slow.

            pictures = (
                _pictures(options.pictures, machine) if options.pictures is not None else None
            )
            templates = evaluation.first_templates if pictures is None else pictures
            page = report_page(summary, results.sheet, runs, templates)
            outputs.enter_context(whole_or_nothing(options.report)).write_text(page, "utf-8")
        if options.output:
            results.save(options.output)
    return results


class _Evaluation:
    """The runs of one call, and what they share."""

    def __init__(self, machine: Machine, outputs: ExitStack) -> None:
        self.machine, self.outputs = machine, outputs
        self.first_templates: Data | None = None  # For the pictures of a report.

    def runs_of_all(self, sources: list[Any], options: EvaluateOptions) -> list[Run]:
        """The sources are joined, unless some are results or each has a name of its own."""
        names = options.names or []
        names_are_of_sources = len(names) == len(sources) > 1
        saved = {
            index: runs_in(source)
            for index, source in enumerate(sources)
            if kind_of_anything(source, options.values) == "results"
        }
        are_apart = names_are_of_sources or bool(saved)
        parts = [[source] for source in sources] if are_apart else [sources]
        _check_count(options, len(sources), len(parts) - len(saved), saved)

        runs = []
        for index, part in enumerate(parts):
            part_runs = saved.get(index) or self.runs_of_sweep(part, options)
            if len(parts) > 1:
                is_object = isinstance(part[0], Data | Results)
                file = f"run {index + 1}" if is_object else str(part[0])
                part_runs = [run.noting(file=file) for run in part_runs]
            if names_are_of_sources:
                part_runs = [run.noting(given_name=names[index]) for run in part_runs]
            runs += part_runs
        if names and not names_are_of_sources:
            runs = [run.noting(given_name=name) for run, name in zip(runs, names)]
        return runs

    def runs_of_sweep(self, sources: list[Any], options: EvaluateOptions) -> list[Run]:
        """The runs on one set of data: for each kind of template, each method and each seed."""
        model = saved_model(options)
        require_lists = split.check_early(options, LISTS)
        if options.gallery and not options.probe:
            raise UsageError("`gallery` needs at least one `probe`")
        has_raw_data = RAW in [kind_of_source(as_source(s), options.values) for s in sources]

        runs = []
        for variant in options.variants("kind"):
            for methods in [[]] if model else _sharing_templates(variant, has_raw_data):
                reading = ReadOptions.of(variant)
                if methods and has_raw_data:
                    preferred = methods[0].template_settings
                    reading = replace(
                        reading, method_settings=preferred, check_protocol=require_lists
                    )
                required = TemplateSpec.of(model) if model else None
                data = open_sources(sources, reading, self.machine, required)
                if self.first_templates is None and not data.card:
                    self.first_templates = data
                for seeded in variant.variants("seed"):
                    unfitted = [method.unfitted(**seeded.given("seed")) for method in methods]
                    runs += self.score(sources, data, model, unfitted, seeded)
        return runs

    def score(
        self,
        sources: list[Any],
        data: Data,
        model: Model | None,
        methods: list[Method],
        options: EvaluateOptions,
    ) -> list[Run]:
        """Applies the protocol to `data`, and scores the saved model or else fits the methods."""
        machine, card = self.machine, card_of(data, model)
        require_whole(data)
        fits = card is None or options.method is not None  # Features are matched as they are.
        if not fits:
            reason = f"to the features in {data.name} without `method`"
            options.refuse([*options.fitting_options(), "train"], reason)

        protocol = _protocol(data, card, fits, options, machine)
        model_seed = card.method.seed if card else 0
        plan = Plan(protocol, data.catalog, model_seed if options.seed is None else options.seed)
        plan.probe_sets()  # A term that matches nothing at all is an error, and comes first.
        selectors = protocol.user_selectors(with_train=fits)
        facts = {
            "unmatched": split.check_selectors(selectors, data, options, machine.console),
            "probes_with_walk_enrolled": plan.probes_with_walk_enrolled(),
            "test_subjects": plan.test_subjects(),
            "ranks": sorted({1, *(options.ranks or protocol.ranks or [5])}),
        }
        if fits:
            suggest_method(plan, data, options, machine.console)
        require_room(plan, _count_runs(options), options.ranks_only, machine.memory)

        variants = options.variants("classifier", "metric")
        scorings = [self.scoring(sources, plan, variant) for variant in variants]
        try:
            if fits:
                components = options.listed("components")
                is_sweep = len(methods) > 1 or bool({"method", "components"} & set(options.sweeps))
                runs = evaluate_methods(
                    data, methods, components, plan, scorings, machine, is_sweep
                )
            else:
                runs = [evaluate_model(data, model, plan, each, machine) for each in scorings]
        except TrainedOnProbesError as error:
            problem = f"{model.name if model else data.name}: {error}"
            if not fits and card and protocol.refits:
                raise _refit_needed(problem, sources, data, card, protocol, options) from error
            raise GaitError(
                f"{problem}; train on other sequences with `train`, or leave these out with `test`"
            ) from error

        training_data = card.trained_on if card and not fits else data.sources
        return [run.noting(trained_on=list(training_data), **facts) for run in runs]

    def scoring(self, sources: list[Any], plan: Plan, options: EvaluateOptions) -> MatchOptions:
        """How to match, and which files to write while the distances flow past."""
        top = (options.top or DEFAULT_TOP) if options.matches else 0
        keep = Keep(top, scores=bool(options.scores), distances=options.fuse)
        scoring = MatchOptions(options.classifier, options.metric, options.ranks_only, keep)
        if options.matches:
            writer = score_files.matches(options.matches, plan)
            scoring.listeners.append(self.outputs.enter_context(writer))
        if options.scores:
            writer = score_files.scores(options.scores, plan, input_files(sources, options))
            scoring.listeners.append(self.outputs.enter_context(writer))
        return scoring


def _sharing_templates(options: EvaluateOptions, has_raw_data: bool) -> list[list[Method]]:
    """The methods in order, in groups that want the same templates from raw data."""
    methods, given = methods_of(options), options.given()

    def preferred_settings(method: Method) -> dict[str, Any]:
        settings = method.template_settings if has_raw_data else {}
        return {name: value for name, value in settings.items() if name not in given}

    return [list(group) for _, group in groupby(methods, preferred_settings)]


def _protocol(
    data: Data, card: ModelCard | None, fits: bool, options: EvaluateOptions, machine: Machine
) -> Protocol:
    protocol = split.protocol_for(data, card, options, machine.console)
    protocol = protocol or named_protocol("leave-one-out")
    if fits:
        protocol.require(LISTS)
    elif card and card.templates.kind == "imported" and not card.method.learns:
        protocol.require([PROBE_SET])  # A network's evaluator is given the test set alone.
    else:
        protocol.require([TEST_SET, PROBE_SET])
    if card and card.axis and not protocol.axis:
        return replace(protocol, axis=card.axis)
    return protocol


def _pictures(source: Any, machine: Machine) -> Data:
    templates = open_sources([source], ReadOptions(), machine)
    if templates.card:
        raise GaitError(f"{templates.name} holds features, but `pictures` takes templates")
    return templates


def _check_outputs(options: EvaluateOptions) -> None:
    if not options.matches:
        options.refuse(["top"], "without `matches`")
    if not options.report:
        options.refuse(["pictures"], "without `report`")
    if options.output and options.output.suffix.lower() in _TABLE_ENDINGS:
        raise UsageError(
            f"{options.output}: `output` writes an HDF5 results file, so name it .h5; "
            "for tables, choose a `format` and redirect what is printed, or give `report`"
        )


def _check_count(
    options: EvaluateOptions, sources: int, data_sets: int, saved: dict[int, list[Run]]
) -> None:
    """Refuses, before any frame is read, the options that do not suit the number of runs."""
    if not data_sets:
        others = [name for name in options.given() if name not in _OPTIONS_FOR_RESULTS]
        options.refuse(others, "to results, which are already scored")
    new_runs = data_sets * _count_runs(options) if data_sets else 0
    require_few_runs(new_runs)
    count = new_runs + sum(map(len, saved.values()))
    if count > 1:
        options.refuse(["matches", "scores"], "to a sweep or a comparison")
    if options.names and len(options.names) != count and not len(options.names) == sources > 1:
        per_source = f", or for each of the {sources} sources" if sources > 1 else ""
        raise UsageError(
            f"`names` has {plural(len(options.names), 'name')} for {plural(count, 'run')}; "
            f"give one for each run{per_source}"
        )


def _count_runs(options: EvaluateOptions) -> int:
    """The number of runs that one set of data gives."""
    fits = 1
    if options.model is None:
        components = len(options.listed("components")) or 1
        methods = methods_of(options)
        fits = sum(components if "components" in each.get_params() else 1 for each in methods)
    elif "kind" in options.sweeps:
        raise UsageError("`model` has one kind of template, so `kind` cannot list several")
    return fits * len(options.variants("kind", "seed", "classifier", "metric"))


def _refit_needed(
    problem: str,
    sources: list[Any],
    data: Data,
    card: ModelCard,
    protocol: Protocol,
    options: EvaluateOptions,
) -> RefitNeededError:
    """The error for a saved model under a protocol that refits, with the call that would work."""
    settings = chosen_settings(card.method.record())
    if all(kind_of_source(as_source(source), options.values) == RAW for source in sources):
        settings |= card.templates.chosen()
    elif card.templates.gabor and not card.earlier:
        settings["gabor"] = True
    if protocol != data.protocol:
        settings["protocol"] = protocol.name
    kept = ("layout", "select", "classifier", "metric", "protocol", "split", "test")
    for name in (*kept, *Probing.declared()):
        if name in options.as_given:
            settings[name] = options.as_given[name]
    is_projected = data.card and data.card.digest == card.digest
    return RefitNeededError(
        f"{problem}; {protocol.name} trains a new model in every fold, so give evaluate the "
        "templates and the method, not a saved model",
        ["TEMPLATES.h5"] if is_projected else list(map(str, sources)),
        settings,
    )
