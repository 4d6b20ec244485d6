"""A protocol applied to a data set: folds of training set, galleries and probes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gaitcli.arrays import Array, encode, run_starts
from gaitcli.catalog import Catalog
from gaitcli.errors import GaitError
from gaitcli.evaluation.protocol import Protocol
from gaitcli.evaluation.selectors import Selector


@dataclass(frozen=True)
class Fold:
    """Sequences by their place in the catalog. Only probes may lack templates."""

    train: Array
    galleries: dict[int, Array]  # By place along the axis.
    probes: Array
    repeat: int = 0
    part: str = ""  # The axis value whose own model the fold uses.


class Plan:
    def __init__(self, protocol: Protocol, catalog: Catalog, seed: int = 0) -> None:
        self.protocol, self.catalog, self.seed = protocol, catalog, seed
        if protocol.axis and not catalog.label(protocol.axis).astype(bool).any():
            raise GaitError(f"protocol {protocol.name} needs the label '{protocol.axis}'")
        self.axis_values, self.axis = encode(catalog.label(protocol.axis))
        self._usable = catalog.row_counts > 0

    def _mask(self, *selectors: Selector) -> Array:
        strict = not self.protocol.allow_missing
        return np.all([s.select(self.catalog.selectable, strict) for s in selectors], axis=0)

    def _sequences(self, role: str, *selectors: Selector) -> Array:
        chosen = np.flatnonzero(self._mask(*selectors) & self._usable)
        if not len(chosen):
            for selector in selectors:
                selector.select(self.catalog.selectable)
            terms = " ".join(filter(None, (selector.brief() for selector in selectors)))
            raise GaitError(f"the {role} '{terms}' holds no sequence with a template")
        return chosen

    def gallery(self) -> Array:
        return self._sequences("gallery", self.protocol.gallery, self.protocol.test)

    def training_sets(self) -> dict[str, Array]:
        """By the axis value that each serves, or "" for all. Folds that refit take subsets."""
        if self.protocol.train is not None:
            return {"": self._sequences("training set", self.protocol.train)}
        if not self.protocol.has_parts:
            return {"": self.gallery()}
        return {self.axis_values[v]: own for v, own in self._galleries().items()}

    def _galleries(self) -> dict[int, Array]:
        """Where each gallery trains its own model, one with a single subject is passed over."""
        galleries, subjects = self._by_axis(self.gallery()), self.catalog.subjects[1]
        several = {place: own for place, own in galleries.items() if np.ptp(subjects[own])}
        return several if several and self.protocol.has_parts else galleries

    def passed_over(self) -> list[str]:
        kept = self._galleries()
        return [self.axis_values[v] for v in self._by_axis(self.gallery()) if v not in kept]

    def probe_sets(self) -> dict[str, Array]:
        """A mask for each set, with the sequences that gave no template."""
        test = self._mask(self.protocol.test)
        sets = {name: self._mask(s) & test for name, s in self.protocol.probes.items()}
        if not any((mask & self._usable).any() for mask in sets.values()):
            self._sequences(
                "probe set", next(iter(self.protocol.probes.values())), self.protocol.test
            )
        for name, mask in sets.items():
            if not mask.any() and not self.protocol.allow_missing:
                raise GaitError(f"probe set {name}: no sequence fits all of its terms")
        return sets

    def _by_axis(self, sequences: Array) -> dict[int, Array]:
        places = self.axis[sequences]
        return {int(place): sequences[places == place] for place in np.unique(places)}

    def folds(self, learns: bool) -> Iterator[Fold]:
        """Leave-one-out gives one fold a gallery here; see `held_out`."""
        probes = np.flatnonzero(np.any(list(self.probe_sets().values()), axis=0))
        galleries = self._galleries()
        training = self.training_sets() if learns else {"": probes[:0]}
        if self.protocol.split == "leave-one-out":
            for place, own in self._by_axis(probes).items():
                gallery = galleries.get(place, own[:0])
                train = gallery if learns and self.protocol.train is None else training[""]
                yield Fold(train, {place: gallery}, own)
        elif self.protocol.split == "repeated":
            for repeat, drawn in enumerate(self._draws()):
                train = drawn if learns and self.protocol.train is None else training[""]
                yield Fold(train, self._by_axis(drawn), np.setdiff1d(probes, drawn), repeat)
        elif self.protocol.has_parts:
            for place, gallery in galleries.items():
                train = gallery if learns else training[""]
                yield Fold(train, {place: gallery}, probes, part=self.axis_values[place])
        else:
            yield Fold(training[""], galleries, probes)

    def _draws(self) -> Iterator[Array]:
        """`per_subject` sequences of each subject, at each place along the axis."""
        pool, count = self.gallery(), self.protocol.per_subject
        groups = (
            self.catalog.subjects[1][pool].astype(int) * len(self.axis_values) + self.axis[pool]
        )
        if (most := np.unique(groups, return_counts=True)[1].max()) <= count:
            raise GaitError(
                f"enrolling {count} sequences a subject leaves no probe: none has over {most}"
            )
        random = np.random.default_rng(self.seed)
        for _ in range(self.protocol.repeats):
            order = np.lexsort((random.random(len(pool)), groups))
            starts = run_starts(groups[order])
            turn = np.arange(len(pool)) - np.repeat(starts, np.diff(starts, append=len(pool)))
            yield np.sort(pool[order[turn < count]])

    def held_out(self, fold: Fold, probe: int) -> Fold:
        """The fold for one probe, without it or any copy of it."""
        others = self.catalog.contents != self.catalog.contents[probe]
        galleries = {place: own[others[own]] for place, own in fold.galleries.items()}
        return Fold(fold.train[others[fold.train]], galleries, np.array([probe]))
