"""The steps of `evaluate`."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from gaitcli.core.errors import GaitError, RefitNeededError, UsageError, plural
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.leaks import TrainedOnProbesError
from gaitcli.evaluation.matching import require_room
from gaitcli.evaluation.protocol import LISTS, PROBE_SET, TEST_SET, Protocol, named_protocol
from gaitcli.evaluation.summary import summarise
from gaitcli.evaluation.trials import Run
from gaitcli.methods.base import Method
from gaitcli.methods.external import chosen_settings
from gaitcli.reports import score_files as exports
from gaitcli.reports.tables import result_sheet
from gaitcli.stages import options as groups
from gaitcli.stages.job import Job, as_source
from gaitcli.stages.load import SILHOUETTES, kind_of_source, open_sources
from gaitcli.stages.reading import ReadOptions
from gaitcli.stages.results import Results
from gaitcli.stages.scoring import Scoring, evaluate_methods, evaluate_model
from gaitcli.stages.skips import require_whole
from gaitcli.stages.sweeps import SWEPT_OPTIONS, require_few_runs
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard
from gaitcli.store.outputs import whole_or_nothing

_FOR_RESULTS = {*groups.RUNNING, "output", "names", "ranks", "report", "pictures"}
_TABLE_ENDINGS = (".tex", ".csv", ".json", ".md", ".txt", ".html")


def evaluate_job(job: Job) -> Results:
    """Makes or reads the runs, and writes the files that were asked for."""
    options = job.options
    for option, needed in (("top", "matches"), ("pictures", "report")):
        if needed not in options:
            job.refuse([option], f"without `{needed}`")
    if "output" in options and options["output"].suffix.lower() in _TABLE_ENDINGS:
        raise UsageError(
            f"{options['output']}: `output` writes an HDF5 results file, so name it .h5; "
            "for tables, choose a `format` and redirect what is printed, or give `report`"
        )
    with ExitStack() as outputs:
        templates, runs = _named_runs(job, outputs)
        ranks = options.get("ranks", runs[0].about.get("ranks", [1, 5]))
        summary = summarise(runs, ranks, "ranks_only" not in options, paired=True)
        results = Results(summary, result_sheet(summary), runs)
        if "report" in options:
            from gaitcli.reports.page import report_page

            if "pictures" in options:
                source = as_source(options["pictures"])
                templates = open_sources([source], ReadOptions(), job.machine)
                if templates.card:
                    raise GaitError(
                        f"{templates.name} holds features, but `pictures` takes templates"
                    )
            page = report_page(summary, results.sheet, runs, templates)
            outputs.enter_context(whole_or_nothing(options["report"])).write_text(page, "utf-8")
        if "output" in options:
            results.save(options["output"])
    return results


def _is_results(source: Any) -> bool:
    return isinstance(source, Results) or kind_of_source(as_source(source)) == "results"


def _named_runs(job: Job, outputs: ExitStack) -> tuple[Data | None, list[Run]]:
    """The first templates that were scored, if any, and the runs of all sources.

    Sources are joined, unless some are results or each has a name of its own.
    """
    names, sources = job.options.get("names", []), job.sources
    scored = list(map(_is_results, sources))
    if all(scored):
        others = [name for name in job.options | job.parameters if name not in _FOR_RESULTS]
        job.refuse(others, "to results, which are already scored")
    by_source = len(names) == len(sources) > 1
    apart = by_source or any(scored)
    parts = [job.on(source) for source in sources] if apart else [job]
    earlier = {place: _earlier_runs(sources[place]) for place, own in enumerate(scored) if own}
    # All that can be refused is refused before the first frame is read.
    new = (len(parts) - len(earlier)) * _run_count(job) if not all(scored) else 0
    require_few_runs(new)
    count = new + sum(map(len, earlier.values()))
    if count > 1:
        job.refuse(["matches", "scores"], "to a sweep or a comparison")
    if names and not by_source and len(names) != count:
        per_source = f", or for each of the {len(sources)} sources" if len(sources) > 1 else ""
        raise UsageError(
            f"`names` has {plural(len(names), 'name')} for {plural(count, 'run')}; "
            f"give one for each run{per_source}"
        )

    templates, runs = None, []
    for place, part in enumerate(parts):
        own = earlier.get(place, [])
        if place not in earlier:
            data, own = _new_runs(part, outputs)
            if templates is None and not data.card:
                templates = data
        if len(parts) > 1:
            source = sources[place]
            file = str(source) if isinstance(source, str | PathLike) else f"run {place + 1}"
            own = [run.noting(file=file) for run in own]
        runs += [run.noting(given_name=names[place]) for run in own] if by_source else own
    if names and not by_source:
        runs = [run.noting(given_name=name) for run, name in zip(runs, names)]
    return templates, runs


def _earlier_runs(source: Any) -> list[Run]:
    from gaitcli.store.results import read_results

    return source.runs if isinstance(source, Results) else read_results(Path(source))


def _run_count(job: Job) -> int:
    """The runs that one set of data will give."""
    fits = 1
    if "model" not in job.options:
        choices = len(job.options.get("components", [None]))
        fits = sum(choices if "components" in own.get_params() else 1 for own in job.methods())
    elif len(job.swept("kind")) > 1:
        raise UsageError("`model` has one kind of template, so `kind` cannot list several")
    return fits * len(job.swept(*SWEPT_OPTIONS))


def _new_runs(job: Job, outputs: ExitStack) -> tuple[Data, list[Run]]:
    """The first data that was read, and the runs of the whole sweep."""
    model = job.model()
    job.check_protocol()
    if "gallery" in job.options and "probe" not in job.options:
        raise UsageError("`gallery` needs at least one `probe`")
    first, runs = None, []
    for of_kind in job.swept("kind"):
        for data, methods in _data_for_methods(of_kind, model):
            first = data if first is None else first
            for seeded in of_kind.swept("seed"):
                own = [method.unfitted(**seeded.given("seed")) for method in methods]
                runs += _score(seeded, data, model, own, outputs, _run_count(job))
    assert first is not None
    return first, runs


def _data_for_methods(job: Job, model: Model | None) -> Iterator[tuple[Data, list[Method]]]:
    """Each method gets the templates that it brings, and neighbours that agree share them."""
    methods = [] if model else job.methods()
    if not methods or SILHOUETTES not in map(kind_of_source, map(as_source, job.sources)):
        yield job.data(model=model), methods
        return
    for _, neighbours in groupby(methods, lambda method: _brought(job, method)):
        own = list(neighbours)
        yield job.data(own[0], lists=LISTS), own


def _brought(job: Job, method: Method) -> dict[str, Any]:
    return {k: v for k, v in method.template_settings.items() if k not in job.options}


def _score(
    job: Job,
    data: Data,
    model: Model | None,
    methods: list[Method],
    outputs: ExitStack,
    run_count: int,
) -> list[Run]:
    """`run_count` is that of the whole sweep, whose runs are all held at once."""
    options, choices = job.options, job.options.get("components", [])
    is_sweep = len(choices) > 1 or len(options.get("method", [])) > 1 or len(methods) > 1
    require_whole(data)
    card = card_of(data, model)
    fits = card is None or "method" in options
    if not fits:
        job.refuse(
            [*job.method_options, "train"], f"to the features in {data.name} without `method`"
        )

    protocol = job.protocol_for(data, card) or named_protocol("leave-one-out")
    if fits:
        protocol.require(LISTS)
    elif card and card.templates.kind == "imported" and not card.method.learns:
        protocol.require([PROBE_SET])  # A network's evaluator is given the test set alone.
    else:
        protocol.require([TEST_SET, PROBE_SET])
    if card and card.axis and not protocol.axis:
        protocol = replace(protocol, axis=card.axis)
    plan = Plan(protocol, data.catalog, options.get("seed", card.method.seed if card else 0))
    plan.probe_sets()  # A term that matches nothing at all is an error, and comes first.
    unmatched = job.check_selectors(protocol.own_selectors(with_train=fits), data)
    same_walk = plan.probes_with_walk_enrolled()
    if fits:
        job.suggest_method(plan, data)
    require_room(plan, run_count, "ranks_only" in options, job.machine.memory)
    scorings = [_scoring(own, plan, outputs) for own in job.swept("classifier", "metric")]
    try:
        if fits:
            runs = evaluate_methods(data, methods, choices, plan, scorings, job.machine, is_sweep)
        else:
            runs = [evaluate_model(data, model, plan, own, job.machine) for own in scorings]
    except TrainedOnProbesError as error:
        problem = f"{model.name if model else data.name}: {error}"
        raise _with_advice(problem, job, protocol, data, None if fits else card) from error
    more = {
        "unmatched": unmatched,
        "probes_with_walk_enrolled": same_walk,
        "test_subjects": plan.test_subjects(),
        "ranks": sorted({1, *options.get("ranks", protocol.ranks or [5])}),
    }
    trained_on = data.sources if fits else card.trained_on if card else ()
    runs = [run.noting(trained_on=trained_on if run.about["training"] else ()) for run in runs]
    # Through JSON, so that a run is the same whether it is new or read from a file.
    return [replace(r, about=json.loads(json.dumps(r.about | more, default=repr))) for r in runs]


def _scoring(job: Job, plan: Plan, outputs: ExitStack) -> Scoring:
    options, scoring = job.options, Scoring(**job.given("classifier", "metric", "ranks_only"))
    if "matches" in options:
        scoring = replace(scoring, top=options.get("top", 5))
        scoring.listeners.append(outputs.enter_context(exports.matches(options["matches"], plan)))
    if "scores" in options:
        scoring = replace(scoring, all_scores=True)
        writer = exports.scores(options["scores"], plan, job.input_files())
        scoring.listeners.append(outputs.enter_context(writer))
    return scoring


def _with_advice(
    problem: str, job: Job, protocol: Protocol, data: Data, card: ModelCard | None
) -> GaitError:
    """The error for a model that was trained on probes, with the way out."""
    if not (card and protocol.refits):
        advice = "train on other sequences with `train`, or leave these out with `test`"
        return GaitError(f"{problem}; {advice}")
    settings = chosen_settings(card.method.record())
    if all(kind_of_source(as_source(source)) == SILHOUETTES for source in job.sources):
        settings |= card.templates.chosen()
    elif card.templates.gabor and not card.earlier:
        settings["gabor"] = True
    if protocol != data.protocol:
        settings["protocol"] = protocol.name
    kept = ("layout", "select", "classifier", "metric", "protocol", "split", "test")
    already_projected = data.card and data.card.digest == card.digest
    return RefitNeededError(
        f"{problem}; {protocol.name} trains a new model in every fold, so give evaluate the "
        "templates and the method, not a saved model",
        ["TEMPLATES.h5"] if already_projected else list(map(str, job.sources)),
        settings | job.given(*kept, *groups.PROBING),
    )
