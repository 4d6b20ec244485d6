"""The words around the tables: the title, the settings, and notes on what was left out."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from gaitcli.core.errors import plural, some
from gaitcli.core.selectors import parse_selector
from gaitcli.core.settings import TemplateSettings, as_words, shown
from gaitcli.evaluation.protocol import TEST_SET
from gaitcli.evaluation.rates import ALL_TRIALS, OtherRule, ProbeSetSummary, Scope
from gaitcli.evaluation.summary import RunSummary, Summary, summarise
from gaitcli.evaluation.trials import Run, RunInfo
from gaitcli.methods.given import GIVEN
from gaitcli.reports.sheet import percent

ONE_SUBJECT = "Only one subject is enrolled, so every probe ranks that subject first."
_ONLY_SIGNS = "The cosine of a single value is only its sign"
_TUNED_ON_PROBES = (
    "This sweep scores every setting on the probes, so its best row is not an honest estimate: "
    "--tune chooses on the training set, and then scores the probes once."
)
_UNMATED_RULES = {"leave-out": "left out", "miss": "counted as misses"}


def typed(settings: dict[str, Any]) -> str:
    """Settings as they would be typed on the command line."""
    return " ".join(as_words(settings))


def matching(settings: Mapping[str, Any]) -> str:
    """The `classifier` and the `metric` among these settings, as they would be typed."""
    if settings["metric"] == GIVEN:
        return typed({"classifier": settings["classifier"]})
    return typed({name: settings[name] for name in ("classifier", "metric")})


def counts(numbers: Mapping[str, int]) -> str:
    """The numbers of `subjects`, `sequences` and `templates`, in words."""
    nouns = ("subject", "sequence", "template")
    return ", ".join(plural(numbers[f"{noun}s"], noun) for noun in nouns)


def title(runs: list[RunSummary]) -> str:
    """The sources, the number of subjects, the protocol, and a degradation that all runs share."""
    infos = [run.info for run in runs]
    sources = some(list(dict.fromkeys(info.source for info in infos if info.source)), 3)
    setups = dict.fromkeys(
        f"{plural(info.subjects, 'subject')}, protocol {info.protocol.name}{_splits(info)}"
        for info in infos
    )
    words = f"{sources}: {'; '.join(setups)}" if sources else "; ".join(setups)
    shared = [
        _assignment(name, value)
        for name, value in (infos[0].degrade or {}).items()
        if all((info.degrade or {}).get(name) == value for info in infos)
    ]
    return f"{words}, probes degraded by {' '.join(shared)}" if shared else words


def _assignment(name: str, value: Any) -> str:
    return f"{name}={shown(value)}"


def protocol_in_brief(info: RunInfo) -> str:
    """The protocol, and how many subjects the run had, out of how many it is meant for."""
    subjects = plural(info.subjects, "subject")
    if _lacks_subjects(info):
        subjects = f"{info.subjects:,} of {info.protocol.subjects:,} subjects"
    return f"{info.protocol.name} ({subjects}{_splits(info)})"


def _splits(info: RunInfo) -> str:
    protocol = info.protocol
    if protocol.split != "repeated":
        return ""
    return f", {plural(protocol.repeats, 'split')} with {protocol.per_subject} enrolled each"


def _lacks_subjects(info: RunInfo) -> bool:
    """Whether the run has fewer subjects than its benchmark. Imported features need no training."""
    complete, tested = info.protocol.subjects, info.protocol.test_subjects
    if tested and info.test_subjects >= tested:
        return info.training is not None and info.training.counts.subjects < complete - tested
    return info.subjects < complete


def describe_results(runs: list[Run]) -> dict[str, Any]:
    """What `info` says about a results file."""
    summaries = summarise(runs, [1], intervals=False).runs
    record: dict[str, Any] = {
        "protocol": "; ".join(dict.fromkeys(protocol_in_brief(run.info) for run in runs)),
        "made_from": list(dict.fromkeys(run.info.source for run in runs if run.info.source)),
    }
    for name, value in settings_of(summaries):
        record[name] = f"{record[name]}; {value}" if name in record else value
    for run in summaries:
        headlines = {name: _headline(run, probes) for name, probes in run.present.items()}
        record[f"rank 1 of {run.name}"] = headlines
    return record


def _headline(run: RunSummary, probes: ProbeSetSummary) -> str:
    if not run.info.protocol.crosses_axis:
        return f"{probes.hits[1]}/{probes.count}"
    scopes = run.headline_scopes
    return " and ".join(f"{percent(probes.rate(1, s).value)} %{s.words}" for s in scopes)


# The settings


def settings_of(runs: list[RunSummary], in_full: bool = True) -> list[tuple[str, str]]:
    """Named lines of settings. Where the runs differ, each line says which runs it is about.

    Unless `in_full`, the lines that only state the usual are left out.
    """
    alone = len(runs) == 1
    parts = [run for run in runs if not run.info.fused]  # A fusion's settings are theirs.
    scored = [run for run in runs if run.info.feature_length is not None]
    describers: dict[str, tuple[list[RunSummary], Callable[[RunSummary], str]]] = {
        "templates": (parts, lambda run: _templates(run.info)),
        "method": (parts, lambda run: _method(run.info, alone)),
        "tuned": (parts, lambda run: _tuned(run.info)),
        "training": (
            parts,
            lambda run: _training(run.info) if in_full or run.info.training else "",
        ),
        "gallery": (parts, lambda run: _gallery(run.info)),
        "trials": ([] if alone or in_full else scored, _trials),  # Else a table or note has them.
        "degraded": (runs, _degraded),
        "unused": (
            parts,
            lambda run: _unused(run.info) if in_full or run.info.sequences_unused else "",
        ),
        "matching": (parts, lambda run: matching(vars(run.info))),
        "fused": ([run for run in runs if run.info.fused], lambda run: _fused(run.info)),
        "rules": (runs, lambda run: _rules(run.info, in_full)),
    }
    lines = []
    for name, (described, describe) in describers.items():
        runs_by_text: dict[str, list[str]] = {}
        for run in described:
            runs_by_text.setdefault(describe(run), []).append(run.name)
        names_runs = len(runs_by_text) > 1
        if name == "method":  # Unless runs were named otherwise, their names show the method.
            names_runs = not alone and any(run.info.given_name or run.info.file for run in runs)
        for text, names in runs_by_text.items():
            if text:
                lines.append((name, f"{text} ({some(names, 4)})" if names_runs else text))
    return lines


def _templates(info: RunInfo) -> str:
    settings = TemplateSettings.from_record(info.template_settings)
    if settings.kind != "imported":
        return typed(settings.chosen())
    if info.metric == GIVEN:
        return "none; the distances were computed elsewhere"
    if columns := info.value_columns:
        listed = ", ".join(columns if len(columns) <= 12 else [*columns[:6], "...", *columns[-3:]])
        return f"none; the features were imported from {plural(len(columns), 'column')}: {listed}"
    return "none; the features were imported"


def _method(info: RunInfo, alone: bool) -> str:
    """In a comparison, the components and the dimensions stand in the table instead."""
    from gaitcli.methods.external import chosen_settings

    last = info.method_settings if alone else info.method_settings | {"components": None}
    chain = ", then ".join(typed(chosen_settings(step)) for step in (*info.earlier_methods, last))
    length = info.feature_length
    return f"{chain}; {plural(length, 'dimension')}" if alone and length else chain


def _tuned(info: RunInfo) -> str:
    if not (tuned := info.tuned):
        return ""
    chosen = " ".join(_assignment(*setting) for setting in tuned["chosen"].items())
    words = (
        f"{chosen}: the best of {len(tuned['candidates'])} in {tuned['folds']}-fold "
        f"cross-validation over the training {tuned['over']}"
    )
    if tuned["fits"] == 1:
        return words
    wins = max(candidate["chosen_in"] for candidate in tuned["candidates"])
    return f"{words}, in {wins:,} of {tuned['fits']:,} fits"


def _trials(run: RunSummary) -> str:
    return ", ".join(f"{name} {probes.count:,}" for name, probes in run.present.items())


def _degraded(run: RunSummary) -> str:
    """A value that stands in the run's name is not repeated, so that a sweep takes one line."""
    settings = {name: _assignment(name, value) for name, value in (run.info.degrade or {}).items()}
    words = [name if text in run.name.split() else text for name, text in settings.items()]
    return f"the probes alone, by {' and '.join(words)}" if words else ""


def _fused(info: RunInfo) -> str:
    return f"the mean of the standardised distances of {some(info.fused or [])}"


def _training(info: RunInfo) -> str:
    if not info.training:
        return "none"
    source = f" of {some(info.trained_on, 3)}" if info.trained_on else ""
    words = f"{info.training.selector}{source}: {counts(asdict(info.training.counts))}"
    return f"{words}; {info.training.how}" if info.training.how else words


def _gallery(info: RunInfo) -> str:
    protocol = info.protocol

    def brief(gallery: str) -> str:
        return parse_selector(f"{gallery} {protocol.test}").brief() or "every sequence"

    words = brief(protocol.gallery)
    if protocol.galleries:
        by_set = {name: protocol.galleries.get(name, protocol.gallery) for name in protocol.probes}
        words = "; ".join(f"{name}, {brief(gallery)}" for name, gallery in by_set.items())
    return f"{words}: {counts(asdict(info.gallery))}"


def _unused(info: RunInfo) -> str:
    if info.sequences_unused is None:
        return "not recorded"
    return f"{plural(info.sequences_unused, 'sequence')} in no training set, gallery or probe set"


def _rules(info: RunInfo, in_full: bool) -> str:
    protocol, rules = info.protocol, []
    if in_full or protocol.rank_by != "subject":
        rules.append(f"ranks count gallery {protocol.rank_by}s")
    if protocol.exclude_same:
        rules.append(f"mates with the probe's own {protocol.exclude_same} are excluded")
    if in_full or protocol.unmated != "leave-out":
        rules.append(f"probes with no mate are {_UNMATED_RULES[protocol.unmated]}")
    return "; ".join(rules)


# The notes


def notes_on(summary: Summary, in_full: bool = True) -> list[str]:
    """The sentences that go with the tables. One that several runs share stands once.

    Unless `in_full`, those that hold for any results are left out.
    """
    runs, alone = summary.runs, len(summary.runs) == 1
    notes = [
        f"{runs[first].name} and {runs[second].name} are not compared in pairs, because {reason}."
        for first, second, reason in summary.unpaired
    ]
    if summary.tuned_on_probes:
        notes.append(_TUNED_ON_PROBES)
    for run in runs:
        notes += _on_tuning(run, alone) + _on_matching(run, alone)
    for run in runs:
        if run.info.feature_length is not None:
            notes += _on_probe_sets(run, alone, in_full) + _on_the_data(run, alone)
    if any(run.info.feature_length is None for run in runs):
        notes.append("An empty row asks for more components than the method finds.")
    if in_full:
        notes.append("A tie counts against the probe.")
    return list(dict.fromkeys(notes))


def _on_tuning(run: RunSummary, alone: bool) -> list[str]:
    tuned, notes = run.info.tuned, []
    whose = "" if alone else f"{run.name}: "
    if tuned and tuned["ties"]:
        how_often = f" in {tuned['ties']:,} of {tuned['fits']:,} fits" if tuned["fits"] > 1 else ""
        notes.append(
            f"{whose}Tuning found several settings equally good{how_often}, and took the first "
            "listed."
        )
    if not run.info.has_one_scale:
        notes.append(
            f"{whose}The fits chose different settings, whose distances share no threshold, so "
            "there are no rates of verification or for an open set."
        )
    return notes


def _on_matching(run: RunSummary, alone: bool) -> list[str]:
    """Why a metric was replaced or gives ties, and which probes could meet none of their mates."""
    info, notes = run.info, []
    whose = "" if alone else f"{run.name}: "
    if info.replaced_metric:
        notes.append(
            f"{whose}{_ONLY_SIGNS}, so features of one axis were matched by the Euclidean distance."
        )
    if info.signs_only:
        notes.append(
            f"{whose}{_ONLY_SIGNS}, so many distances tie and the rates say little. Keep more axes."
        )
    unit = f"probe-and-gallery-{info.protocol.axis} pair" if info.protocol.axis else "probe"
    whose = f"{run.name}, " if info.file else ""
    for name, probes in run.probes.items():
        if excluded := probes.left_out.mates_excluded:
            notes.append(
                f"{whose}{name}: {plural(excluded, unit)} left out, because the rules exclude "
                "every mate. They are not misses."
            )
    return notes


def _on_probe_sets(run: RunSummary, alone: bool, in_full: bool) -> list[str]:
    """What was left out of each probe set."""
    protocol, notes = run.info.protocol, []
    axis = protocol.axis
    unit = f"probe-and-gallery-{axis} pair" if axis and protocol.split == "fixed" else "probe"
    whose = "" if alone else f"{run.name}, "
    for name, probes in run.probes.items():
        left_out = probes.left_out
        if other := probes.other_rule:
            lacking = {"gallery mate": left_out.no_mate, "template": left_out.no_template}
            reasons = [f"{plural(n, unit)} with no {what}" for what, n in lacking.items() if n]
            note = f"{name}: {' and '.join(reasons)} {_UNMATED_RULES[protocol.unmated]}"
            if alone or run.info.file:  # The runs of a sweep share one note, without rates.
                note = f"{whose}{note}; {_under_other_rule(other, probes.hits[1], axis)}"
            notes.append(f"{note}.")
        if copies := left_out.copies_of_training:
            notes.append(
                f"{whose}{name}: {plural(copies, unit)} left out as copies of training sequences."
            )
        if left_out.withheld:
            notes.append(
                f"{whose}No rate is given across {axis or 'view'}s where the model saw test "
                f"subjects at the probe's {axis or 'view'}."
            )
        if in_full and not alone and probes.count:
            notes.append(
                f"{name}: {plural(probes.count, unit)}, chance {percent(probes.chance)} %."
            )
    return notes


def _under_other_rule(other: OtherRule, hits: int, axis: str) -> str:
    overall = other.rank1[ALL_TRIALS]
    rates = f"{percent(overall.value)} ({hits}/{overall.count})"
    if axis and other.rank1[Scope("cross", axis)].count:
        for scope in (Scope("same", axis), Scope("cross", axis)):
            rates += f",{scope.words} {percent(other.rank1[scope].value)}"
    return f"{_UNMATED_RULES[other.unmated]}, rank 1 is {rates}"


def _on_the_data(run: RunSummary, alone: bool) -> list[str]:
    """What the data lacks, and what else limits all of the run's rates."""
    info, protocol, notes = run.info, run.info.protocol, []
    if _lacks_subjects(info):
        notes.append(
            f"Protocol {protocol.name} is meant for {protocol.subjects:,} subjects and this "
            f"source has {info.subjects:,}, so these rates do not compare with published ones."
        )
    if absent := [name for name in run.probes if name not in run.present]:
        notes.append(f"The data holds no probes for {some(absent)}.")
    if lone := info.galleries_of_one_subject:
        notes.append(
            f"Gallery {protocol.axis} {some(lone)} holds a single subject; its cells are empty."
        )
    if info.gallery.subjects == 1:
        notes.append(ONE_SUBJECT)
    if together := info.held_out_together:
        notes.append(
            f"The {together['sequences']:,} sequences are {plural(together['walks'], 'walk')}. "
            "A walk's cameras, pictures and copies are held out together."
        )
    if same_walk := info.probes_with_walk_enrolled:
        notes.append(
            f"The gallery holds the walk of {plural(same_walk, 'probe')} from another camera. "
            "No probe is matched with its own walk."
        )
    if TEST_SET in protocol.needs and not protocol.test:
        notes.append(
            f"No list of test subjects was given, so all {info.subjects:,} subjects are scored. "
            "That is the benchmark's result only if the features are those of its test set."
        )
    if info.unmatched:
        notes.append(f"Listed, but not in the data: {some(info.unmatched)}.")
    if lost := info.sequences_without_template:
        notes.append(f"{plural(lost, 'sequence')} in all gave no template.")
    if alone and len(run.present) > 1 and not protocol.axis:
        notes.append(
            f"Rank 1 over all sets, weighted by their size: {percent(run.rank1_weighted)}."
        )
    return notes
