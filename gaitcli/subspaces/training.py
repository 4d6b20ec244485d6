"""What a method is given: a data set's rows, and the training set among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import UsageError, plural
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows
from gaitcli.templates.kinds import KINDS


class Templates(NamedTuple):
    """A data set's rows as they are stored."""

    rows: Rows  # Filtered if `gabor`.
    unfiltered: Rows
    gabor: bool = False
    kind: str = "image"  # Empty if the rows are features.

    def take(self, which: Array) -> "Templates":
        """The rows at the places `which`."""
        return self._replace(rows=self.rows.take(which), unfiltered=self.unfiltered.take(which))

    def require_pictures(self, user: str) -> None:
        """Refuses matrices that are no pictures, for a `user` that would filter or cut them."""
        if self.kind in KINDS and KINDS[self.kind].outlines:
            raise UsageError(
                f"{user} needs templates that are pictures, and {self.kind} templates are not; "
                "they go with `method='crossview'`"
            )


@dataclass(frozen=True)
class Training:
    """The n rows that a method learns from. Every array here has shape (n,)."""

    inputs: Rows  # What `Method.prepare` made of the templates.
    templates: Templates
    catalog: Catalog
    positions: Array  # Of each row among all the catalog's rows, ascending.
    machine: Machine
    shortcut: Any = None  # What `Method.for_refits` worked out on a larger set.

    def take(self, which: Array) -> "Training":
        """The training set of the rows at the places `which`."""
        inputs, templates = self.inputs.take(which), self.templates.take(which)
        return replace(self, inputs=inputs, templates=templates, positions=self.positions[which])

    def of_sequences(self, sequences: Array) -> "Training":
        """The training set of some of its sequences, given by their places in the catalog."""
        return self.take(np.searchsorted(self.positions, self.catalog.rows_of(sequences)))

    @cached_property
    def sequences(self) -> Array:
        """The place in the catalog of each row's sequence."""
        return self.catalog.row_owners[self.positions]

    @cached_property
    def subjects(self) -> Array:
        """Each row's subject, numbered from 0 without gaps."""
        return np.unique(self.catalog.subjects[1][self.sequences], return_inverse=True)[1]

    def label(self, name: str) -> Array:
        """Each row's label `name`, as text; empty where there is none."""
        return self.catalog.label(name)[self.sequences]

    def __str__(self) -> str:
        subjects = plural(self.subjects.max() + 1, "subject")
        return f"{plural(len(self.positions), 'template')} of {subjects}"
