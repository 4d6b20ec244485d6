"""The table of sequences behind a set of rows, skipped ones included."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from sys import intern
from typing import Any, NamedTuple

import numpy as np
import xxhash

from gaitcli.core.arrays import Array, encode, ranges, texts
from gaitcli.core.duplicates import equal_pairs, linked, overlapping, walk_keys
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label, spellings
from gaitcli.core.settings import STANDARD_LABELS

# What is recorded of each sequence beside its labels.
FACTS = {
    "path": object,
    "fingerprint": object,  # Of the files' content.
    "signature": object,  # Of its frames, as bytes; see `copies`.
    "build_key": object,  # Of all that decides the templates: content, names and settings.
    "skipped": object,  # The reason, or empty.
    "rows": np.int32,
    "frames_found": np.int32,
    "frames_used": np.int32,
    "passes": np.int32,
    "mirrored_passes": np.int32,
    "cycle_frames": np.float32,
    "quality": np.float32,  # NaN where it was not measured.
}
# The facts that a selector can name, as `info` shows them.
MEASURES = {
    "frames": "frames_used",
    "passes": "passes",
    "cycle": "cycle_frames",
    "templates": "rows",
    "quality": "quality",
}
# What a model keeps of the sequences that trained it.
IDENTIFYING_FACTS = ("path", "fingerprint", "signature", "rows")


class Skip(NamedTuple):
    """Frames of one sequence, or of a folder that is none, left out for one reason."""

    path: str
    reason: str
    frames: int
    files: str


@dataclass(frozen=True)
class Catalog:
    """Columns with one entry a sequence. A sequence's rows follow each other, in this order."""

    facts: dict[str, Array]
    labels: dict[str, Array]

    @staticmethod
    def unread(paths: Array, labels: dict[str, Array]) -> "Catalog":
        """The table of sequences that have only been listed so far."""
        facts = {
            n: np.full(len(paths), "" if kind is object else 0, kind) for n, kind in FACTS.items()
        }
        facts["signature"][:] = b""
        facts["quality"][:] = np.nan
        return Catalog(facts | {"path": paths}, labels)

    @staticmethod
    def of_rows(given: dict[str, Any], count: int, paths: Array | None = None) -> "Catalog":
        """A sequence for each of `count` rows, with a user's columns of labels, each (count,).

        Without `paths`, a path is the labels, and the number among the rows that share them.
        """
        labels = {name: texts([""] * count) for name in STANDARD_LABELS}
        labels |= {name: label_column(name, column, count) for name, column in given.items()}
        catalog = Catalog.unread(_paths_from(labels) if paths is None else paths, labels)
        catalog.row_counts[:] = 1
        return catalog

    @staticmethod
    def joined(catalogs: list["Catalog"]) -> "Catalog":
        """The tables end to end. A label that one of them lacks is empty there."""
        names = dict.fromkeys([*STANDARD_LABELS, *(n for c in catalogs for n in c.labels)])
        shared = [name for name in catalogs[0].facts if all(name in c.facts for c in catalogs)]
        return Catalog(
            {name: np.concatenate([c.facts[name] for c in catalogs]) for name in shared},
            {name: np.concatenate([c.label(name) for c in catalogs]) for name in names},
        )

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def paths(self) -> Array:
        """(sequences,): the path of each below its source."""
        return self.facts["path"]

    @property
    def fingerprints(self) -> Array:
        """(sequences,): a hash of each one's files."""
        return self.facts["fingerprint"]

    @property
    def row_counts(self) -> Array:
        """(sequences,): the number of templates of each, which is 0 if it was skipped."""
        return self.facts["rows"]

    def label(self, name: str) -> Array:
        """(sequences,): the label `name` as text, empty if there is no such label."""
        return self.labels[name] if name in self.labels else texts([""] * len(self))

    @property
    def selectable(self) -> dict[str, Array]:
        """The columns that a selector can name."""
        return {**self.measures, **self.labels, "sequence": self.paths}

    @cached_property
    def measures(self) -> dict[str, Array]:
        """What was measured of each sequence, as numbers (sequences,), rounded as it is shown."""
        known = {name: self.facts[fact] for name, fact in MEASURES.items() if fact in self.facts}
        return {name: values.astype(float).round(2) for name, values in known.items()}

    @cached_property
    def subjects(self) -> tuple[list[str], Array]:
        """The subjects in natural order, and each sequence's place (sequences,) among them."""
        return encode(self.labels["subject"])

    @cached_property
    def recordings(self) -> Array:
        """For each sequence, the first one that shares its files or some of its frames."""
        files = np.where(self.row_counts > 0, self.fingerprints, np.array(None)).tolist()
        return linked(len(self), equal_pairs(files), overlapping(self.facts["signature"]))

    def copies_in(self, other: "Catalog") -> Array:
        """(sequences,): whether `other` holds the same recording, under whatever name."""
        recordings = Catalog.joined([self, other]).recordings
        return np.isin(recordings[: len(self)], recordings[len(self) :])

    @cached_property
    def walks(self) -> Array:
        """For each sequence, the first one of the same walk: from any camera, or a copy."""
        copies = np.column_stack([self.recordings, np.arange(len(self))])
        return linked(len(self), equal_pairs(self.walk_keys()), copies)

    def walk_keys(self) -> list[object]:
        """For each sequence, a key that its labels give the rest of its walk too, or None."""
        return walk_keys(self.labels, self.paths, self.facts["frames_found"] == 1)

    @cached_property
    def digest(self) -> str:
        """A hash of every sequence's files and labels, wherever they lie."""
        columns = [self.fingerprints, *(self.labels[name] for name in sorted(self.labels))]
        order = np.argsort(self.fingerprints, kind="stable")
        # The lines are hashed in sorted order, without holding more than those of equal files.
        rows = zip(*(column[order] for column in columns))
        digest, separator = xxhash.xxh3_128(), ""
        for _, equal_files in groupby(rows, itemgetter(0)):
            for line in sorted(map("\t".join, equal_files)):
                digest.update(f"{separator}{line}".encode())
                separator = "\n"
        return digest.hexdigest()

    def spellings(self) -> dict[str, list[list[str]]]:
        """By label, the values that are spelled in several ways."""
        found = {name: spellings(set(values.tolist())) for name, values in self.labels.items()}
        return {name: groups for name, groups in found.items() if groups}

    def with_one_spelling(self) -> "Catalog":
        """The same table, in which labels that are the same are also equal as text."""
        labels = dict(self.labels)
        for name, groups in self.spellings().items():
            shown = {spelling: group[0] for group in groups for spelling in group}
            labels[name] = texts(shown.get(value, value) for value in labels[name].tolist())
        return Catalog(self.facts, labels)

    @cached_property
    def row_names(self) -> Array:
        """Names that stay the same wherever the data lies and however its files are encoded."""
        seen: Counter[str] = Counter()
        names = []
        for count, *labels in zip(self.row_counts.tolist(), *self.labels.values()):
            name = "/".join(filter(None, labels))
            names += [f"{name} {seen[name] + row}" for row in range(count)]
            seen[name] += count
        return texts(names)

    @cached_property
    def first_rows(self) -> Array:
        """(sequences,): the row at which each one's templates begin."""
        return np.cumsum(self.row_counts) - self.row_counts

    @cached_property
    def row_owners(self) -> Array:
        """(rows,): the place of each row's sequence."""
        return np.repeat(np.arange(len(self)), self.row_counts)

    def counts(self) -> dict[str, int]:
        """The numbers of subjects, sequences and templates."""
        return {
            "subjects": len(set(self.labels["subject"].tolist())),
            "sequences": len(self),
            "templates": int(self.row_counts.sum()),
        }

    def usable(self, sequences: Array) -> Array:
        """Those of the places `sequences` that have a template."""
        return sequences[self.row_counts[sequences] > 0]

    def rows_of(self, sequences: Array) -> Array:
        """(rows,): the rows of the sequences at these places, in their order."""
        return ranges(self.first_rows[sequences], self.row_counts[sequences])

    def sequence_of_rows(self, sequences: Array) -> Array:
        """(rows,): for each row of `rows_of(sequences)`, the place of its sequence."""
        return np.repeat(sequences, self.row_counts[sequences])

    def take(self, sequences: Array) -> "Catalog":
        """The table of the sequences at these places."""
        return Catalog(
            {name: column[sequences] for name, column in self.facts.items()},
            {name: column[sequences] for name, column in self.labels.items()},
        )


def _paths_from(labels: dict[str, Array]) -> Array:
    names = ["/".join(filter(None, own)) for own in zip(*labels.values())]
    repeats, seen, paths = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        paths.append(f"{name}/{seen[name]}".lstrip("/") if repeats[name] > 1 or not name else name)
    return texts(paths)


def label_column(name: str, given: Any, count: int) -> Array:
    """Labels as text, from texts, bytes or numbers. One value alone serves every row."""
    column = np.array(given, object)
    column = np.full(count, column.item(), object) if column.ndim == 0 else column.squeeze()
    if column.ndim > 1 or column.size != count:
        raise GaitError(f"{name} has shape {column.shape}, but there are {count:,} rows")
    labels = []
    for row, value in enumerate(column.ravel().tolist()):
        if isinstance(value, np.generic | np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, bytes):
            value = value.decode("utf-8", "backslashreplace")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, str | int | float) or value != value:
            raise GaitError(f"{name}: row {row} holds {value!r:.40}, which is no label")
        labels.append(intern(as_label(str(value).strip())))
    if name == "subject" and "" in labels:
        raise GaitError(f"subject: row {labels.index('')} is empty")
    return texts(labels)
