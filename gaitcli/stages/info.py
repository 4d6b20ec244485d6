"""The stage `info`: what raw data, templates, features, a model or results hold.

Each description is a dictionary, which is printed as JSON or as aligned lines.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import encode
from gaitcli.core.catalog import LOW_QUALITY, Catalog, Skip
from gaitcli.core.errors import UsageError
from gaitcli.core.settings import TemplateSettings, shown
from gaitcli.datasets.sequences import labels_of
from gaitcli.methods.chain import Chain
from gaitcli.methods.external import chosen_settings
from gaitcli.reports.contents import files_holding_sheet, sequence_sheet, summary_text
from gaitcli.reports.notes import counts, describe_results, typed
from gaitcli.stages.doubts import doubts_about
from gaitcli.stages.fit import as_model
from gaitcli.stages.load import open_sources
from gaitcli.stages.options import Building, Finding, InfoOptions, Segmenting
from gaitcli.stages.reading import RAW, ReadOptions, scan, selected, split_selector
from gaitcli.stages.results import Description, kind_of_anything, runs_in
from gaitcli.stages.skips import with_one_spelling
from gaitcli.store.data import Data
from gaitcli.store.model import Model, ModelCard
from gaitcli.templates.kinds import kind_of

_QUICKLY_COMPARED = 3000  # More templates are compared with each other only with `sequences`.


def info(sources: list[Any], options: InfoOptions, machine: Machine) -> Description:
    """Describes each source or, with `sequences` or `holding`, gives a table."""
    for_frames = [*Building.declared(), *Segmenting.declared(), "param", "array", "frame_axis"]
    if options.sequences:
        options.refuse(["holding"], "with `sequences`")
        reading = ReadOptions.of(options, lone_walk=True, needs_rows=False, takes_distances=True)
        data = open_sources(sources, reading, machine)
        return Description(*sequence_sheet(data, doubts_about(data, machine)))
    if options.holding:
        options.refuse([*Finding.declared(), *for_frames], "with `holding`")
        if not all(isinstance(source, str | Path) for source in sources):
            raise UsageError("`holding` looks into files, so give their paths")
        return Description(*files_holding_sheet(list(map(Path, sources)), options.holding))

    for_frames.remove("kind")  # It says whether a picture is a frame or a template.
    options.refuse(for_frames, "without `sequences`, since no frame is read")
    reading = ReadOptions.of(options, lone_walk=True, takes_distances=True)
    records = [_describe(source, reading, machine) for source in sources]
    lines = "\n".join(map(summary_text, records))
    return Description(records[0] if len(records) == 1 else records, lines)


def _describe(source: Any, options: ReadOptions, machine: Machine) -> dict[str, Any]:
    kind = kind_of_anything(source, options.values)
    name = str(Path(source)) if isinstance(source, str | Path) else f"the {kind}"
    if kind == RAW:
        record = _raw_data(Path(source), options, machine)
    elif kind == "model":
        options.refuse_for(name, kind)
        record = _model(as_model(source))
    elif kind == "results":
        options.refuse_for(name, kind)
        record = describe_results(runs_in(source))
    else:
        data = open_sources([source], options, machine)
        kind, record = data.kind, _rows(data)
        doubts = doubts_about(data, machine, compare_walks=len(data) <= _QUICKLY_COMPARED)
        record["doubts"] = list(map(asdict, doubts))
    return {"source": name, "kind": kind} | record


def _raw_data(path: Path, options: ReadOptions, machine: Machine) -> dict[str, Any]:
    """From the names of the files alone."""
    contents = scan(path, options, machine)
    listed = with_one_spelling(labels_of(contents.sequences), str(path), machine.console)
    _, by_measure = split_selector(options.select, listed)
    if by_measure:
        raise UsageError("to select by what is measured in the frames, add `sequences`")
    indices, _ = selected(listed, options, [path], machine.console)
    sequences = [contents.sequences[index] for index in indices]
    file_counts = [1 if each.single else each.folder.frame_count for each in sequences]
    empty = [Skip(each.path, "empty", 0, "") for each, n in zip(sequences, file_counts) if not n]
    return {
        "layout": contents.layout,
        "protocol": contents.protocol,
        "template_kind": options.user_settings.get("kind") or contents.kind or "gei",
        "aligned": "yes" if contents.aligned else "no",
        "sequences": len(sequences),
        "files": sum(file_counts),
        "labels": _labels(listed.take(indices)),
        "skipped": _skipped(contents.unmatched + empty),
    }


def _rows(data: Data) -> dict[str, Any]:
    """Of templates or features."""
    facts = data.catalog.facts
    used = int((facts["rows"] > 0).sum())
    record: dict[str, Any] = {
        "rows": len(data.rows),
        "row_shape": shown(data.rows.shape),
        **_channels(data.settings),
        "sequences": {"found": len(data.catalog), "used": used},
        "frames": {
            "found": int(facts["frames_found"].sum()),
            "used": int(facts["frames_used"].sum()),
        },
        "template_settings": typed(data.settings.chosen()),
        "protocol": data.protocol and data.protocol.name,
        "shards": [f"{shard.number}/{shard.shares}" for shard in data.shards],
        "made_with": data.made_with,
    }
    if low_quality := int((facts["quality"] < LOW_QUALITY).sum()):
        record["low_quality"] = low_quality
    if facts["passes"].any():
        record["passes"] = {
            "all": int(facts["passes"].sum()),
            "mirrored": int(facts["mirrored_passes"].sum()),
        }
    if kind_of(data.settings).per_cycle:
        cycles = facts["cycle_frames"][facts["cycle_frames"] > 0]
        record["cycle_frames"] = None
        if len(cycles):
            least, median, most = np.percentile(cycles, [0, 50, 100]).round(1).tolist()
            record["cycle_frames"] = {"least": least, "median": median, "most": most}
        record["without_cycle"] = used - len(cycles)
    if data.card and data.kind == "features":
        protocol = data.card.protocol or data.protocol
        record |= _card(data.card) | {"refits": "yes" if not protocol or protocol.refits else "no"}
    lost = [Skip(path, why, 0, "") for path, why in zip(facts["path"], facts["skipped"]) if why]
    return record | {"labels": _labels(data.catalog), "skipped": _skipped(data.skips + lost)}


def _channels(settings: TemplateSettings) -> dict[str, int]:
    return {"template_channels": settings.channels} if settings.channels > 1 else {}


def _model(model: Model) -> dict[str, Any]:
    card = model.card
    parts = model.fitted(card.branches[0]).learned()
    record = _card(card) | {
        "template_settings": typed(card.templates.chosen()),
        "template_shape": shown(card.template_shape),
        **_channels(card.templates),
        "protocol": card.protocol and card.protocol.name,
        "parts": len(parts) * len(card.branches),
        "feature_shape": shown(card.feature_shapes[0]),
    }
    if isinstance(card.method, Chain):  # Its features come from the last step.
        parts = [part for part in parts if part["step"] == len(card.method.steps) - 1]
    if parts and "eigenvalue_sum" in parts[0]:
        values = parts[0]["eigenvalues"]
        record |= {"components": len(values), "first_eigenvalues": values[:6].tolist()}
        record["share_of_eigenvalue_sum"] = float(values.sum() / (parts[0]["eigenvalue_sum"] or 1))
    return record


def _card(card: ModelCard) -> dict[str, Any]:
    record: dict[str, Any] = {
        "method_settings": typed(chosen_settings(card.method.record())),
        "training": f"{card.train}: {counts(card.trained.counts())}",
    }
    if card.trained_on:
        record["trained_on"] = list(card.trained_on)
    if card.axis:
        record[f"fitted_for_each_{card.axis}"] = card.branches
    return record


def _labels(catalog: Catalog) -> dict[str, list[str]]:
    """The distinct values of each label that has any."""
    distinct = {name: encode(column)[0] for name, column in catalog.labels.items()}
    return {name: values for name, values in distinct.items() if any(values)}


def _skipped(skips: list[Skip]) -> list[dict[str, Any]]:
    return [
        skip._asdict() | {"files": skip.files.split(", ") if skip.files else []}
        for skip in sorted(skips)
    ]
