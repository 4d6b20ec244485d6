"""What `info` prints: a source's summary, its table of sequences, and who is in which file."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from math import isnan
from pathlib import Path
from typing import Any

from gaitcli.core.catalog import LOW_QUALITY
from gaitcli.core.errors import ROUTINE, UsageError, plural, some
from gaitcli.core.labels import printable
from gaitcli.reports.notes import typed
from gaitcli.reports.sheet import EMPTY, Sheet, Table
from gaitcli.store.data import Data
from gaitcli.store.holders import sequences_held

_MOST_LISTED = 10  # More skips for one reason are summed up. JSON lists them all.
# The columns of numbers in the table of sequences, with their formats.
_NUMBER_FORMATS = {
    "frames_found": "d",
    "frames": "d",
    "passes": "d",
    "cycle": ".1f",
    "templates": "d",
    "quality": ".2f",
}
_DOUBT_FLAGS = {"copy": "filed under two people", "nearer": "nearer to another person"}
# What a file may hold of a person's sequences.
_HOLDINGS = {
    "templates": "the templates of {}",
    "features": "the features of {}",
    "results": "the names and scores of {}",
    "training": "what a model learned from {}",
}


@dataclass(frozen=True)
class Doubt:
    """Sequences that may be filed under the wrong person. The fields are the keys of its JSON."""

    kind: str  # "copy" or "nearer".
    sequences: list[str]
    subjects: list[str]
    message: str


def summary_text(record: dict[str, Any]) -> str:
    """A source's record as aligned lines, followed by its skips."""
    record = dict(record)
    lines = [f"{record.pop('source')}: {record.pop('kind')}"]
    labels, skipped = record.pop("labels", {}), record.pop("skipped", [])
    doubts = [doubt["message"] for doubt in record.pop("doubts", [])]
    facts = [(name.replace("_", " "), value) for name, value in record.items()]
    facts += [(name, f"{len(values):,}: {some(values)}") for name, values in labels.items()]
    width = max(len(name) for name, _ in facts)
    for name, value in facts:
        if value not in (None, "", []):
            lines.append(f"  {name:{width}}  {_shown(value)}")
    lines += _skip_lines(skipped)
    if doubts:
        lines += ["doubts:", *(f"  {doubt}" for doubt in doubts)]
    return "\n".join(map(printable, lines)) + "\n"


def _skip_lines(skipped: list[dict[str, Any]]) -> list[str]:
    """Lost sequences come first, each by name. Frames that many sequences lose are summed up."""
    lines, by_reason = [], defaultdict(list)
    for skip in skipped:
        if skip["frames"]:
            by_reason[skip["reason"], "frame" if skip["files"] else "file"].append(skip)
        else:
            lines.append(f"  {skip['path']}: {skip['reason']} (the sequence)")
    for reason, noun in sorted(by_reason, key=lambda key: key[0] in ROUTINE):  # Routine ones last.
        skips = by_reason[reason, noun]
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


def files_holding_sheet(paths: list[Path], subjects: list[str]) -> tuple[dict[str, Any], Sheet]:
    """The record and the sheet that say what each of gaitcli's files holds of `subjects`."""
    records, rows = [], []
    for path in paths:
        if path.is_dir():
            raise UsageError(f"`holding` looks into gaitcli's files, as in {path}/*.h5")
        held = sequences_held(path, subjects)
        records.append({"file": str(path), "holds": bool(held), **held})
        words = [_HOLDINGS[role].format(plural(count, "sequence")) for role, count in held.items()]
        rows.append([str(path), " and ".join(words) or "nothing"])
    table = Table("By file", ["file", "holds"], rows, 2)
    holders = [record for record in records if record["holds"]]
    facts = [("files", f"{len(holders)} of {len(paths)} hold any")]
    notes = ["Recordings, reports, pictures and identify's answers were not searched."]
    sheet = Sheet(f"Data of {some(subjects)}", facts, [table], notes, records)
    return {"subjects": subjects, "files": records}, sheet


def sequence_sheet(data: Data, doubts: list[Doubt]) -> tuple[dict[str, Any], Sheet]:
    """The record and the sheet of `info --sequences`, each with an entry for every sequence."""
    labels = [name for name, values in data.catalog.labels.items() if values.any()]
    records = _sequence_records(data, labels, doubts)
    text_columns = ["sequence", *(name for name in labels if name not in _NUMBER_FORMATS), "flags"]
    rows = []
    for record in records:
        row = [record[name] for name in text_columns]
        for name, spec in _NUMBER_FORMATS.items():
            row.append(EMPTY if record[name] is None else format(record[name], spec))
        rows.append(row)
    header = [*text_columns, *(name.replace("_", " ") for name in _NUMBER_FORMATS)]
    table = Table("Sequences", header, rows, len(text_columns))

    flags = Counter(flag for record in records for flag in record["flags"].split("; ") if flag)
    facts = [("templates", typed(data.settings.chosen()))]
    facts.append(("flags", ", ".join(f"{n:,} {flag}" for flag, n in flags.most_common()) or "none"))
    notes = [f"Doubtful: {doubt.message}." for doubt in doubts]
    notes.append(
        f"A cycle's length is in frames. Quality runs from 0 to 1, and is low below {LOW_QUALITY}. "
        "'gaitcli plot FOLDER --figure walk' shows what became of one sequence's frames."
    )
    sheet = Sheet(
        f"{data.name}: {plural(len(records), 'sequence')}", facts, [table], notes, records
    )
    summary = {
        "source": data.name,
        "kind": data.kind,
        "sequences": records,
    }
    return summary | {"doubts": list(map(asdict, doubts))}, sheet


def _sequence_records(data: Data, labels: list[str], doubts: list[Doubt]) -> list[dict[str, Any]]:
    catalog, doubt_flags = data.catalog, defaultdict(list)
    for doubt in doubts:
        for path in doubt.sequences:
            doubt_flags[path].append(_DOUBT_FLAGS[doubt.kind])
    facts = {name: column.tolist() for name, column in catalog.facts.items()}
    measures = {name: column.tolist() for name, column in catalog.measures.items()}
    records = []
    for index, path in enumerate(facts["path"]):
        quality, skipped = measures["quality"][index], facts["skipped"][index]
        flags = [skipped] if skipped else []
        if quality < LOW_QUALITY:
            flags.append("low quality")
        flags += doubt_flags.get(path, [])
        record = {"sequence": path} | {name: catalog.labels[name][index] for name in labels}
        record |= {
            "frames_found": facts["frames_found"][index],
            "frames": facts["frames_used"][index],
            "passes": facts["passes"][index],
            "cycle": measures["cycle"][index] or None,
            "templates": facts["rows"][index],
            "quality": None if isnan(quality) else quality,
            "skipped": skipped or None,
            "flags": "; ".join(flags),
        }
        records.append(record)
    return records
