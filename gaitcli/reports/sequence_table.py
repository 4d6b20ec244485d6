"""The table that `info --sequences` prints."""

from collections import Counter, defaultdict
from math import isnan
from typing import Any

from gaitcli.core.errors import plural
from gaitcli.reports.notes import typed
from gaitcli.reports.sheet import EMPTY, Sheet, Table
from gaitcli.silhouettes.quality import LOW_QUALITY
from gaitcli.store.data import Data

Record = dict[str, Any]
_NUMBERS = {"frames_found": "d", "frames": "d", "passes": "d", "cycle": ".1f"}
_NUMBERS |= {"templates": "d", "quality": ".2f"}


def sequence_sheet(data: Data, doubts: list[Record]) -> tuple[Record, Sheet]:
    """The record and the sheet, each with an entry for every sequence."""
    labels = [name for name, values in data.catalog.labels.items() if values.any()]
    records = _records(data, labels, doubts)
    rows = [
        [own["sequence"], *(own[name] for name in labels if name not in _NUMBERS), own["flags"]]
        + [
            EMPTY if own[name] is None else format(own[name], form)
            for name, form in _NUMBERS.items()
        ]
        for own in records
    ]
    texts = ["sequence", *(name for name in labels if name not in _NUMBERS), "flags"]
    table = Table("Sequences", [*texts, *(n.replace("_", " ") for n in _NUMBERS)], rows, len(texts))

    flags = Counter(flag for own in records for flag in filter(None, own["flags"].split("; ")))
    facts = [("templates", typed(data.settings.chosen()))]
    facts.append(("flags", ", ".join(f"{n:,} {flag}" for flag, n in flags.most_common()) or "none"))
    notes = [f"Doubtful: {doubt['message']}." for doubt in doubts]
    notes.append(
        f"A cycle's length is in frames. Quality runs from 0 to 1, and is low below {LOW_QUALITY}. "
        "'gaitcli plot FOLDER --figure walk' shows what became of one sequence's frames."
    )
    sheet = Sheet(
        f"{data.name}: {plural(len(records), 'sequence')}", facts, [table], notes, records
    )
    return {"source": data.name, "kind": data.kind, "sequences": records, "doubts": doubts}, sheet


def _records(data: Data, labels: list[str], doubts: list[Record]) -> list[Record]:
    catalog, doubted = data.catalog, defaultdict(list)
    for doubt in doubts:
        words = "filed under two people" if doubt["kind"] == "copy" else "nearer to another person"
        for path in doubt["sequences"]:
            doubted[path].append(words)
    facts = {name: column.tolist() for name, column in catalog.facts.items()}
    measures = {name: column.tolist() for name, column in catalog.measures.items()}
    records = []
    for place, path in enumerate(facts["path"]):
        quality, skipped = measures["quality"][place], facts["skipped"][place]
        flags = [skipped, "low quality" * (quality < LOW_QUALITY), *doubted.get(path, ())]
        record = {"sequence": path} | {name: catalog.labels[name][place] for name in labels}
        record |= {
            "frames_found": facts["frames_found"][place],
            "frames": facts["frames_used"][place],
            "passes": facts["passes"][place],
            "cycle": measures["cycle"][place] or None,
            "templates": facts["rows"][place],
            "quality": None if isnan(quality) else quality,
            "skipped": skipped or None,
            "flags": "; ".join(filter(None, flags)),
        }
        records.append(record)
    return records
