"""The stage `evaluate`: from sources to runs, and from runs to results.

A run is one method with one choice of settings on one set of data. This file works out which runs
were asked for. `scoring.py` makes each of them, or `tuning.py` with `tune`.
"""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from gaitcli.compute.machine import Machine
from gaitcli.core.declarations import require_few_runs
from gaitcli.core.errors import GaitError, RefitNeededError, UsageError, plural
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.fusion import fuse
from gaitcli.evaluation.leaks import TrainedOnProbesError
from gaitcli.evaluation.matching import Keep, MatchOptions, require_room
from gaitcli.evaluation.protocol import LISTS, PROBE_SET, TEST_SET, Protocol, named_protocol
from gaitcli.evaluation.summary import summarise
from gaitcli.evaluation.trials import Run
from gaitcli.methods.base import Method
from gaitcli.methods.external import chosen_settings
from gaitcli.reports import score_files
from gaitcli.stages import split
from gaitcli.stages.fit import saved_model, settings_by_method, suggest_method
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
from gaitcli.stages.scoring import Experiment, evaluate_methods, evaluate_model
from gaitcli.stages.skips import require_whole
from gaitcli.stages.tuning import evaluate_tuned
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard
from gaitcli.store.outputs import whole_or_nothing
from gaitcli.templates.kinds import UserKind

_OPTIONS_FOR_RESULTS = {*Running.declared(), "output", "format", "tables", "names", "ranks"}
_OPTIONS_FOR_RESULTS |= {"report", "pictures", "matches", "top"}
_TABLE_ENDINGS = (".tex", ".csv", ".json", ".md", ".txt", ".html")


def evaluate(sources: list[Any], options: EvaluateOptions, machine: Machine) -> Results:
    """Makes or reads the runs, sums them up, and writes the files that were asked for."""
    _check_outputs(options)
    with ExitStack() as outputs:  # They appear together, and only if all goes well.
        evaluation = _Evaluation(machine, outputs)
        runs = evaluation.runs_of_all(sources, options)
        ranks = options.ranks or runs[0].ranks
        summary = summarise(runs, ranks, intervals=not options.ranks_only, paired=True)
        results = Results.of(summary, runs, options.tables)
        if options.report:
            from gaitcli.reports.page import report_page  # It imports matplotlib, which is slow.

            pictures = (
                _pictures(options.pictures, machine) if options.pictures is not None else None
            )
            templates = evaluation.first_templates if pictures is None else pictures
            page = report_page(summary, runs, templates)
            outputs.enter_context(whole_or_nothing(options.report)).write_text(page, "utf-8")
        if options.matches and not evaluation.streams_matches:
            path = outputs.enter_context(whole_or_nothing(options.matches))
            score_files.write_matches(path, runs, options.top)
        if options.output:
            results.save(options.output)
    if results.sheet.tables_alone and options.format in ("latex", "markdown"):
        for note in results.sheet.notes:  # In the table's file they are only comments.
            machine.console.note(note)
    return results


class _Opened(NamedTuple):
    """The data of some sources, and how it was read."""

    sources: list[Any]
    reading: ReadOptions
    required: TemplateSpec | None
    data: Data


class _Evaluation:
    """The runs of one call, and what they share."""

    def __init__(self, machine: Machine, outputs: ExitStack) -> None:
        self.machine, self.outputs = machine, outputs
        self.first_templates: Data | None = None  # For the pictures of a report.
        self.streams_matches = False  # Only a single new run lists its matches while it is scored.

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
        count = _check_count(options, len(sources), len(parts) - len(saved), saved)
        self.streams_matches = bool(options.matches) and count == 1 and not saved
        if not self.streams_matches:
            score_files.require_kept_matches(options.top)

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
        return _with_fusions(runs, options) if options.fuse else runs

    def runs_of_sweep(self, sources: list[Any], options: EvaluateOptions) -> list[Run]:
        """The runs on one set of data: for each kind of template, degradation, seed and method."""
        model = saved_model(options)
        require_lists = split.check_early(options, LISTS)
        if options.gallery and not options.probe:
            raise UsageError("`gallery` needs at least one `probe`")
        has_raw_data = RAW in [kind_of_source(as_source(s), options.values) for s in sources]

        runs = []
        for variant in _template_variants(options):
            # A saved model has nothing to fit, so the loop runs once, without methods.
            for methods in [[]] if model else _sharing_templates(variant, has_raw_data):
                reading = ReadOptions.of(variant, takes_distances=True)
                if methods and has_raw_data:
                    preferred = methods[0][0].template_settings
                    reading = replace(
                        reading, method_settings=preferred, check_protocol=require_lists
                    )
                required = TemplateSpec.of(model) if model else None
                data = open_sources(sources, reading, self.machine, required)
                if self.first_templates is None and not data.card:  # Only features have a card.
                    self.first_templates = data
                opened = _Opened(sources, reading, required, data)
                for each in variant.variants("degrade", "seed"):
                    runs += self.score(opened, model, methods, each)
        return runs

    def score(
        self,
        opened: "_Opened",
        model: Model | None,
        methods: list[list[Method]],
        options: EvaluateOptions,
    ) -> list[Run]:
        """Applies the protocol, and scores the saved model or else fits the methods.

        `methods` holds, for each method that was named, a variant for each of its settings.
        """
        sources, data = opened.sources, opened.data
        machine, card = self.machine, card_of(data, model)
        require_whole(data)
        if data.kind == "distances":
            refused = ["model", "metric", *options.fitting_options(), "train", "tune"]
            options.refuse(refused, f"to the distances in {data.name}, which are already computed")
        fits = card is None or options.method is not None  # Features are matched as they are.
        if not fits:
            reason = f"to the features in {data.name} without `method`"
            options.refuse([*options.fitting_options(), "train", "tune"], reason)

        protocol = _protocol(data, card, fits, options, machine)
        model_seed = card.method.seed if card else 0
        plan = Plan(protocol, data.catalog, model_seed if options.seed is None else options.seed)
        plan.probe_sets()  # A term that matches nothing at all is an error, and comes first.
        selectors = protocol.user_selectors(with_train=fits)
        facts = {
            "unmatched": split.check_selectors(selectors, data, options, machine.console),
            "probes_with_walk_enrolled": plan.probes_with_walk_enrolled(),
            "test_subjects": plan.test_subjects(),
            "degrade": options.degrade,
            "ranks": sorted({1, *(options.ranks or protocol.ranks or [5])}),
        }
        if fits:
            suggest_method(plan, data, options, machine.console)
        require_room(plan, _count_runs(options) + options.fuse, options.ranks_only, machine.memory)

        variants = options.variants("classifier", "metric")
        scorings = [self.scoring(sources, plan, variant) for variant in variants]
        if sum(map(len, methods)) > 1 and fits:
            data = replace(data, rows=data.rows.cached(machine, machine.memory.inputs))
        degraded = None
        if options.degrade:
            from gaitcli.stages.degrade import with_degraded_probes  # It imports OpenCV.

            degraded = with_degraded_probes(*opened, plan.usable_probes(), options.degrade, machine)
        experiment = Experiment(data, plan, card, degraded)
        try:
            if fits:
                runs = _fitted_runs(experiment, methods, scorings, options, machine)
            else:
                runs = [evaluate_model(experiment, model, each, machine) for each in scorings]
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
        top = (options.top or DEFAULT_TOP) if self.streams_matches else 0
        keep = Keep(top, scores=bool(options.scores), distances=options.fuse)
        scoring = MatchOptions(options.classifier, options.metric, options.ranks_only, keep)
        if options.matches and self.streams_matches:
            writer = score_files.matches(options.matches, plan)
            scoring.listeners.append(self.outputs.enter_context(writer))
        if options.scores:
            writer = score_files.scores(options.scores, plan, input_files(sources, options))
            scoring.listeners.append(self.outputs.enter_context(writer))
        return scoring


def _fitted_runs(
    experiment: Experiment,
    methods: list[list[Method]],
    scorings: list[MatchOptions],
    options: EvaluateOptions,
    machine: Machine,
) -> list[Run]:
    """A run for each setting of each method or, with `tune`, one for each method."""
    components = options.listed("components")
    is_sweep = sum(map(len, methods)) > 1 or bool({"method", "components"} & set(options.sweeps))
    runs = []
    for settings in machine.console.progress(methods, len(methods), "methods"):
        seeded = [method.unfitted(**options.given("seed")) for method in settings]
        if options.tune and _count_settings(settings, options) > 1:
            runs.append(evaluate_tuned(experiment, seeded, components, scorings, machine))
        else:
            runs += evaluate_methods(experiment, seeded, components, scorings, machine, is_sweep)
    return runs


def _with_fusions(runs: list[Run], options: EvaluateOptions) -> list[Run]:
    """The runs, and then a fusion of those with the same degradation and, if listed, seed."""
    groups = defaultdict(list)
    for run in runs:
        if run.info.feature_length is not None:  # Otherwise it is beyond its method's rank.
            seed = run.info.seed if "seed" in options.sweeps else None
            groups[str(run.info.degrade), seed].append(run)
    if min(map(len, groups.values()), default=0) < 2:
        raise GaitError("`fuse` needs two runs with scores; list smaller `components`")
    fusions = [fuse(parts, options.ranks_only) for parts in groups.values()]
    return [replace(run, kept=None) for run in runs] + fusions


def _template_variants(options: EvaluateOptions) -> list[EvaluateOptions]:
    """The options once for each set of templates that has to be built."""
    variants = []
    for of_kind in options.variants("kind"):
        kind = of_kind.kind
        names = [n for n in options.param or {} if isinstance(kind, UserKind) and kind.takes(n)]
        variants += of_kind.variants("size", "frame_step", *(f"param.{name}" for name in names))
    return variants


def _sharing_templates(options: EvaluateOptions, has_raw_data: bool) -> list[list[list[Method]]]:
    """`settings_by_method`, in groups of methods that want the same templates from raw data."""
    given = options.given()

    def preferred_settings(variants: list[Method]) -> dict[str, Any]:
        settings = variants[0].template_settings if has_raw_data else {}
        return {name: value for name, value in settings.items() if name not in given}

    return [list(group) for _, group in groupby(settings_by_method(options), preferred_settings)]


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
    if options.format in ("json", "csv"):
        options.refuse(["tables"], f"to `format={options.format!r}`, which holds all rates")
    if not options.report:
        options.refuse(["pictures"], "without `report`")
    if options.output and options.output.suffix.lower() in _TABLE_ENDINGS:
        raise UsageError(
            f"{options.output}: `output` writes an HDF5 results file, so name it .h5; "
            "for tables, choose a `format` and redirect what is printed, or give `report`"
        )


def _check_count(
    options: EvaluateOptions, sources: int, data_sets: int, saved: dict[int, list[Run]]
) -> int:
    """The number of runs. Refuses, before any frame is read, the options that do not suit it."""
    if not data_sets:
        others = [name for name in options.given() if name not in _OPTIONS_FOR_RESULTS]
        options.refuse(others, "to results, which are already scored")
    new_runs = data_sets * _count_runs(options) if data_sets else 0
    require_few_runs(new_runs)
    if options.tune:
        _check_tuning(options)
    count = new_runs + sum(map(len, saved.values()))
    if count > 1:
        options.refuse(["scores"], "to a sweep or a comparison")
    if options.names and len(options.names) != count and not len(options.names) == sources > 1:
        per_source = f", or for each of the {sources} sources" if sources > 1 else ""
        raise UsageError(
            f"`names` has {plural(len(options.names), 'name')} for {plural(count, 'run')}; "
            f"give one for each run{per_source}"
        )
    if options.fuse:
        _check_fusion(options, new_runs, bool(saved))
    return count


def _check_tuning(options: EvaluateOptions) -> None:
    if options.model is not None:
        options.refuse(["tune"], "with `model`, which is already fitted")
    if all(_count_settings(settings, options) == 1 for settings in settings_by_method(options)):
        raise UsageError(
            "`tune` needs a list of a method's settings to choose from, as in "
            "`components='10,20,40'`; lists of template settings, seeds or methods stay sweeps"
        )


def _check_fusion(options: EvaluateOptions, new_runs: int, has_results: bool) -> None:
    if has_results:
        raise UsageError(
            "`fuse` needs all distances, which results do not hold; give the templates, features "
            "or distances, each with one of `names`"
        )
    if new_runs < 2 * len(options.variants("degrade", "seed")):
        raise UsageError(
            "`fuse` needs two runs: list several values of `method` or `kind`, or give several "
            "sources with `names`"
        )


def _count_runs(options: EvaluateOptions) -> int:
    """The number of runs that one set of data gives, without fusions."""
    count = 0
    for variant in _template_variants(options):
        if options.model is not None:
            count += len(options.variants("classifier", "metric"))
        elif options.tune:
            count += len(settings_by_method(variant))
        else:
            count += sum(_count_settings(each, options) for each in settings_by_method(variant))
        require_few_runs(count)
    if options.model is not None and {"kind", "size"} & set(options.sweeps):
        raise UsageError("`model` has one kind and size of template, so neither can be a list")
    return count * len(options.variants("degrade", "seed"))


def _count_settings(variants: list[Method], options: EvaluateOptions) -> int:
    """The number of settings in which one method, given as its `variants`, is tried."""
    components = (
        len(options.listed("components")) if "components" in variants[0].get_params() else 1
    )
    return len(variants) * max(components, 1) * len(options.variants("classifier", "metric"))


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
