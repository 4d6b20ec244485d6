"""What a source holds, as a record."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import encode
from gaitcli.core.catalog import MEASURES, Catalog, Skip
from gaitcli.core.errors import UsageError
from gaitcli.core.settings import mention, shown
from gaitcli.reports.notes import counts, typed
from gaitcli.silhouettes.fragments import LOW_QUALITY
from gaitcli.stages.doubts import doubts_about
from gaitcli.stages.load import SILHOUETTES, kind_of_source, open_sources
from gaitcli.stages.reading import ReadOptions, chosen
from gaitcli.stages.skips import with_one_spelling
from gaitcli.store.data import Data
from gaitcli.store.model import Model, ModelCard
from gaitcli.templates.kinds import kind_of

# What a source holds, as a record.

Record = dict[str, Any]
_QUICKLY_COMPARED = 3000  # Templates. More are compared with each other only for `sequences`.


def describe(path: Path, options: ReadOptions, machine: Machine) -> Record:
    """What `info` says about a source."""
    kind = kind_of_source(path, options.values)
    if kind == SILHOUETTES:
        record = _folder(path, options, machine)
    elif kind in ("model", "results"):
        from gaitcli.store.model import read_model

        refuse_reading(options, path, kind)
        record = _model(read_model(path)) if kind == "model" else _results(path)
    else:
        data = open_sources([path], options, machine)
        kind, record = data.kind, _rows(data)
        record["doubts"] = doubts_about(data, machine, look_closely=len(data) <= _QUICKLY_COMPARED)
    return {"source": str(path), "kind": kind} | record


def refuse_reading(options: ReadOptions, path: Path, kind: str) -> None:
    """A model or results file takes none of the options that say how to read sequences."""
    others = {
        "gabor": options.given.get("gabor"),
        "select": options.select,
        "strict": options.strict,
    }
    for option in options.for_folders_only() + [mention(name) for name in others if others[name]]:
        raise UsageError(f"{option} does not apply to {path}, which is a {kind} file")


def _labels(catalog: Catalog) -> Record:
    values = {name: encode(column)[0] for name, column in catalog.labels.items()}
    return {name: found for name, found in values.items() if any(found)}


def _skipped(skips: list[Skip]) -> list[Record]:
    return [s._asdict() | {"files": s.files.split(", ") if s.files else []} for s in sorted(skips)]


def _folder(path: Path, options: ReadOptions, machine: Machine) -> Record:
    """From the names alone: frames are read by `templates`."""
    from gaitcli.datasets.sequences import labels_of
    from gaitcli.stages.finding import find

    found = find(path, replace(options, lone_walk=True), machine)
    listed = with_one_spelling(labels_of(found.sequences), str(path), machine.console)
    if options.select and options.select.labels & set(MEASURES) - set(listed.labels):
        raise UsageError("to select by what is measured in the frames, add `sequences`")
    wanted, _ = chosen(listed, options, [path], machine.console)
    sequences = [found.sequences[place] for place in wanted]
    frames = [1 if s.single else s.folder.frame_count for s in sequences]
    empty = [Skip(s.path, "empty", 0, "") for s, count in zip(sequences, frames) if not count]
    return {
        "layout": found.layout,
        "protocol": found.protocol,
        "template_kind": options.given.get("kind") or found.kind or "gei",
        "aligned": "yes" if found.aligned else "no",
        "sequences": len(sequences),
        "files": sum(frames),
        "labels": _labels(listed.take(wanted)),
        "skipped": _skipped(found.unmatched + empty),
    }


def _rows(data: Data) -> Record:
    facts = data.catalog.facts
    usable, cycles = facts["rows"] > 0, facts["cycle_frames"][facts["cycle_frames"] > 0]
    record: Record = {
        "rows": len(data.rows),
        "row_shape": shown(data.rows.shape),
        "sequences": {"found": len(usable), "used": int(usable.sum())},
        "frames": {
            "found": int(facts["frames_found"].sum()),
            "used": int(facts["frames_used"].sum()),
        },
        "template_settings": typed(data.settings.chosen()),
        "protocol": data.protocol and data.protocol.name,
        "shards": [f"{shard.number}/{shard.shares}" for shard in data.shards],
        "made_with": data.made_with,
    }
    if (low := int((facts["quality"] < LOW_QUALITY).sum())) > 0:
        record["low_quality"] = low
    if facts["passes"].any():
        record["passes"] = {
            "all": int(facts["passes"].sum()),
            "mirrored": int(facts["mirrored_passes"].sum()),
        }
    if kind_of(data.settings).per_cycle:
        spread = np.percentile(cycles, [0, 50, 100]).round(1).tolist() if len(cycles) else []
        record["cycle_frames"] = dict(zip(("least", "median", "most"), spread)) or None
        record["without_cycle"] = int(usable.sum()) - len(cycles)
    lost = [Skip(path, why, 0, "") for path, why in zip(facts["path"], facts["skipped"]) if why]
    if data.card:
        protocol = data.card.protocol or data.protocol
        record |= _card(data.card) | {"refits": "yes" if not protocol or protocol.refits else "no"}
    return record | {"labels": _labels(data.catalog), "skipped": _skipped(data.skips + lost)}


def _card(card: ModelCard) -> Record:
    from gaitcli.methods.external import chosen_settings

    record: Record = {"method_settings": typed(chosen_settings(card.method.record()))}
    record["training"] = f"{card.train}: {counts(card.trained.counts())}"
    if card.trained_on:
        record["trained_on"] = list(card.trained_on)
    return record | ({f"fitted_for_each_{card.axis}": card.branches} if card.axis else {})


def _model(model: Model) -> Record:
    card = model.card
    parts = model.fitted(card.branches[0]).learned()
    record = _card(card) | {
        "template_settings": typed(card.templates.chosen()),
        "template_shape": shown(card.template_shape),
        "protocol": card.protocol and card.protocol.name,
        "parts": len(parts) * len(card.branches),
        "feature_shape": shown(card.feature_shapes[0]),
    }
    if parts and "eigenvalue_sum" in parts[0]:
        values = parts[0]["eigenvalues"]
        record |= {"components": len(values), "first_eigenvalues": values[:6].tolist()}
        record["share_of_eigenvalue_sum"] = float(values.sum() / (parts[0]["eigenvalue_sum"] or 1))
    return record


def _results(path: Path) -> Record:
    from gaitcli.evaluation.summary import runs_in, summarise
    from gaitcli.reports.notes import facts, protocol_in_brief
    from gaitcli.store.results import read_runs

    runs = runs_in(summarise(read_runs([path]), [1], intervals=False))
    record: Record = {"protocol": "; ".join(dict.fromkeys(map(protocol_in_brief, runs)))}
    record["made_from"] = list(dict.fromkeys(run["source"] for run in runs if "source" in run))
    for name, value in facts(runs):
        record[name] = f"{record[name]}; {value}" if name in record else value
    return record | {f"rank 1 of {run['name']}": _headline(run) for run in runs}


def _headline(run: Record) -> dict[str, str]:
    """Each probe set's hits or, under a view table, the means that `evaluate` leads with."""
    from gaitcli.evaluation.summary import crosses
    from gaitcli.reports.notes import headline_keys, probe_sets
    from gaitcli.reports.sheet import percent

    sets = probe_sets(run)
    if not crosses(run):
        return {name: f"{own['hits']}/{own['count']}" for name, own in sets.items()}
    keys = headline_keys(run).items()
    return {
        name: " and ".join(f"{percent(own[key])} %{words}" for words, key in keys)
        for name, own in sets.items()
    }
