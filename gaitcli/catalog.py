"""The table of sequences behind a set of rows, skipped ones included."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash

from gaitcli.arrays import Array, encode, ranges, texts
from gaitcli.copies import equal_pairs, linked, overlapping
from gaitcli.labels import spellings
from gaitcli.settings import STANDARD_LABELS
from gaitcli.walks import walk_keys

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
}
# What a model keeps of the sequences that trained it.
IDENTIFYING_FACTS = ("path", "fingerprint", "signature", "rows")


@dataclass(frozen=True)
class Catalog:
    """Columns with one entry a sequence. A sequence's rows follow each other, in this order."""

    facts: dict[str, Array]
    labels: dict[str, Array]

    @staticmethod
    def unread(paths: Array, labels: dict[str, Array]) -> "Catalog":
        facts = {
            n: np.full(len(paths), "" if kind is object else 0, kind) for n, kind in FACTS.items()
        }
        facts["signature"][:] = b""
        return Catalog(facts | {"path": paths}, labels)

    @staticmethod
    def joined(catalogs: list["Catalog"]) -> "Catalog":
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
        return self.facts["path"]

    @property
    def fingerprints(self) -> Array:
        return self.facts["fingerprint"]

    @property
    def row_counts(self) -> Array:
        return self.facts["rows"]

    def label(self, name: str) -> Array:
        return self.labels[name] if name in self.labels else texts([""] * len(self))

    @property
    def selectable(self) -> dict[str, Array]:
        return {**self.labels, "sequence": self.paths}

    @cached_property
    def subjects(self) -> tuple[list[str], Array]:
        return encode(self.labels["subject"])

    @cached_property
    def recordings(self) -> Array:
        """For each sequence, the first one that shares its files or some of its frames."""
        files = np.where(self.row_counts > 0, self.fingerprints, np.array(None)).tolist()
        return linked(len(self), equal_pairs(files), overlapping(self.facts["signature"]))

    @cached_property
    def walks(self) -> Array:
        """For each sequence, the first one of the same walk: from any camera, or a copy."""
        keys = walk_keys(self.labels, self.paths, self.facts["frames_found"] == 1)
        copies = np.column_stack([self.recordings, np.arange(len(self))])
        return linked(len(self), equal_pairs(keys), copies)

    @cached_property
    def digest(self) -> str:
        """A hash of every sequence's files and labels, wherever they lie."""
        labels = [self.labels[name].tolist() for name in sorted(self.labels)]
        lines = sorted(map("\t".join, zip(self.fingerprints.tolist(), *labels)))
        return xxhash.xxh3_128_hexdigest("\n".join(lines).encode())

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
        return np.cumsum(self.row_counts) - self.row_counts

    def counts(self) -> dict[str, int]:
        return {
            "subjects": len(set(self.labels["subject"].tolist())),
            "sequences": len(self),
            "templates": int(self.row_counts.sum()),
        }

    def usable(self, sequences: Array) -> Array:
        return sequences[self.row_counts[sequences] > 0]

    def rows_of(self, sequences: Array) -> Array:
        return ranges(self.first_rows[sequences], self.row_counts[sequences])

    def sequence_of_rows(self, sequences: Array) -> Array:
        return np.repeat(sequences, self.row_counts[sequences])

    def take(self, sequences: Array) -> "Catalog":
        return Catalog(
            {name: column[sequences] for name, column in self.facts.items()},
            {name: column[sequences] for name, column in self.labels.items()},
        )
