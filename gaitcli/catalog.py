"""The table of sequences behind a set of rows, skipped ones included."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaitcli.arrays import Array, encode, ranges, texts
from gaitcli.settings import STANDARD_LABELS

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
        return Catalog(
            {name: np.concatenate([c.facts[name] for c in catalogs]) for name in catalogs[0].facts},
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
    def contents(self) -> Array:
        """For each sequence, the first one with the same fingerprint."""
        first: dict[str, int] = {}
        listed = self.fingerprints.tolist()
        return np.array([first.setdefault(f, i) for i, f in enumerate(listed)], np.int64)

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
