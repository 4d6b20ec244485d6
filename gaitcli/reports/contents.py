"""The text that `info` prints."""

from collections import Counter, defaultdict
from math import isnan
from pathlib import Path
from typing import Any

from gaitcli.core.errors import ROUTINE, UsageError, plural, some
from gaitcli.core.labels import printable
from gaitcli.reports.notes import typed
from gaitcli.reports.sheet import EMPTY, Sheet, Table
from gaitcli.silhouettes.fragments import LOW_QUALITY
from gaitcli.store.data import Data
from gaitcli.store.holders import sequences_held

_MOST_LISTED = 10  # For one reason; JSON lists them all.


def as_lines(record: dict[str, Any]) -> str:
    """A source's record as aligned lines, followed by its skips."""
    record = dict(record)
    lines = [f"{record.pop('source')}: {record.pop('kind')}"]
    labels, skipped = record.pop("labels", {}), record.pop("skipped", [])
    doubts = [doubt["message"] for doubt in record.pop("doubts", [])]
    facts = [(name.replace("_", " "), value) for name, value in record.items()]
    facts += [(name, f"{len(values):,}: {some(values)}") for name, values in labels.items()]
    width = max(len(name) for name, _ in facts)
    lines += [
        f"  {name:{width}}  {_shown(value)}" for name, value in facts if value not in (None, "", [])
    ]
    lines += _skip_lines(skipped)
    lines += ["doubts:", *(f"  {doubt}" for doubt in doubts)] if doubts else []
    return "\n".join(map(printable, lines)) + "\n"


def _skip_lines(skipped: list[dict[str, Any]]) -> list[str]:
    """Lost sequences come first, each by name. Frames that many sequences lose are summed up."""
    lines, by_reason = [], defaultdict(list)
    for skip in skipped:
        if skip["frames"]:
            by_reason[skip["reason"], "frame" if skip["files"] else "file"].append(skip)
        else:
            lines.append(f"  {skip['path']}: {skip['reason']} (the sequence)")
    for (reason, noun), skips in sorted(by_reason.items(), key=lambda own: own[0][0] in ROUTINE):
        if reason in ROUTINE or len(skips) > _MOST_LISTED:
            total = plural(sum(skip["frames"] for skip in skips), noun)
            places = plural(len(skips), "sequence" if noun == "frame" else "place")
            most = max(skips, key=lambda skip: skip["frames"])["path"]
            lines.append(f"  {reason}: {total} in {places}, most in {most}")
            continue
        for skip in skips:
            files = f": {some(skip['files'], 4)}" if skip["files"] else ""
            lines.append(f"  {skip['path']}: {reason} ({plural(skip['frames'], noun)}{files})")
    return ["skipped:", *lines] if lines else []


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_shown(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return some(list(map(_shown, value)))
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


# The table that `info --holding` prints.

_WORDS = {
    "templates": "the templates of {}",
    "features": "the features of {}",
    "results": "the names and scores of {}",
    "training": "what a model learned from {}",
}


def holdings_sheet(paths: list[Path], subjects: list[str]) -> tuple[dict[str, Any], Sheet]:
    """The record and the sheet that say what each of gaitcli's files holds of `subjects`."""
    records, rows = [], []
    for path in paths:
        if path.is_dir():
            raise UsageError(f"`holding` looks into gaitcli's files, as in {path}/*.h5")
        held = sequences_held(path, subjects)
        records.append({"file": str(path), "holds": bool(held), **held})
        words = [_WORDS[role].format(plural(count, "sequence")) for role, count in held.items()]
        rows.append([str(path), " and ".join(words) or "nothing"])
    table = Table("By file", ["file", "holds"], rows, 2)
    holders = [own for own in records if own["holds"]]
    facts = [("files", f"{len(holders)} of {len(paths)} hold any")]
    notes = ["Recordings, reports, pictures and identify's answers were not searched."]
    sheet = Sheet(f"Data of {some(subjects)}", facts, [table], notes, records)
    return {"subjects": subjects, "files": records}, sheet


# The table that `info --sequences` prints.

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
