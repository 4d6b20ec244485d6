"""Layouts: patterns such as `{subject}/{take}` that turn a path into labels.

The presets for public data sets are the TOML files in `presets/`. `opengait_folders` goes the other
way, from a walk's labels to the folders in which OpenGait expects it.
"""

import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import canonical
from gaitcli.core.settings import CENTRES, STANDARD_LABELS
from gaitcli.core.textfiles import built_in, check_keys, read_toml
from gaitcli.templates.kinds import KINDS

# The keys of a layout file, and of each further pattern under [[also]], with their types.
_KEYS = {"pattern": str, "kind": str, "aligned": bool, "protocol": str, "recognise": bool}
_KEYS |= {"centre": str, "labels": dict, "also": list, "ignore": list, "numbered": str}
_KEYS |= {"ranges": str, "generic": bool, "opengait": str, "unlabelled": str}
_ALSO_KEYS = {"pattern": str, "labels": dict, "recognise": bool, "opengait": str}
# `{name}`, `{name:regex}` or `{:regex}`, or else any one character.
_TOKEN = re.compile(r"\{(?P<name>[^{}:]*)(?::(?P<form>(?:[^{}]|\{[\d,]+\})+))?\}|.", re.DOTALL)
_REFERENCE = re.compile(r"\{(\w+)\}")
_PADDED_REFERENCE = re.compile(r"\{(\w+)(?::([1-9]))?\}")  # With the least number of digits.


@dataclass(frozen=True)
class Layout:
    """A pattern for the paths of a data set's sequences, and what is known of that set."""

    name: str
    pattern: str
    kind: str | None = None
    aligned: bool = False
    protocol: str | None = None
    recognise: bool = True  # Whether it is tried without being named.
    centre: str | None = None  # For aligned frames that are not well centred.
    labels: tuple[tuple[str, str], ...] = ()  # Further labels, as texts like "{subject}train".
    also: tuple["Layout", ...] = ()  # Other trees of the same data, tried in turn.
    ignore: tuple[str, ...] = ()  # Wildcards for files and folders that hold no silhouettes.
    numbered: str = ""  # A label that counts a subject's sequences, where paths do not give it.
    ranges: str = ""  # A pattern for the names of the files that list ranges of frames.
    generic: bool = False  # A preset that knows the data better gives the labels.
    opengait: str = ""  # The three folders of a pickle, as in "{subject}/{take:2}/{view}".
    unlabelled: str = ""  # A name in the subject's position that stands for unlabelled walks.

    @cached_property
    def levels_before_labels(self) -> int:
        """How many folders the pattern names before the one with its first label."""
        return self.pattern.partition("{")[0].removeprefix("./").lstrip("/").count("/")

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        expression = compile_pattern(self.pattern)
        if "subject" not in expression.groupindex:
            raise UsageError(f"layout '{self.pattern}' has no {{subject}}")
        for name, text in self.labels:
            if unknown := set(_REFERENCE.findall(text)) - set(expression.groupindex):
                raise UsageError(
                    f"layout '{self.pattern}': the label '{name}' uses {{{min(unknown)}}}, "
                    "which the pattern does not have"
                )
        return expression

    def match(self, path: str) -> tuple[str, dict[str, str]] | None:
        """The folders above the part of `path` that matches, and the labels."""
        match = self._expression.search(_strip_names(path))
        if not match:
            return next(filter(None, (other.match(path) for other in self.also)), None)
        labels = labels_in(match)
        labels |= {
            name: _REFERENCE.sub(lambda reference: labels[reference[1]], text)
            for name, text in self.labels
        }
        depth = match.string.count("/", 0, match.start("_"))
        return "".join(f"{name}/" for name in path.split("/")[:depth]), labels

    def is_unlabelled(self, subject: str, path: str) -> bool:
        """Whether `subject`, read from `path`, is no person but a folder of unlabelled walks.

        A preset's `unlabelled` holds for its data set's paths under any other layout too.
        """
        subject = canonical(subject)
        if self.unlabelled and subject == canonical(self.unlabelled):
            return True
        return any(
            subject == preset.unlabelled and preset.match(path)
            for preset in _presets_with_all_patterns().values()
            if preset.unlabelled
        )

    def opengait_folders(self, labels: dict[str, str]) -> list[str] | None:
        """The names that `opengait` gives a walk, or None if it lacks one of the labels."""
        used = [name for name, _ in _PADDED_REFERENCE.findall(self.opengait)]
        if not self.opengait or not all(map(labels.get, used)):
            return None

        def filled(reference: re.Match[str]) -> str:
            value = labels[reference[1]]
            return value.zfill(int(reference[2] or 0)) if value.isdigit() else value

        return [_PADDED_REFERENCE.sub(filled, step) for step in self.opengait.split("/")]


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """The expression that finds `pattern` at the end of a path, with a group for each label.

    The group `_` is all that the pattern covers.
    """
    pieces: list[str] = []
    seen: set[str] = set()
    tokens = list(_TOKEN.finditer(_strip_names(pattern).removeprefix("./").strip("/")))
    for token, following in zip(tokens, [*tokens[1:], None]):
        if token["name"] is None:
            if token[0] in "{}":
                raise UsageError(f"layout '{pattern}': a brace has no partner")
            pieces.append({"*": "[^/]*", "\\": "/"}.get(token[0], re.escape(token[0])))
            continue
        name = token["name"].strip().lower()
        if not name and token["form"]:
            pieces.append(f"(?:{token['form']})")
            continue
        if not name.isidentifier():
            raise UsageError(f"layout '{pattern}': '{name}' cannot name a label")
        # Two labels that touch are divided where the digits begin, as in `fn03`.
        touching = following is not None and following["name"] is not None
        form = token["form"] or (r"[^/\d]+" if touching else "[^/]+?")
        pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>{form})")
        seen.add(name)
    try:
        return re.compile(f"(?:^|/)(?P<_>{''.join(pieces)})$", re.IGNORECASE)
    except (re.error, OverflowError, ValueError) as error:
        raise UsageError(f"layout '{pattern}': {error}") from error


def labels_in(match: re.Match[str]) -> dict[str, str]:
    """The labels in a match of an expression from `compile_pattern`."""
    return {name: (value or "").strip() for name, value in match.groupdict().items() if name != "_"}


def _strip_names(path: str) -> str:
    """Spaces around a folder's name are slips that nobody sees."""
    return "/".join(name.strip() for name in path.split("/"))


@cache
def _presets_with_all_patterns() -> dict[str, Layout]:
    records = built_in("gaitcli.datasets", "presets")
    return {name: _from_record(name, record) for name, record in records.items()}


@cache
def presets() -> dict[str, Layout]:
    """The built-in layouts by name, without the patterns that apply only if they are named."""
    return {
        name: replace(preset, also=tuple(other for other in preset.also if other.recognise))
        for name, preset in _presets_with_all_patterns().items()
    }


def named_layout(text: str) -> Layout:
    """A preset, a TOML file in a preset's form, or a pattern."""
    if text.lower() in presets():
        return _presets_with_all_patterns()[text.lower()]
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


def _from_record(name: str, record: dict[str, Any], keys: dict[str, type] = _KEYS) -> Layout:
    check_keys(record, keys, name)
    if "pattern" not in record:
        raise GaitError(f"{name}: the key 'pattern' is missing")
    if record.get("kind", "gei") not in KINDS:
        raise GaitError(f"{name}: kind '{record['kind']}' is not one of {', '.join(KINDS)}")
    if record.get("centre", "upper") not in CENTRES:
        raise GaitError(f"{name}: centre '{record['centre']}' is not one of {', '.join(CENTRES)}")
    labels = record.get("labels", {})
    ignore = record.get("ignore", [])
    also = record.get("also", [])
    if "opengait" in record:
        known = {*labels, record.get("numbered"), *compile_pattern(record["pattern"]).groupindex}
        known |= set(compile_pattern(record.get("ranges", "")).groupindex)
        used = {label for label, _ in _PADDED_REFERENCE.findall(record["opengait"])}
        folders = record["opengait"].split("/")
        if len(folders) != 3 or not all(folders) or not used <= known:
            raise GaitError(
                f"{name}: 'opengait' names three folders by the layout's labels, "
                "as in '{subject}/{condition}-{take}/{view}'"
            )
    check_keys(labels, dict.fromkeys(labels, str), f"{name}, labels")
    if not all(isinstance(wildcard, str) for wildcard in ignore):
        raise GaitError(f"{name}: 'ignore' lists names in quotes, as in ['*gei.png']")
    if not all(isinstance(other, dict) for other in also):
        raise GaitError(f"{name}: write each further pattern as a table under [[also]]")
    record = record | {
        "labels": tuple((label.lower(), text) for label, text in labels.items()),
        "ignore": tuple(ignore),
        "also": tuple(_from_record(name, other, _ALSO_KEYS) for other in also),
    }
    return Layout(Path(name).stem, **record)


def opengait_folders(
    paths: list[str], labels: list[dict[str, str]], named: Layout | None
) -> list[list[str]]:
    """The three folders in which OpenGait expects each walk: its subject, type and view.

    Precedence: the key `opengait` of the `named` layout; that of a preset which reads the same
    labels back from the folders; then subject, condition with take, and view.
    """
    layouts = [named_layout(name) for name, preset in presets().items() if preset.opengait]
    # CASIA-E's walks also have all of CASIA-B's labels, so presets with more labels come first.
    layouts.sort(key=lambda layout: -layout.opengait.count("{"))
    folders = []
    for path, walk in zip(paths, labels):
        names = named.opengait_folders(walk) if named else None
        if names is None and walk["subject"]:
            names = _preset_folders(layouts, walk)
        elif names is None:
            names = _unlabelled_folders(layouts, path)
        folders.append(names or _default_folders(path, walk, STANDARD_LABELS))
    if named and named.opengait:
        return folders
    # Where only further labels, such as a speed, tell walks apart, those join the type.
    detailed = [_default_folders(path, walk, tuple(walk)) for path, walk in zip(paths, labels)]
    is_needed = len(set(map(tuple, detailed))) > len(set(map(tuple, folders)))
    return detailed if is_needed else folders


def _default_folders(path: str, labels: dict[str, str], names: tuple[str, ...]) -> list[str]:
    parts = [labels[name] for name in names if name not in ("subject", "view") and labels[name]]
    return [labels["subject"] or "unknown", "-".join(parts) or path, labels["view"] or "000"]


def _preset_folders(layouts: list[Layout], labels: dict[str, str]) -> list[str] | None:
    for layout in layouts:
        folders = layout.opengait_folders(labels)
        if folders and (match := layout.match("/".join(folders))):
            read_back = match[1]
            names = {*STANDARD_LABELS, *read_back}
            if all(canonical(read_back.get(n, "")) == canonical(labels.get(n, "")) for n in names):
                return folders
    return None


def _unlabelled_folders(layouts: list[Layout], path: str) -> list[str] | None:
    """For a benchmark's unlabelled probes, which a further pattern of its preset describes."""
    for tree in (tree for layout in layouts for tree in layout.also if tree.opengait):
        if match := tree.match(path):
            return tree.opengait_folders(match[1])
    return None
