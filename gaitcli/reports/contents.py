"""The text that `info` prints."""

from typing import Any

from gaitcli.core.errors import plural, some
from gaitcli.core.labels import printable


def as_lines(record: dict[str, Any]) -> str:
    """A source's record as aligned lines, followed by its skips."""
    record = dict(record)
    lines = [f"{record.pop('source')}: {record.pop('kind')}"]
    labels, skipped = record.pop("labels", {}), record.pop("skipped", [])
    facts = [(name.replace("_", " "), value) for name, value in record.items()]
    facts += [(name, f"{len(values):,}: {some(values)}") for name, values in labels.items()]
    width = max(len(name) for name, _ in facts)
    lines += [
        f"  {name:{width}}  {_shown(value)}" for name, value in facts if value not in (None, "", [])
    ]
    lines += ["skipped:"] * bool(skipped)
    for skip in skipped:
        noun = "frame" if skip["files"] else "file"
        what = plural(skip["frames"], noun) if skip["frames"] else "the sequence"
        files = f": {some(skip['files'], 4)}" if skip["files"] else ""
        lines.append(f"  {skip['path']}: {skip['reason']} ({what}{files})")
    return "\n".join(map(printable, lines)) + "\n"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_shown(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return some(list(map(_shown, value)))
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
