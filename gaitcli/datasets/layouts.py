"""Layouts: patterns that turn a path into labels."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import CENTRES
from gaitcli.core.textfiles import built_in, check_keys, read_toml
from gaitcli.templates.kinds import KINDS

_KEYS = {"pattern": str, "kind": str, "aligned": bool, "protocol": str, "recognise": bool}
_KEYS |= {"centre": str}
_TOKEN = re.compile(r"\{(?P<name>[^{}:]*)(?::(?P<form>(?:[^{}]|\{[\d,]+\})+))?\}|.", re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """A pattern for the paths of a data set's sequences, and what is known of that set."""

    name: str
    pattern: str
    kind: str | None = None
    aligned: bool = False
    protocol: str | None = None
    recognise: bool = True
    centre: str | None = None  # For aligned frames that are not well centred.

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        pieces: list[str] = []
        seen: set[str] = set()
        tokens = list(_TOKEN.finditer(_unpadded(self.pattern).removeprefix("./").strip("/")))
        for token, following in zip(tokens, [*tokens[1:], None]):
            if token["name"] is None:
                if token[0] in "{}":
                    raise UsageError(f"layout '{self.pattern}': a brace has no partner")
                pieces.append({"*": "[^/]*", "\\": "/"}.get(token[0], re.escape(token[0])))
                continue
            name = token["name"].strip().lower()
            if not name.isidentifier():
                raise UsageError(f"layout '{self.pattern}': '{name}' cannot name a label")
            # Two labels that touch part where the digits begin, as in `fn03`.
            touching = following is not None and following["name"] is not None
            form = token["form"] or (r"[^/\d]+" if touching else "[^/]+?")
            pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>{form})")
            seen.add(name)
        if "subject" not in seen:
            raise UsageError(f"layout '{self.pattern}' has no {{subject}}")
        try:
            return re.compile(f"(?:^|/)(?P<_>{''.join(pieces)})$", re.IGNORECASE)
        except (re.error, OverflowError, ValueError) as error:
            raise UsageError(f"layout '{self.pattern}': {error}") from error

    def match(self, path: str) -> tuple[str, dict[str, str]] | None:
        """The folders above the part of `path` that matches, and the labels."""
        found = self._expression.search(_unpadded(path))
        if not found:
            return None
        labels = {name: (value or "").strip() for name, value in found.groupdict().items()}
        del labels["_"]
        depth = found.string.count("/", 0, found.start("_"))
        return "".join(f"{name}/" for name in path.split("/")[:depth]), labels


def _unpadded(path: str) -> str:
    """Spaces around a folder's name are slips that nobody sees."""
    return "/".join(name.strip() for name in path.split("/"))


@cache
def presets() -> dict[str, Layout]:
    """The built-in layouts, by name."""
    records = built_in("gaitcli.datasets", "presets")
    return {name: _from_record(name, record) for name, record in records.items()}


def named_layout(text: str) -> Layout:
    """A preset, a TOML file in a preset's form, or a pattern."""
    if text.lower() in presets():
        return presets()[text.lower()]
    if "{" in text:
        layout = Layout(text, text)
    elif text.lower().endswith(".toml"):
        record = read_toml(Path(text))
        if str(record.get("protocol")).lower().endswith(".toml"):
            record["protocol"] = str(Path(text).parent / record["protocol"])
        layout = _from_record(text, record)
    else:
        raise UsageError(
            f"`layout` is {text!r}: expected a pattern such as '{{subject}}/{{take}}', "
            f"a .toml file or one of {', '.join(presets())}"
        )
    layout.match("")  # A faulty pattern is reported before any reading.
    return layout


def _from_record(name: str, record: dict[str, Any]) -> Layout:
    check_keys(record, _KEYS, name)
    if "pattern" not in record:
        raise GaitError(f"{name}: the key 'pattern' is missing")
    if record.get("kind", "gei") not in KINDS:
        raise GaitError(f"{name}: kind '{record['kind']}' is not one of {', '.join(KINDS)}")
    if record.get("centre", "upper") not in CENTRES:
        raise GaitError(f"{name}: centre '{record['centre']}' is not one of {', '.join(CENTRES)}")
    return Layout(Path(name).stem, **record)
