"""The text that `info` prints."""

from collections import defaultdict
from typing import Any

from gaitcli.core.errors import plural, some
from gaitcli.core.labels import printable
from gaitcli.pipeline.accounting import ROUTINE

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
