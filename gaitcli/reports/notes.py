"""Picking figures out of a run's record, and writing them as cells."""

from collections.abc import Callable
from typing import Any

from gaitcli.core.errors import plural, some
from gaitcli.core.selectors import parse_selector
from gaitcli.core.settings import TemplateSettings, as_words
from gaitcli.evaluation.protocol import TEST_SET
from gaitcli.evaluation.summary import crosses, runs_in, summarise
from gaitcli.evaluation.trials import Run
from gaitcli.reports.sheet import EMPTY, Best, error_rate, percent

Record = dict[str, Any]


def probe_sets(run: Record) -> dict[str, Record]:
    """Without those that the data set lacks altogether; a note names them."""
    reasons = (
        "count",
        "no_mate",
        "no_template",
        "copies_of_training",
        "withheld",
        "mates_excluded",
    )
    return {name: p for name, p in run["probes"].items() if any(p[key] for key in reasons)}


def headline_keys(run: Record, rank: int = 1) -> dict[str, str]:
    """The keys of the figures that sum a probe set up at `rank`, by the words that follow it."""
    if not crosses(run):
        return {"": f"rank{rank}"}
    axis = run["protocol"]["axis"]
    return {f" {which} {axis}": f"rank{rank}_{which}_{axis}" for which in ("same", "cross")}


def rate_cell(probes: Record, key: str) -> str:
    """A percentage. Rank 1 of repeated splits comes with its standard deviation."""
    if key == "eer":
        return error_rate(probes.get(key))
    deviation = probes.get("rank1_deviation") if key == "rank1" else None
    return percent(probes.get(key)) + ("" if deviation is None else f" ± {percent(deviation)}")


def with_best(cells: list[str], lowest: bool = False) -> list[str]:
    """Rates that compete, with the best marked. Those that print alike share the mark."""
    rates = {cell: float(cell.split()[0]) for cell in cells if cell != EMPTY}
    if len(cells) - cells.count(EMPTY) < 2:
        return cells
    best = min(rates.values()) if lowest else max(rates.values())
    return [Best(cell) if rates.get(cell) == best else cell for cell in cells]


# What a reader must know beside the rates: the settings, the counts and what was left out.

_RULES = {"leave-out": "left out", "miss": "counted as misses"}
ONE_SUBJECT = "Only one subject is enrolled, so every probe ranks that subject first."
_LEFT_OUT = {"no_mate": "with no gallery mate", "no_template": "with no template"}


def typed(settings: Record) -> str:
    """Settings as they would be typed."""
    return " ".join(as_words(settings))


def matching(record: Record) -> str:
    """The classifier and the metric of a run."""
    return typed({name: record[name] for name in ("classifier", "metric")})


def title(runs: list[Record]) -> str:
    """The sources, the number of subjects and the protocol."""
    sources = some(list(dict.fromkeys(run["source"] for run in runs if "source" in run)), 3)
    setups = "; ".join(dict.fromkeys(map(_setup, runs)))
    return f"{sources}: {setups}" if sources else setups


def _setup(run: Record) -> str:
    return f"{plural(run['subjects'], 'subject')}, protocol {run['protocol']['name']}{_splits(run)}"


def _splits(run: Record) -> str:
    protocol = run["protocol"]
    if protocol["split"] != "repeated":
        return ""
    return f", {plural(protocol['repeats'], 'split')} with {protocol['per_subject']} enrolled each"


def protocol_in_brief(run: Record) -> str:
    """The protocol, and how many subjects it had of those that it is meant for."""
    protocol, present = run["protocol"], run["subjects"]
    complete, subjects = protocol.get("subjects", 0), plural(present, "subject")
    if _lacks_subjects(run):
        subjects = f"{present:,} of {complete:,} subjects"
    return f"{protocol['name']} ({subjects}{_splits(run)})"


def _lacks_subjects(run: Record) -> bool:
    """Whether the run falls short of its benchmark. What trained elsewhere is not looked for."""
    complete, tested = (run["protocol"].get(key, 0) for key in ("subjects", "test_subjects"))
    if tested and run.get("test_subjects", 0) >= tested:
        return bool(run["training"]) and run["training"]["subjects"] < complete - tested
    return bool(run["subjects"] < complete)


def facts(runs: list[Record]) -> list[tuple[str, str]]:
    """Where runs differ, each value says whose it is."""
    lines: dict[str, Callable[[Record], str]] = {
        "templates": _templates,
        "method": lambda run: _method(run, len(runs) == 1),
        "training": _training,
        "gallery": _gallery,
        "unused": _unused,
        "matching": matching,
        "rules": _rules,
    }
    found = []
    for name, line in lines.items():
        owners: dict[str, list[str]] = {}
        for run in runs:
            owners.setdefault(line(run), []).append(run["name"])
        # A method's line needs no owner where the names begin with the method anyway.
        named = len(owners) > 1
        if name == "method":
            named = any("given_name" in run or "file" in run for run in runs) and len(runs) > 1
        found += [
            (name, f"{value} ({some(own, 4)})" if named else value) for value, own in owners.items()
        ]
    return found


def _templates(run: Record) -> str:
    settings = TemplateSettings.from_record(run["template_settings"])
    if settings.kind != "imported":
        return typed(settings.chosen())
    if columns := run.get("value_columns"):
        listed = ", ".join(columns if len(columns) <= 12 else [*columns[:6], "...", *columns[-3:]])
        return f"none; the features were imported from {plural(len(columns), 'column')}: {listed}"
    return "none; the features were imported"


def _method(run: Record, alone: bool) -> str:
    from gaitcli.methods.external import chosen_settings

    last = run["method_settings"] if alone else run["method_settings"] | {"components": None}
    chain = [typed(chosen_settings(record)) for record in (*run.get("earlier_methods", []), last)]
    length = f"; {plural(run['feature_length'] or 0, 'value')} a feature" if alone else ""
    return ", then ".join(chain) + length


def counts(record: Record) -> str:
    """The numbers of subjects, sequences and templates, in words."""
    return ", ".join(
        plural(record[f"{noun}s"], noun) for noun in ("subject", "sequence", "template")
    )


def _training(run: Record) -> str:
    if not (training := run["training"]):
        return "none"
    source = f" of {some(run['trained_on'], 3)}" if run.get("trained_on") else ""
    words = f"{training['selector']}{source}: {counts(training)}"
    return "; ".join(filter(None, (words, training["how"])))


def _gallery(run: Record) -> str:
    protocol = run["protocol"]

    def brief(gallery: str) -> str:
        return parse_selector(f"{gallery} {protocol.get('test', '')}").brief() or "every sequence"

    words = brief(protocol.get("gallery", ""))
    if own := protocol.get("galleries"):
        words = "; ".join(
            f"{n}, {brief(own[n]) if n in own else words}" for n in protocol["probes"]
        )
    return f"{words}: {counts(run['gallery'])}"


def _rules(run: Record) -> str:
    protocol = run["protocol"]
    rules = [f"ranks count gallery {protocol.get('rank_by', 'subject')}s"]
    if label := protocol.get("exclude_same"):
        rules.append(f"mates with the probe's own {label} are excluded")
    rules.append(f"probes with no mate are {_RULES[protocol['unmated']]}")
    return "; ".join(rules)


def _unused(run: Record) -> str:
    if "sequences_unused" not in run:
        return "not recorded"
    return f"{plural(run['sequences_unused'], 'sequence')} in no training set, gallery or probe set"


def notes(runs: list[Record]) -> list[str]:
    """The sentences that go under the tables."""
    scored = [run for run in runs if run["feature_length"]]
    alone, found = len(runs) == 1, []
    for run in scored:
        found += _about_probe_sets(run, alone) + _about_the_run(run, alone)
    if len(scored) < len(runs):
        found.append("An empty row asks for more components than the method finds.")
    return [*dict.fromkeys(found), "A tie counts against the probe."]


def _about_probe_sets(run: Record, alone: bool) -> list[str]:
    """What was left out of each set. `alone` says that the run is not compared with others."""
    protocol, found = run["protocol"], []
    axis = protocol.get("axis")
    unit = f"probe-and-gallery-{axis} pair" if axis and protocol["split"] == "fixed" else "probe"
    whose = "" if alone else f"{run['name']}, "
    for name, probes in run["probes"].items():
        reasons = [
            f"{plural(probes[key], unit)} {why}" for key, why in _LEFT_OUT.items() if probes[key]
        ]
        if reasons:
            other = probes["other_rule"]
            note = f"{name}: {' and '.join(reasons)} {_RULES[protocol['unmated']]}"
            if alone or "file" in run:
                rates = f"{percent(other['rank1'])} ({other['hits']}/{other['count']})"
                if other.get(f"rank1_cross_{axis}") is not None:
                    same, cross = (percent(other[f"rank1_{w}_{axis}"]) for w in ("same", "cross"))
                    rates += f", same {axis} {same}, cross {axis} {cross}"
                note = f"{whose}{note}; {_RULES[other['unmated']]}, rank 1 is {rates}"
            found.append(f"{note}.")
        if copies := probes["copies_of_training"]:
            found.append(
                f"{whose}{name}: {plural(copies, unit)} left out as copies of training sequences."
            )
        if probes["withheld"]:
            found.append(
                f"{whose}No figure is given across {axis or 'view'}s where the model saw test "
                f"subjects at the probe's {axis or 'view'}."
            )
        if not alone and probes["count"]:
            found.append(
                f"{name}: {plural(probes['count'], unit)}, chance {percent(probes['chance'])} %."
            )
    return found


def _about_the_run(run: Record, alone: bool) -> list[str]:
    """What the data lacks, and what else limits all of the run's figures."""
    protocol, present, found = run["protocol"], probe_sets(run), []
    axis = protocol.get("axis")
    if _lacks_subjects(run):
        found.append(
            f"Protocol {protocol['name']} is meant for {protocol['subjects']:,} subjects and this "
            f"source has {run['subjects']:,}, so these rates do not compare with published ones."
        )
    if absent := [name for name in run["probes"] if name not in present]:
        found.append(f"The data holds no probes for {some(absent)}.")
    if lone := run["galleries_of_one_subject"]:
        found.append(f"Gallery {axis} {some(lone)} holds a single subject; its cells are empty.")
    if run["gallery"]["subjects"] == 1:
        found.append(ONE_SUBJECT)
    if together := run.get("held_out_together"):
        found.append(
            f"The {together['sequences']:,} sequences are {plural(together['walks'], 'walk')}. "
            "A walk's cameras, pictures and copies are held out together."
        )
    if same_walk := run.get("probes_with_walk_enrolled"):
        found.append(
            f"The gallery holds the walk of {plural(same_walk, 'probe')} from another camera. "
            "No probe is matched with its own walk."
        )
    if TEST_SET in protocol.get("needs", ()) and not protocol.get("test"):
        found.append(
            f"No list of test subjects was given, so all {run['subjects']:,} subjects are scored. "
            "That is the benchmark's figure only if the features are those of its test set."
        )
    if unmatched := run.get("unmatched"):
        found.append(f"Listed, but not in the data: {some(unmatched)}.")
    if lost := run["sequences_without_template"]:
        found.append(f"{plural(lost, 'sequence')} in all gave no template.")
    if alone and len(present) > 1 and not axis:
        found.append(
            f"Rank 1 over all sets, weighted by their size: {percent(run['rank1_weighted'])}."
        )
    return found


def describe_results(runs: list[Run]) -> dict[str, Any]:
    """What `info` says about a results file."""
    summaries = runs_in(summarise(runs, [1], intervals=False))
    record: Record = {"protocol": "; ".join(dict.fromkeys(map(protocol_in_brief, summaries)))}
    record["made_from"] = list(dict.fromkeys(run["source"] for run in summaries if "source" in run))
    for name, value in facts(summaries):
        record[name] = f"{record[name]}; {value}" if name in record else value
    return record | {f"rank 1 of {run['name']}": _headline(run) for run in summaries}


def _headline(run: Record) -> dict[str, str]:
    """Each probe set's hits or, under a view table, the means that `evaluate` leads with."""
    sets = probe_sets(run)
    if not crosses(run):
        return {name: f"{own['hits']}/{own['count']}" for name, own in sets.items()}
    keys = headline_keys(run).items()
    return {
        name: " and ".join(f"{percent(own[key])} %{words}" for words, key in keys)
        for name, own in sets.items()
    }
