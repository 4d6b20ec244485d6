"""The steps of the `evaluate` command."""

import shlex
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from gaitcli.cli.invocation import METHOD_OPTIONS, TEMPLATE_OPTIONS, Invocation, print_result
from gaitcli.data import Data, Model, ModelCard, card_of
from gaitcli.errors import GaitError, UsageError
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.leaks import TrainedOnProbesError
from gaitcli.evaluation.protocol import Protocol, named_protocol
from gaitcli.evaluation.run import Run
from gaitcli.evaluation.summary import summarise
from gaitcli.pipeline.accounting import require_whole
from gaitcli.pipeline.experiment import Experiment, Scoring
from gaitcli.pipeline.sources import Reading, is_stage_file, open_sources
from gaitcli.reports import exports
from gaitcli.reports.formats import render
from gaitcli.reports.results import result_sheet
from gaitcli.runtime.messages import warn
from gaitcli.settings import as_command_line, as_option
from gaitcli.store.outputs import whole_or_nothing

_SPLIT_OPTIONS = ("protocol", "test", "axis", "unmated", "per_subject", "repeats", "select")
_MATCH_OPTIONS = ("classifier", "metric", "ranks_only", "matches", "scores")
_NOT_FOR_RESULTS = (
    *("model", "train", "gallery", "probe", "layout", "strict", "seed"),
    *(_SPLIT_OPTIONS + _MATCH_OPTIONS + METHOD_OPTIONS + TEMPLATE_OPTIONS),
)


def evaluate(call: Invocation) -> None:
    options = call.options
    for option, needed in (("top", "matches"), ("pictures", "report")):
        if needed not in options:
            call.refuse((option,), f"without --{needed}")
    with ExitStack() as outputs:
        data, from_results = None, _holds_results(call.sources[0])
        if from_results:
            from gaitcli.store.results_file import read_runs

            call.refuse(_NOT_FOR_RESULTS, f"to {call.sources[0]}, which already holds results")
            runs = read_runs(call.sources)
        else:
            data, runs = _new_runs(call, outputs)
        paired = from_results and len(call.sources) > 1
        ranks = options.get("ranks", runs[0].about.get("ranks", [1, 5]))
        summary = summarise(runs, ranks, "ranks_only" not in options, paired)
        sheet = result_sheet(summary)
        if "report" in options:
            from gaitcli.reports.page import report_page

            if "pictures" in options:
                data = open_sources([options["pictures"]], Reading(), call.machine)
            page = report_page(summary, sheet, runs, data if data and not data.card else None)
            outputs.enter_context(whole_or_nothing(options["report"])).write_text(page, "utf-8")
        if "output" in options:
            from gaitcli.store.results_file import write_results

            write_results(options["output"], runs, summary)
    # Under --quiet the table is the only result unless it went to a file.
    if not (options["quiet"] and options["style"] == "text" and call.given("output", "report")):
        print_result(render(summary, sheet, options["style"]))


def _holds_results(path: Path) -> bool:
    if not is_stage_file(path):
        return False
    from gaitcli.store.hdf5 import kind_of

    return kind_of(path) == "results"


def _new_runs(call: Invocation, outputs: ExitStack) -> tuple[Data, list[Run]]:
    model = call.model()
    methods, choices = call.methods()
    call.check_protocol()
    if "gallery" in call.options and "probe" not in call.options:
        raise UsageError("--gallery needs at least one --probe NAME:SELECTOR")
    if len(methods) > 1 or len(choices) > 1:
        call.refuse(("matches", "scores"), "to a sweep")
    data = call.data("templates", "features", model=model)
    if data.card:
        call.refuse(
            (*METHOD_OPTIONS, "train", "model"), f"to {data.name}, which already holds features"
        )
    require_whole(data)
    card = card_of(data, model)
    protocol = _protocol(call, data, card)
    seed = call.options.get("seed", card.method.seed if card else 0)
    plan = Plan(protocol, data.catalog, seed)
    plan.probe_sets()  # A term that matches nothing at all is an error, and comes first.
    unmatched = call.check_selectors(protocol.own_selectors(with_train=not card), data)

    scoring = Scoring(**call.given("classifier", "metric", "ranks_only"))
    if "matches" in call.options:
        scoring = replace(scoring, top=call.options.get("top", 5))
        scoring.listeners.append(
            outputs.enter_context(exports.matches(call.options["matches"], plan))
        )
    if "scores" in call.options:
        scoring = replace(scoring, all_scores=True)
        scoring.listeners.append(
            outputs.enter_context(exports.scores(call.options["scores"], plan, call.inputs))
        )
    experiment = Experiment(data, plan, scoring, call.machine)
    try:
        runs = [experiment.with_model(model)] if card else experiment.fitting(methods, choices)
    except TrainedOnProbesError as error:
        advice = _advice(call, plan.protocol, data, model)
        raise GaitError(f"{model.name if model else data.name}: {error}; {advice}") from error
    for run in runs:
        run.about["unmatched"] = unmatched
        run.about["ranks"] = sorted({1, *call.options.get("ranks", [5])})
    return data, runs


def _protocol(call: Invocation, data: Data, card: ModelCard | None) -> Protocol:
    told = card.protocol if card and _split_holds(card, data) else None
    protocol = call.protocol(data.protocol, told) or named_protocol("leave-one-out")
    if card and card.axis and not protocol.axis:
        return replace(protocol, axis=card.axis)
    return protocol


def _split_holds(card: ModelCard, data: Data) -> bool:
    """Whether the model's protocol applies to `data`, rather than the data's own."""
    if not card.protocol:
        return False
    own_data = not set(card.trained.fingerprints).isdisjoint(data.catalog.fingerprints)
    if own_data or not data.protocol or not len(card.trained):
        return True
    if not card.split_given:
        return False
    # Test subjects that lie in a folder of their own are still split as `fit` was told.
    if Plan.applies(card.protocol, data.catalog):
        return True
    warn(f"the split given to `fit` selects nothing in {data.name}, and is set aside")
    return False


def _advice(call: Invocation, protocol: Protocol, data: Data, model: Model | None) -> str:
    card = card_of(data, model)
    if not (card and protocol.refits):
        return "train on other sequences with --train, or leave these out with --test"
    words = ["TEMPLATES.h5"] if data.card else list(map(str, call.sources))
    words += as_command_line(card.method).split()
    if not any(is_stage_file(path) for path in call.sources):
        words += as_command_line(card.templates).split()
    elif card.templates.gabor:
        words.append("--gabor")
    typed = call.given("layout", "classifier", "metric", *_SPLIT_OPTIONS)
    if protocol != data.protocol and "protocol" not in typed:
        words += ["--protocol", protocol.name]
    words += [word for name, value in typed.items() for word in (as_option(name), str(value))]
    return f"{protocol.name} refits in every fold, so run: gaitcli evaluate {shlex.join(words)}"
