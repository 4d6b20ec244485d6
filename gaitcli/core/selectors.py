"""Selectors pick sequences by their labels, as in 'condition=nm take=01-04 view=072,090'.

A selector is a list of terms that must all hold. docs/protocols.md gives the syntax.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array, among, natural_key, texts
from gaitcli.core.errors import GaitError, UsageError, some
from gaitcli.core.labels import as_label, canonical
from gaitcli.core.textfiles import read_json, read_text

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_RANGE = re.compile(rf"({_NUMBER})[-–]({_NUMBER})(?:/([1-9][0-9]*))?")
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s,"'](?:[^\s,])*)"""
_TERM = re.compile(rf"\s*(\w+)\s*(!=|=)\s*({_VALUE}(?:\s*,\s*{_VALUE})*)(?:\s+|$)")
_COMPARISON = re.compile(r"\s*(\w+)\s*([<>]=?)\s*([0-9]*\.?[0-9]+)(?:\s+|$)")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MOST_SHOWN = 12  # A table counts a longer list of values instead of showing it.


@dataclass(frozen=True)
class _Term:
    """One condition on one label, such as `view!=072,090` or `frames>30`."""

    label: str
    relation: str  # "=", "!=" or one of `_COMPARISONS`.
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.label}{self.relation}{','.join(map(_quoted_if_needed, self.values))}"

    def brief(self) -> str:
        if len(self.values) > _MOST_SHOWN:
            return f"{self.label}{self.relation}({len(self.values)} listed)"
        return str(self)

    def _key(self, text: str) -> str:
        """The form in which values are compared. Lists of probes write a path with hyphens."""
        return canonical(text.replace("/", "-") if self.label == "sequence" else text)

    def columns(self, labels: dict[str, Array]) -> list[Array]:
        """The texts (sequences,) to compare with. `condition=nm-01` also names a take."""
        column = labels[self.label]
        if column.dtype != object:  # Measured numbers.
            return [texts(f"{number:g}" for number in column.tolist())]
        if self.label != "condition" or not any("-" in value for value in self.values):
            return [column]
        pairs = zip(column.tolist(), labels["take"].tolist())
        return [column, texts(f"{name}-{take}" if take else name for name, take in pairs)]

    def matching(self, present: set[str]) -> set[str]:
        """The labels in `present` that any of the values stands for."""
        if self.relation in _COMPARISONS:
            holds, limit = _COMPARISONS[self.relation], float(self.values[0])
            numbers = (label for label in present if re.fullmatch(_NUMBER, canonical(label)))
            return {label for label in numbers if holds(float(canonical(label)), limit)}
        exact = {self._key(value) for value in self.values}
        tests = [test for value in self.values if (test := _pattern(value))]
        return {v for v in present if self._key(v) in exact or any(test(v) for test in tests)}

    def unmatched(self, present: set[str]) -> list[str]:
        """The values that stand for none of the labels in `present`."""
        if self.relation in _COMPARISONS:
            return []
        exact = {self._key(label) for label in present}
        others = ((v, _pattern(v)) for v in self.values if self._key(v) not in exact)
        return [value for value, test in others if not (test and any(map(test, present)))]


@dataclass(frozen=True)
class Selector:
    """Terms that must all hold for a sequence. Without any, it picks every sequence."""

    terms: tuple[_Term, ...] = ()
    files: tuple[Path, ...] = field(default=(), compare=False)  # The `@file` lists that it read.

    def __str__(self) -> str:
        return " ".join(map(str, self.terms))

    @staticmethod
    def listing(label: str, values: list[str], negated: bool = False) -> "Selector":
        """The sequences whose `label` is any of `values` or, if `negated`, none of them."""
        return Selector((_Term(label, "!=" if negated else "=", tuple(map(as_label, values))),))

    @property
    def labels(self) -> set[str]:
        """The labels that its terms name."""
        return {term.label for term in self.terms}

    def brief(self) -> str:
        """The selector for a table or a message, with long lists counted instead of shown."""
        return " ".join(term.brief() for term in self.terms)

    def select(self, labels: dict[str, Array], strict: bool = True) -> Array:
        """A mask (sequences,). With `strict`, a term that matches nothing is an error."""
        mask = np.ones(len(labels["subject"]), bool)
        for term in self.terms:
            if term.label not in labels:
                raise GaitError(f"no label '{term.label}'; the labels are {', '.join(labels)}")
            negated = term.relation == "!="
            named = np.zeros(len(mask), bool)
            for column in term.columns(labels):
                named |= among(column, term.matching(set(column.tolist())))
            if strict and (not named.any() or (negated and named.all())):
                present = set(term.columns(labels)[0].tolist())
                values = some(sorted(present - {"", "nan"}, key=natural_key), 24) or "empty"
                raise GaitError(f"'{term.brief()}' matches nothing; {term.label} is {values}")
            mask &= ~named if negated else named
        return mask

    def unmatched(self, labels: dict[str, Array]) -> list[str]:
        """Each value that matches no sequence, as `label=value`."""
        return [
            f"{term.label}={_quoted_if_needed(value)}"
            for term in self.terms
            if term.label in labels
            for value in term.unmatched(set().union(*term.columns(labels)))
        ]

    def within(self, other: "Selector") -> "Selector":
        """The sequences that both selectors pick."""
        return Selector((*other.terms, *self.terms), (*other.files, *self.files))

    def only(self, labels: set[str]) -> "Selector":
        """The selector without its terms on other labels than `labels`."""
        return Selector(tuple(term for term in self.terms if term.label in labels), self.files)

    def over(self, other: "Selector") -> "Selector":
        """`other`, with this selector's terms replacing any that it has on the same labels."""
        kept = [term for term in other.terms if term.label not in self.labels]
        return Selector((*kept, *self.terms))


def parse_selector(text: str, folder: Path = Path()) -> Selector:
    """The selector that `text` describes. Lists given as `@file` are read from `folder`."""
    terms, files, position = [], [], 0
    while text[position:].strip() not in ("", "*"):
        match = _COMPARISON.match(text, position) or _TERM.match(text, position)
        # A term also fits the mistakes `view=1,take=2` and `view==1`.
        if not match or re.search(r",\s*\w+!?=", match[3]) or match[3].startswith("="):
            raise UsageError(
                f"selector '{text}': expected terms such as condition=nm take=01-04, "
                "with spaces between them"
            )
        label, relation, listed = match.groups()
        values: list[str] = []
        for value in re.findall(_VALUE, listed):
            if value[0] in "\"'":
                value = value[1:-1]
            if value.startswith("@"):
                name, key = _file_and_key(value[1:])
                files.append(folder / name)
                values += _listed_values(folder / name, key)
            else:
                values.append(value)
        terms.append(_Term(label.lower(), relation, tuple(map(as_label, values))))
        position = match.end()
    return Selector(tuple(terms), tuple(files))


def _file_and_key(reference: str) -> tuple[str, str | None]:
    """Splits `FILE.json:KEY`. The key is None for a file that is not JSON."""
    keyed = re.fullmatch(r"(.*\.json)(?::(.*))?", reference, re.IGNORECASE)
    return (keyed[1], keyed[2] or "") if keyed else (reference, None)


def listed_in_json(listed: Any, where: str) -> list[str]:
    """The names in a JSON list of texts and numbers, without the blank ones."""
    if not isinstance(listed, list):
        raise GaitError(f"{where} must be a list, not {listed!r:.40}")
    for value in listed:
        if type(value) not in (str, int, float):
            raise GaitError(f"{where} must list texts or numbers, not {value!r:.40}")
    return [name for value in listed if (name := str(value).strip())]


def _listed_values(path: Path, key: str | None) -> list[str]:
    """The values between the line breaks or commas of a text file, or of a list in JSON."""
    if key is None:
        lines = (line.partition("#")[0] for line in read_text(path).splitlines())
        values = [v.strip().strip("\"'") for line in lines for v in re.split(r"[,;\t]", line)]
    else:
        record = read_json(path)
        listed = record.get(key) if isinstance(record, dict) else record
        if not isinstance(listed, list):
            keys = some(list(record)) if isinstance(record, dict) else "none"
            raise GaitError(
                f"{path}: no list '{key}'; write {path.name}:KEY, where the keys are {keys}"
            )
        values = listed_in_json(listed, f"{path}: {key or 'the file'}")
    if not any(values):
        raise GaitError(f"{path}: lists nothing")
    return [value for value in values if value]


def _quoted_if_needed(value: str) -> str:
    if re.fullmatch(r"[^\s,\"'@]+", value):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


def _pattern(value: str) -> Callable[[str], bool] | None:
    """The test for a range or a wildcard; None for a plain value."""
    if match := _RANGE.fullmatch(value):
        low, high, step = float(match[1]), float(match[2]), float(match[3] or 0)

        def in_range(label: str) -> bool:
            if not re.fullmatch(_NUMBER, number := canonical(label)):
                return False
            return low <= float(number) <= high and (not step or (float(number) - low) % step == 0)

        return in_range
    if "*" in value:
        # Only the star is special; in brackets, fnmatch's other signs stand for themselves.
        wildcard = re.sub(r"([\[?])", r"[\1]", value.casefold())
        return lambda label: fnmatchcase(label.strip().casefold(), wildcard)
    return None
