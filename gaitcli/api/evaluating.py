"""The steps of `evaluate`."""

import json
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from gaitcli.api import options as groups
from gaitcli.api.job import Job, as_source
from gaitcli.api.results import Results
from gaitcli.core.errors import GaitError, RefitNeededError, UsageError
from gaitcli.evaluation.run import Run
from gaitcli.evaluation.summary import summarise
from gaitcli.pipeline.accounting import require_whole
from gaitcli.pipeline.evaluating import evaluate_methods, evaluate_model
from gaitcli.pipeline.reading import ReadOptions
from gaitcli.pipeline.scoring import Scoring
from gaitcli.pipeline.sources import SILHOUETTES, kind_of_source, open_sources
from gaitcli.protocols.folds import Plan
from gaitcli.protocols.leaks import TrainedOnProbesError
from gaitcli.protocols.protocol import Protocol, named_protocol
from gaitcli.protocols.split_files import LISTS, PROBE_SET, TEST_SET
from gaitcli.reports import exports
from gaitcli.reports.results import result_sheet
from gaitcli.store.data import Data, Model, ModelCard, card_of
from gaitcli.store.outputs import whole_or_nothing
from gaitcli.subspaces.foreign import chosen_settings
from gaitcli.subspaces.method import Method

_FOR_RESULTS = {*groups.RUNNING, "output", "ranks", "report", "pictures"}


def evaluate_job(job: Job) -> Results:
    """Makes or reads the runs, and writes the files that were asked for."""
    options = job.options
    for option, needed in (("top", "matches"), ("pictures", "report")):
        if needed not in options:
            job.refuse([option], f"without `{needed}`")
    with ExitStack() as outputs:
        data, earlier = None, _is_results(job.sources[0])
        if earlier:
            others = [name for name in options | job.parameters if name not in _FOR_RESULTS]
            job.refuse(others, "to results, which are already scored")
            runs = _earlier_runs(job.sources)
        else:
            data, runs = _new_runs(job, outputs)
        ranks = options.get("ranks", runs[0].about.get("ranks", [1, 5]))
        paired = earlier and len(job.sources) > 1
        summary = summarise(runs, ranks, "ranks_only" not in options, paired)
        results = Results(summary, result_sheet(summary), runs)
        if "report" in options:
            from gaitcli.reports.page import report_page

            if "pictures" in options:
                data = open_sources([as_source(options["pictures"])], ReadOptions(), job.machine)
                if data.card:
                    raise GaitError(f"{data.name} holds features, but `pictures` takes templates")
            page = report_page(
                summary, results.sheet, runs, None if not data or data.card else data
            )
            outputs.enter_context(whole_or_nothing(options["report"])).write_text(page, "utf-8")
        if "output" in options:
            results.save(options["output"])
    return results


def _is_results(source: Any) -> bool:
    return isinstance(source, Results) or kind_of_source(as_source(source)) == "results"


def _earlier_runs(sources: list[Any]) -> list[Run]:
    """With several sources, each run records the one that it came from."""
    from gaitcli.store.results_file import compared, read_results

    named = {}
    for number, source in enumerate(sources, 1):
        if isinstance(source, Results):
            named[f"run {number}"] = source.runs
        else:
            named[str(source)] = read_results(Path(source))
    return compared(named)


def _new_runs(job: Job, outputs: ExitStack) -> tuple[Data, list[Run]]:
    options, model = job.options, job.model()
    methods = [] if model else job.methods()
    job.check_protocol()
    if "gallery" in options and "probe" not in options:
        raise UsageError("`gallery` needs at least one `probe`")
    if _is_sweep(job):
        job.refuse(["matches", "scores"], "to a sweep")
    if not methods or SILHOUETTES not in map(kind_of_source, map(as_source, job.sources)):
        return _score(job, job.data(model=model), model, methods, outputs)
    # Each method gets the templates that it brings, and neighbours that agree share them.
    scored = []
    for _, neighbours in groupby(methods, lambda method: _brought(job, method)):
        own = list(neighbours)
        scored.append(_score(job, job.data(own[0], lists=LISTS), None, own, outputs))
    return scored[0][0], [run for _, runs in scored for run in runs]


def _is_sweep(job: Job) -> bool:
    return any(len(values) > 1 for values in job.given("method", "components").values())


def _brought(job: Job, method: Method) -> dict[str, Any]:
    return {k: v for k, v in method.template_settings.items() if k not in job.options}


def _score(
    job: Job, data: Data, model: Model | None, methods: list[Method], outputs: ExitStack
) -> tuple[Data, list[Run]]:
    options, choices = job.options, job.options.get("components", [])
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
    if fits:
        job.suggest_method(protocol, data)
    scoring = _scoring(job, plan, outputs)
    try:
        if fits:
            runs = evaluate_methods(
                data, methods, choices, plan, scoring, job.machine, _is_sweep(job)
            )
        else:
            runs = [evaluate_model(data, model, plan, scoring, job.machine)]
    except TrainedOnProbesError as error:
        problem = f"{model.name if model else data.name}: {error}"
        raise _with_advice(problem, job, protocol, data, None if fits else card) from error
    more = {
        "unmatched": unmatched,
        "ranks": sorted({1, *options.get("ranks", protocol.ranks or [5])}),
    }
    # Through JSON, so that a run is the same whether it is new or read from a file.
    return data, [
        replace(r, about=json.loads(json.dumps(r.about | more, default=repr))) for r in runs
    ]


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
