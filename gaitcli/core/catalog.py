"""The catalog: the table of a data set's sequences, which says whose each template is."""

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
from gaitcli.core.labels import as_label, canonical, spellings
from gaitcli.core.settings import STANDARD_LABELS

# What is recorded of each sequence beside its labels.
FACTS = {
    "path": object,  # Below the source.
    "fingerprint": object,  # A hash of the files' bytes.
    "signature": object,  # Hashes of the frames, as bytes; see `duplicates`.
    "build_key": object,  # A hash of all that decides the templates: content, names and settings.
    "skipped": object,  # Why it gave no template, or empty.
    "rows": np.int32,  # The number of templates.
    "frames_found": np.int32,
    "frames_used": np.int32,
    "passes": np.int32,  # Crossings of the picture.
    "mirrored_passes": np.int32,
    "cycle_frames": np.float32,  # The length of a gait cycle; 0 if none was found.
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
LOW_QUALITY = 0.6  # A sequence whose silhouettes have a quality below this is flagged.


class Skip(NamedTuple):
    """Frames or files under `path` that were left out for one reason; 0 frames means all."""

    path: str
    reason: str
    frames: int
    files: str


@dataclass(frozen=True)
class Catalog:
    """A table with one entry for each sequence of a data set.

    sequence   One subject's frames from one camera: a folder of silhouettes, a video, or a
               ready-made picture. Code refers to a sequence by its index in the catalog.
    row        One template or feature vector. A sequence gives several, such as one for each gait
               cycle, or none if it was skipped. Rows are stored elsewhere (see `Data`), sequence
               after sequence in the catalog's order.
    recording  Sequences that share files or frames: an original, its copies and its excerpts.
    walk       One occasion on which a subject walked: the sequences of all cameras that filmed it,
               and their copies. A walk must not be both a probe and in the gallery.

    Every column of `facts` and `labels` is an array (sequences,). `facts` are what gaitcli
    measured, as listed in `FACTS`. `labels` are texts from the data set, such as subject,
    condition, take and view.
    """

    facts: dict[str, Array]
    labels: dict[str, Array]

    @staticmethod
    def unread(paths: Array, labels: dict[str, Array]) -> "Catalog":
        """The catalog of sequences that have been listed, but not yet read."""
        facts = {
            name: np.full(len(paths), "" if dtype is object else 0, dtype)
            for name, dtype in FACTS.items()
        }
        facts["signature"][:] = b""
        facts["quality"][:] = np.nan
        return Catalog(facts | {"path": paths}, labels)

    @staticmethod
    def of_rows(given: dict[str, Any], count: int, paths: Array | None = None) -> "Catalog":
        """A sequence for each of `count` rows, with a user's columns of labels, each (count,).

        Without `paths`, they are made from the labels, and numbered where those repeat.
        """
        labels = {name: texts([""] * count) for name in STANDARD_LABELS}
        labels |= {name: label_column(name, column, count) for name, column in given.items()}
        catalog = Catalog.unread(_paths_from(labels) if paths is None else paths, labels)
        catalog.row_counts[:] = 1
        return catalog

    @staticmethod
    def joined(catalogs: list["Catalog"]) -> "Catalog":
        """The catalogs end to end. A label that one of them lacks is empty there."""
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
        """(sequences,): each sequence's path below its source."""
        return self.facts["path"]

    @property
    def fingerprints(self) -> Array:
        """(sequences,): a hash of each sequence's files."""
        return self.facts["fingerprint"]

    @property
    def row_counts(self) -> Array:
        """(sequences,): each sequence's number of rows, which is 0 if it was skipped."""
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
        """The subjects' names in natural order, and each sequence's index (sequences,) in them."""
        return encode(self.labels["subject"])

    @cached_property
    def recordings(self) -> Array:
        """(sequences,): the index of the first sequence of the same recording."""
        files = np.where(self.row_counts > 0, self.fingerprints, np.array(None)).tolist()
        return linked(len(self), equal_pairs(files), overlapping(self.facts["signature"]))

    def copies_in(self, other: "Catalog") -> Array:
        """(sequences,): whether `other` holds the same recording, under whatever name."""
        recordings = Catalog.joined([self, other]).recordings
        return np.isin(recordings[: len(self)], recordings[len(self) :])

    def subjects_also_in(self, other: "Catalog") -> set[str]:
        """The names, as spelled here, of the people who are in `other` too.

        Every data set has a subject 001, so equal names count only if the two catalogs share a
        recording. The subject of a shared recording counts under any name.
        """
        is_copy = self.copies_in(other)
        if not is_copy.any():
            return set()
        names = set(map(canonical, [*other.subjects[0], *self.labels["subject"][is_copy]]))
        return {name for name in self.subjects[0] if canonical(name) in names}

    @cached_property
    def walks(self) -> Array:
        """(sequences,): the index of the first sequence of the same walk."""
        return self.grouped_by(self.walk_keys())

    def grouped_by(self, keys: list[object]) -> Array:
        """(sequences,): the first index in each group that equal `keys` or copies tie together."""
        copies = np.column_stack([self.recordings, np.arange(len(self))])
        return linked(len(self), equal_pairs(keys), copies)

    def walk_keys(self) -> list[object]:
        """For each sequence, a key from its labels that the rest of its walk shares, or None."""
        return walk_keys(self.labels, self.paths, self.facts["frames_found"] == 1)

    @cached_property
    def digest(self) -> str:
        """A hash of every sequence's files and labels. Paths and order do not count."""
        columns = [self.fingerprints, *(self.labels[name] for name in sorted(self.labels))]
        order = np.argsort(self.fingerprints, kind="stable")
        # Hashes the sorted lines, but holds only the lines of one fingerprint at a time.
        rows = zip(*(column[order] for column in columns))
        digest, separator = xxhash.xxh3_128(), ""
        for _, equal_files in groupby(rows, itemgetter(0)):
            for line in sorted(map("\t".join, equal_files)):
                digest.update(f"{separator}{line}".encode())
                separator = "\n"
        return digest.hexdigest()

    def spellings(self) -> dict[str, list[list[str]]]:
        """By label, the groups of values that differ only in spelling, such as 090 and 90."""
        by_label = {name: spellings(set(values.tolist())) for name, values in self.labels.items()}
        return {name: groups for name, groups in by_label.items() if groups}

    def with_one_spelling(self) -> "Catalog":
        """The catalog with one spelling for each label's value, so that `==` compares them."""
        labels = dict(self.labels)
        for name, groups in self.spellings().items():
            shown = {spelling: group[0] for group in groups for spelling in group}
            labels[name] = texts(shown.get(value, value) for value in labels[name].tolist())
        return Catalog(self.facts, labels)

    @cached_property
    def row_names(self) -> Array:
        """(rows,): names made of the labels, which stay when the data is moved or re-encoded."""
        seen: Counter[str] = Counter()
        names = []
        for count, *labels in zip(self.row_counts.tolist(), *self.labels.values()):
            name = "/".join(filter(None, labels))
            names += [f"{name} {seen[name] + row}" for row in range(count)]
            seen[name] += count
        return texts(names)

    @cached_property
    def first_rows(self) -> Array:
        """(sequences,): the index of each sequence's first row."""
        return np.cumsum(self.row_counts) - self.row_counts

    @cached_property
    def row_owners(self) -> Array:
        """(rows,): the index of each row's sequence."""
        return np.repeat(np.arange(len(self)), self.row_counts)

    def counts(self) -> dict[str, int]:
        """The numbers of subjects, sequences and templates."""
        return {
            "subjects": len(set(self.labels["subject"].tolist())),
            "sequences": len(self),
            "templates": int(self.row_counts.sum()),
        }

    def usable(self, sequences: Array) -> Array:
        """The indices `sequences` (n,) without the sequences that were skipped."""
        return sequences[self.row_counts[sequences] > 0]

    def rows_of(self, sequences: Array) -> Array:
        """(rows,): the indices of the rows of `sequences` (n,), in that order."""
        return ranges(self.first_rows[sequences], self.row_counts[sequences])

    def sequence_of_rows(self, sequences: Array) -> Array:
        """(rows,): for each row of `rows_of(sequences)`, the index of its sequence."""
        return np.repeat(sequences, self.row_counts[sequences])

    def take(self, sequences: Array) -> "Catalog":
        """The catalog of the sequences with the indices `sequences` (n,), in that order."""
        return Catalog(
            {name: column[sequences] for name, column in self.facts.items()},
            {name: column[sequences] for name, column in self.labels.items()},
        )


def _paths_from(labels: dict[str, Array]) -> Array:
    """Distinct paths such as `001/nm/090`, followed by `/1`, `/2` where the labels repeat."""
    names = ["/".join(filter(None, values)) for values in zip(*labels.values())]
    totals, seen = Counter(names), Counter[str]()
    paths = []
    for name in names:
        seen[name] += 1
        needs_number = totals[name] > 1 or not name
        paths.append(f"{name}/{seen[name]}".lstrip("/") if needs_number else name)
    return texts(paths)


def label_column(name: str, given: Any, count: int) -> Array:
    """Labels (count,) as text, from texts, bytes or numbers. A single value serves every row."""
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
        if not isinstance(value, str | int | float) or value != value:  # NaN is a missing label.
            raise GaitError(f"{name}: row {row} holds {value!r:.40}, which is no label")
        labels.append(intern(as_label(str(value).strip())))
    if name == "subject" and "" in labels:
        raise GaitError(f"subject: row {labels.index('')} is empty")
    return texts(labels)
