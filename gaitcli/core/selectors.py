"""Selectors: 'condition=nm take=01-04 view=072,090'."""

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
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class _Term:
    label: str
    negated: bool
    values: tuple[str, ...]
    comparison: str = ""  # One of `_OPERATORS`, in place of equality with the values.

    def __str__(self) -> str:
        if self.comparison:
            return f"{self.label}{self.comparison}{self.values[0]}"
        values = ",".join(v if re.fullmatch(r"[^\s,\"'@]+", v) else _quoted(v) for v in self.values)
        return f"{self.label}{'!=' if self.negated else '='}{values}"

    def _key(self, text: str) -> str:
        """Lists of probes name a sequence by its folders, joined by hyphens."""
        return canonical(text.replace("/", "-") if self.label == "sequence" else text)

    def columns(self, labels: dict[str, Array]) -> list[Array]:
        """What its values are compared with. `condition=nm-01` names a condition and its take."""
        own = labels[self.label]
        if own.dtype != object:  # Measured numbers.
            return [texts(f"{number:g}" for number in own.tolist())]
        if self.label != "condition" or not any("-" in value for value in self.values):
            return [own]
        pairs = zip(own.tolist(), labels["take"].tolist())
        return [own, texts(f"{name}-{take}" if take else name for name, take in pairs)]

    def matching(self, present: set[str]) -> set[str]:
        """The labels among `present` that any of the values stands for."""
        if self.comparison:
            holds, limit = _OPERATORS[self.comparison], float(self.values[0])
            numbers = (label for label in present if re.fullmatch(_NUMBER, canonical(label)))
            return {label for label in numbers if holds(float(canonical(label)), limit)}
        exact = {self._key(value) for value in self.values}
        tests = [test for value in self.values if (test := _pattern(value))]
        return {v for v in present if self._key(v) in exact or any(test(v) for test in tests)}

    def unmatched(self, present: set[str]) -> list[str]:
        """The values that stand for none of the labels in `present`."""
        if self.comparison:
            return []
        exact = {self._key(label) for label in present}
        others = ((v, _pattern(v)) for v in self.values if self._key(v) not in exact)
        return [value for value, test in others if not (test and any(map(test, present)))]


@dataclass(frozen=True)
class Selector:
    """Terms that must all hold for a sequence. Without any, it picks every sequence."""

    terms: tuple[_Term, ...] = ()
    files: tuple[Path, ...] = field(default=(), compare=False)  # The lists that it was read from.

    def __str__(self) -> str:
        return " ".join(map(str, self.terms))

    @staticmethod
    def listing(label: str, values: list[str], negated: bool = False) -> "Selector":
        """The sequences whose `label` is any of `values` or, if `negated`, none of them."""
        return Selector((_Term(label, negated, tuple(map(as_label, values))),))

    @property
    def labels(self) -> set[str]:
        """The labels that its terms name."""
        return {term.label for term in self.terms}

    def brief(self) -> str:
        """For tables: long lists are counted instead of shown."""
        return " ".join(
            f"{t.label}{'!' * t.negated}=({len(t.values)} listed)" if len(t.values) > 12 else str(t)
            for t in self.terms
        )

    def select(self, labels: dict[str, Array], strict: bool = True) -> Array:
        """A mask. With `strict`, a term that matches nothing is an error."""
        mask = np.ones(len(labels["subject"]), bool)
        for term in self.terms:
            if term.label not in labels:
                raise GaitError(f"no label '{term.label}'; the labels are {', '.join(labels)}")
            named = np.zeros(len(mask), bool)
            for column in term.columns(labels):
                named |= among(column, term.matching(set(column.tolist())))
            if strict and (not named.any() or (term.negated and named.all())):
                present = set(term.columns(labels)[0].tolist())
                values = some(sorted(present - {"", "nan"}, key=natural_key), 24) or "empty"
                brief = Selector((term,)).brief()
                raise GaitError(f"'{brief}' matches nothing; {term.label} is {values}")
            mask &= named != term.negated
        return mask

    def unmatched(self, labels: dict[str, Array]) -> list[str]:
        """Each value that matches no sequence, as `label=value`."""
        return [
            str(_Term(term.label, False, (value,)))
            for term in self.terms
            if term.label in labels
            for value in term.unmatched(set().union(*term.columns(labels)))
        ]

    def within(self, other: "Selector") -> "Selector":
        """These terms and all those of `other`."""
        return Selector((*other.terms, *self.terms), (*other.files, *self.files))

    def only(self, labels: set[str]) -> "Selector":
        """Its terms on these labels."""
        return Selector(tuple(term for term in self.terms if term.label in labels), self.files)

    def over(self, other: "Selector") -> "Selector":
        """These terms, and those of `other` on the labels that these leave open."""
        kept = [term for term in other.terms if term.label not in self.labels]
        return Selector((*kept, *self.terms))


def parse_selector(text: str, folder: Path = Path()) -> Selector:
    """Lists given as `@file` are read here, relative to `folder`."""
    terms, files, position = [], [], 0
    while text[position:].strip() not in ("", "*"):
        if found := _COMPARISON.match(text, position):
            terms.append(_Term(found[1].lower(), False, (found[3],), found[2]))
            position = found.end()
            continue
        found = _TERM.match(text, position)
        if not found or re.search(r",\s*\w+!?=", found[3]) or found[3].startswith("="):
            raise UsageError(
                f"selector '{text}': expected terms such as condition=nm take=01-04, "
                "with spaces between them"
            )
        values: list[str] = []
        for value in re.findall(_VALUE, found[3]):
            quoted = value[0] in "\"'"
            value = value[1:-1] if quoted else value
            if value.startswith("@"):
                name, key = _file_and_key(value[1:])
                files.append(folder / name)
                values += _listed_values(folder / name, key)
            else:
                values.append(value)
        terms.append(_Term(found[1].lower(), found[2] == "!=", tuple(map(as_label, values))))
        position = found.end()
    return Selector(tuple(terms), tuple(files))


def _file_and_key(reference: str) -> tuple[str, str | None]:
    """`FILE` holds values between line breaks or commas; `FILE.json:KEY` is a list in JSON."""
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


def _quoted(value: str) -> str:
    return f"'{value}'" if '"' in value else f'"{value}"'


def _pattern(value: str) -> Callable[[str], bool] | None:
    """The test for a range or a wildcard; None for a plain value."""
    if found := _RANGE.fullmatch(value):
        low, high, step = float(found[1]), float(found[2]), float(found[3] or 0)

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
