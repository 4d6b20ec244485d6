"""What a source holds, as a record."""

from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.arrays import encode
from gaitcli.catalog import Catalog
from gaitcli.data import Data, Model, ModelCard, Skip
from gaitcli.errors import UsageError
from gaitcli.pipeline.accounting import with_one_spelling
from gaitcli.pipeline.sources import Reading, chosen, find, is_stage_file, open_sources
from gaitcli.reports.circumstances import counts
from gaitcli.runtime.machine import Machine
from gaitcli.settings import as_command_line

Record = dict[str, Any]


def describe(path: Path, reading: Reading, machine: Machine) -> Record:
    if not is_stage_file(path):
        return {"source": str(path), "kind": "silhouettes"} | _folder(path, reading, machine)
    from gaitcli.store import hdf5, model_file

    kind = hdf5.kind_of(path)
    if kind in ("templates", "features"):
        record = _rows(open_sources([path], reading, machine, (kind,)))
    else:
        refuse_reading(reading, path, kind)
        record = _model(model_file.read_model(path)) if kind == "model" else _results(path)
    return {"source": str(path), "kind": kind} | record


def refuse_reading(reading: Reading, path: Path, kind: str) -> None:
    others = {"--gabor": reading.given.get("gabor"), "--select": reading.select}
    others["--strict"] = reading.strict
    for option in reading.folder_options() + [name for name, value in others.items() if value]:
        raise UsageError(f"{option} does not apply to {path}, which is a {kind} file")


def _labels(catalog: Catalog) -> Record:
    values = {name: encode(column)[0] for name, column in catalog.labels.items()}
    return {name: found for name, found in values.items() if any(found)}


def _skipped(skips: list[Skip]) -> list[Record]:
    return [s._asdict() | {"files": s.files.split(", ") if s.files else []} for s in sorted(skips)]


def _folder(path: Path, reading: Reading, machine: Machine) -> Record:
    """From the names alone: frames are read by `templates`."""
    from gaitcli.datasets.sequences import labels_of

    found = find(path, reading, machine)
    listed = with_one_spelling(labels_of(found.sequences), str(path))
    wanted, _ = chosen(listed, reading, [path])
    sequences = [found.sequences[place] for place in wanted]
    frames = [1 if s.single else s.folder.frame_count for s in sequences]
    empty = [Skip(s.path, "empty", 0, "") for s, count in zip(sequences, frames) if not count]
    return {
        "layout": found.layout,
        "protocol": found.protocol,
        "template_kind": reading.given.get("kind") or found.kind or "gei",
        "aligned": "yes" if found.aligned else "no",
        "sequences": len(sequences),
        "files": sum(frames),
        "labels": _labels(listed.take(wanted)),
        "skipped": _skipped(found.unmatched + empty),
    }


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _rows(data: Data) -> Record:
    facts = data.catalog.facts
    usable, cycles = facts["rows"] > 0, facts["cycle_frames"][facts["cycle_frames"] > 0]
    record: Record = {
        "rows": len(data.rows),
        "row_shape": _shape(data.rows.shape),
        "sequences": {"found": len(usable), "used": int(usable.sum())},
        "frames": {
            "found": int(facts["frames_found"].sum()),
            "used": int(facts["frames_used"].sum()),
        },
        "template_settings": as_command_line(data.settings),
        "protocol": data.protocol and data.protocol.name,
        "shards": [f"{shard.number}/{shard.shares}" for shard in data.shards],
        "made_with": data.made_with,
    }
    if data.settings.kind != "image":
        record["passes"] = {
            "all": int(facts["passes"].sum()),
            "mirrored": int(facts["mirrored_passes"].sum()),
        }
    if data.settings.kind not in ("image", "agi"):
        spread = np.percentile(cycles, [0, 50, 100]).round(1).tolist() if len(cycles) else []
        record["cycle_frames"] = dict(zip(("least", "median", "most"), spread)) or None
        record["without_cycle"] = int(usable.sum()) - len(cycles)
    lost = [Skip(path, why, 0, "") for path, why in zip(facts["path"], facts["skipped"]) if why]
    if data.card:
        protocol = data.card.protocol or data.protocol
        record |= _card(data.card) | {"refits": "yes" if not protocol or protocol.refits else "no"}
    return record | {"labels": _labels(data.catalog), "skipped": _skipped(data.skips + lost)}


def _card(card: ModelCard) -> Record:
    record: Record = {"method_settings": as_command_line(card.method)}
    record["training"] = f"{card.train}: {counts(card.trained.counts())}"
    return record | ({f"fitted_for_each_{card.axis}": card.branches} if card.axis else {})


def _model(model: Model) -> Record:
    card = model.card
    parts = model.parts(card.branches[0])
    record = _card(card) | {
        "template_settings": as_command_line(card.templates),
        "template_shape": _shape(card.template_shape),
        "protocol": card.protocol and card.protocol.name,
        "parts": len(parts) * len(card.branches),
        "feature_shape": _shape(card.feature_shapes[0]),
    }
    if parts:
        values = parts[0].spectrum[: parts[0].axes]
        record |= {"components": parts[0].axes, "first_eigenvalues": values[:6].tolist()}
        record["share_of_eigenvalue_sum"] = float(values.sum() / (parts[0].eigenvalue_sum or 1))
    return record


def _results(path: Path) -> Record:
    from gaitcli.evaluation.summary import runs_in, summarise
    from gaitcli.reports.circumstances import facts, title
    from gaitcli.reports.results import probe_sets, run_name
    from gaitcli.store.results_file import read_runs

    runs = runs_in(summarise(read_runs([path]), [1], intervals=False))
    record: Record = {"protocol": title(runs)}
    for name, value in facts(runs):
        record[name] = f"{record[name]}; {value}" if name in record else value
    return record | {
        f"rank 1 of {run_name(run)}": {
            n: f"{p['hits']}/{p['count']}" for n, p in probe_sets(run).items()
        }
        for run in runs
    }
