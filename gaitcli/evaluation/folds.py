"""A protocol applied to a data set: folds of training set, galleries and probes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaitcli.core.arrays import Array, encode, natural_key
from gaitcli.core.catalog import Catalog
from gaitcli.core.duplicates import CAMERA_LABELS, equal_pairs, linked
from gaitcli.core.errors import GaitError, plural
from gaitcli.core.selectors import Selector
from gaitcli.evaluation.protocol import OTHERS, TRAIN_SET, Protocol, gallery_set_of

_ONE_WALK = (
    "each subject has one walk, since its cameras, pictures and copies count as one. "
    "If they are different walks and no copies, tell them apart by a label 'take'"
)


@dataclass(frozen=True)
class Fold:
    """Sequences by their place in the catalog. Only probes may lack templates."""

    train: Array
    galleries: dict[int, Array]  # By place along the axis.
    probes: Array
    groups: Array  # For every sequence of the catalog; a probe never meets one of its own group.
    repeat: int = 0
    branch: str = ""  # The axis value whose own model the fold uses.
    gallery_set: int = 0  # From 1, where the galleries are one probe set's own.


class Plan:
    """A protocol applied to a catalog. Sequences are given as arrays of their places in it."""

    def __init__(self, protocol: Protocol, catalog: Catalog, seed: int = 0) -> None:
        self.protocol, self.catalog, self.seed = protocol, catalog, seed
        for label in (protocol.axis, protocol.exclude_same):
            if label and not catalog.label(label).astype(bool).any():
                raise GaitError(f"protocol {protocol.name} needs the label '{label}'")
        self.axis_values, self.axis = encode(catalog.label(protocol.axis))
        self._usable = catalog.row_counts > 0
        self._masks: dict[Selector, Array] = {}

    @staticmethod
    def applies(protocol: Protocol, catalog: Catalog) -> bool:
        """Whether `protocol` finds a gallery among these sequences."""
        try:
            Plan(protocol, catalog).gallery()
        except GaitError:
            return False
        return True

    @cached_property
    def groups(self) -> Array:
        """(sequences,): a number that the sequences which must never meet have in common.

        Under two rules it is (sequences, 2), and no number stands in both columns.
        """
        catalog, label, count = self.catalog, self.protocol.exclude_same, len(self.catalog)
        if self.protocol.refits:
            return catalog.walks
        rules = [self._same_walk_keys] if self.protocol.keeps_cameras_apart else []
        if label:
            pairs = zip(catalog.labels["subject"].tolist(), catalog.labels[label].tolist())
            rules.append([pair if pair[1] else None for pair in pairs])
        copies = np.column_stack([catalog.recordings, np.arange(count)])
        columns = [linked(count, equal_pairs(keys), copies) for keys in rules or [[]]]
        return np.column_stack([columns[0], count + columns[1]]) if columns[1:] else columns[0]

    @cached_property
    def _same_walk_keys(self) -> list[object]:
        """In a fixed split, any label but the camera's may be what sets the gallery apart."""
        labels = self.catalog.labels
        others = zip(*(labels[name].tolist() for name in labels if name not in CAMERA_LABELS))
        return [key and (key, *rest) for key, rest in zip(self.catalog.walk_keys(), others)]

    def probes_with_walk_enrolled(self) -> int:
        """How many probes are kept from their own walk, as another camera filmed it."""
        if self.protocol.refits or not self.protocol.keeps_cameras_apart:
            return 0
        keys, gallery, subjects = self._same_walk_keys, self.gallery(), self.catalog.subjects[1]
        probes = np.flatnonzero(np.any(list(self.probe_sets().values()), axis=0) & self._usable)
        enrolled = Counter(keys[place] for place in gallery.tolist())
        itself = np.isin(probes, gallery)
        same_walk = np.array([enrolled[keys[p]] * bool(keys[p]) for p in probes.tolist()]) - itself
        mates = np.bincount(subjects[gallery], minlength=subjects.max() + 1)[subjects[probes]]
        if (same_walk > 0).any() and (same_walk + itself >= mates).all():
            raise GaitError(
                "each probe's only mate is its own walk, filmed by another camera. If they are "
                "different walks, tell them apart by a label 'take'; to match them all the same, "
                "write match_same_walk = true in a protocol file"
            )
        return int((same_walk > 0).sum())

    def _mask(self, *selectors: Selector) -> Array:
        strict = not self.protocol.allow_missing
        for selector in selectors:
            if selector not in self._masks:
                self._masks[selector] = selector.select(self.catalog.selectable, strict)
        return np.all([self._masks[selector] for selector in selectors], axis=0)

    def _sequences(self, role: str, *selectors: Selector) -> Array:
        chosen = np.flatnonzero(self._mask(*selectors) & self._usable)
        if not len(chosen):
            for selector in selectors:
                selector.select(self.catalog.selectable)
            terms = " ".join(filter(None, (selector.brief() for selector in selectors)))
            raise GaitError(f"the {role} '{terms}' holds no sequence with a template")
        return chosen

    def gallery(self) -> Array:
        """The sequences that are enrolled, or that random splits draw from."""
        test, selectors = self.protocol.test, list(self._gallery_selectors().values())
        filled = [own for own in selectors if (self._mask(own, test) & self._usable).any()]
        # Partial data may lack some probe sets' galleries, but not all of them.
        required = filled if filled and self.protocol.allow_missing else selectors
        return np.unique(np.concatenate([self._sequences("gallery", s, test) for s in required]))

    def _gallery_selectors(self) -> dict[int, Selector]:
        """By gallery set."""
        protocol = self.protocol
        return {
            self.gallery_set(name): protocol.galleries.get(name, protocol.gallery)
            for name in protocol.probes or [OTHERS]
        }

    def gallery_set(self, probe_set: str) -> int:
        """The number of the gallery that this probe set is matched against."""
        return gallery_set_of(probe_set, self.protocol.galleries)

    def by_gallery_set(self, fold: Fold) -> Iterator[Fold]:
        """The fold cut up, so that each probe set meets only its own gallery."""
        if not self.protocol.galleries:
            yield fold
            return
        sets = self.probe_sets()
        for number, selector in self._gallery_selectors().items():
            asked = np.any([sets[n] for n in sets if self.gallery_set(n) == number], axis=0)
            enrolled = self._mask(selector)
            galleries = {place: own[enrolled[own]] for place, own in fold.galleries.items()}
            galleries = {place: own for place, own in galleries.items() if len(own)} or galleries
            probes = fold.probes[asked[fold.probes]]
            if len(probes):
                yield replace(fold, galleries=galleries, probes=probes, gallery_set=number)

    def training_sets(self) -> dict[str, Array]:
        """By the axis value that each serves, or "" for all. Folds that refit take subsets."""
        self.protocol.require([TRAIN_SET])
        if self.protocol.train is not None:
            return {"": self._sequences("training set", self.protocol.train)}
        if not self.protocol.fits_each_gallery:
            return {"": self.gallery()}
        return {self.axis_values[v]: own for v, own in self._galleries().items()}

    def _galleries(self) -> dict[int, Array]:
        """Where each gallery trains its own model, one with a single subject is passed over."""
        galleries, subjects = self._by_axis(self.gallery()), self.catalog.subjects[1]
        several = {place: own for place, own in galleries.items() if np.ptp(subjects[own])}
        return several if several and self.protocol.fits_each_gallery else galleries

    def passed_over(self) -> list[str]:
        """The values of the axis whose gallery has one subject, and so gets no model."""
        kept = self._galleries()
        return [self.axis_values[v] for v in self._by_axis(self.gallery()) if v not in kept]

    def probe_sets(self) -> dict[str, Array]:
        """A mask for each set, with the sequences that gave no template."""
        test = self._mask(self.protocol.test)
        sets = {name: self._mask(s) & test for name, s in self.protocol.probes.items()}
        if not sets:
            sets = {OTHERS: test & ~self._mask(self.protocol.gallery)}
            if not (sets[OTHERS] & self._usable).any():
                raise GaitError("the gallery holds every sequence, which leaves no probe")
        if not any((mask & self._usable).any() for mask in sets.values()):
            self._sequences(
                "probe set", next(iter(self.protocol.probes.values())), self.protocol.test
            )
        for name, mask in sets.items():
            if not mask.any() and not self.protocol.allow_missing:
                raise GaitError(f"probe set {name}: no sequence fits all of its terms")
        return sets

    def trains_across_views(self) -> bool:
        """Whether other people than the enrolled ones train the model, and at several views."""
        if self.protocol.train is None:
            return False
        train, subjects = self.training_sets()[""], self.catalog.subjects[1]
        several = any(len(set(self.catalog.label(name)[train])) > 1 for name in CAMERA_LABELS)
        return several and not np.isin(subjects[train], subjects[self.gallery()]).any()

    def test_subjects(self) -> int:
        """The number of subjects in the test set."""
        return len(np.unique(self.catalog.subjects[1][self._mask(self.protocol.test)]))

    def unused(self, train: Array) -> int:
        """The number of sequences with a template that are not in `train`, a gallery or a probe."""
        used = np.any(list(self.probe_sets().values()), axis=0)
        used[train] = used[self.gallery()] = True
        return int((self._usable & ~used).sum())

    def held_out_together(self) -> dict[str, int] | None:
        """The number of sequences and of their walks, where a split holds out several at once."""
        pool = self.gallery()
        walks = len(np.unique(self.groups[pool]))
        by_place = len(np.unique(np.column_stack([self.groups[pool], self.axis[pool]]), axis=0))
        apart = by_place if self.protocol.split == "leave-one-out" else walks
        together = self.protocol.refits and apart < len(pool)
        return {"sequences": len(pool), "walks": walks} if together else None

    def _by_axis(self, sequences: Array) -> dict[int, Array]:
        places = self.axis[sequences]
        return {int(place): sequences[places == place] for place in np.unique(places)}

    def folds(self, learns: bool) -> Iterator[Fold]:
        """Leave-one-out gives one fold a gallery here; see `held_out`."""
        probes = np.flatnonzero(np.any(list(self.probe_sets().values()), axis=0))
        galleries = self._galleries()
        training = self.training_sets() if learns else {"": probes[:0]}
        groups = self.groups
        if self.protocol.split == "leave-one-out":
            self._require_mates(probes)
            for place, own in self._by_axis(probes).items():
                gallery = galleries.get(place, own[:0])
                train = gallery if learns and self.protocol.train is None else training[""]
                yield Fold(train, {place: gallery}, own, groups)
        elif self.protocol.split == "repeated":
            for repeat, drawn in enumerate(self._draws):
                train = drawn if learns and self.protocol.train is None else training[""]
                others = probes[~np.isin(groups[probes], groups[drawn])]
                yield Fold(train, self._by_axis(drawn), others, groups, repeat)
        elif self.protocol.fits_each_gallery:
            for place, gallery in galleries.items():
                train = gallery if learns else training[""]
                yield Fold(train, {place: gallery}, probes, groups)
        else:
            yield Fold(training[""], galleries, probes, groups)

    def branched(self, folds: Iterable[Fold], axis: str) -> Iterator[Fold]:
        """The folds for a model that has a branch for each value of `axis`: one a gallery."""
        if axis and self.protocol.axis != axis:
            raise GaitError(f"the model has a branch for each {axis}, so the axis must be {axis}")
        for fold in folds:
            if not axis:
                yield fold
                continue
            for place, gallery in fold.galleries.items():
                yield replace(fold, galleries={place: gallery}, branch=self.axis_values[place])

    def matched(self, fold: Fold) -> Array:
        """The fold's probes and enrolled sequences that have templates, ascending."""
        sequences = np.concatenate([fold.probes, *fold.galleries.values()])
        return self.catalog.usable(np.unique(sequences))

    def used(self, folds: list[Fold]) -> Array:
        """All that the folds match or train on, ascending."""
        return np.unique(np.concatenate([np.r_[fold.train, self.matched(fold)] for fold in folds]))

    def _require_mates(self, probes: Array) -> None:
        sequences = np.union1d(self.gallery(), self.catalog.usable(probes))
        subjects = self.catalog.subjects[1][sequences]
        walks = np.unique(np.column_stack([subjects, self.groups[sequences]]), axis=0)
        if len(walks) == len(np.unique(subjects)):
            raise GaitError(f"leave-one-out needs two walks of a subject; {_ONE_WALK}")

    @cached_property
    def _draws(self) -> list[Array]:
        """Each repeat's gallery: `per_subject` walks a subject, at each place along the axis."""
        pool, count = self.gallery(), self.protocol.per_subject
        # A cell is one subject at one place along the axis.
        cells = self.catalog.subjects[1][pool].astype(int) * len(self.axis_values) + self.axis[pool]
        _, firsts, walks = np.unique(self.groups[pool], return_index=True, return_inverse=True)
        cells_of: list[set[int]] = [set() for _ in firsts]
        for walk, cell in zip(walks.tolist(), cells.tolist()):
            cells_of[walk].add(cell)
        most = max(Counter(cell for own in cells_of for cell in own).values())
        if most <= count:
            raise GaitError(
                f"enrolling {plural(count, 'walk')} a subject leaves no probe: "
                + (_ONE_WALK if most == 1 else f"none has over {most}")
            )
        # By path, so that the same walks are drawn in whatever order a source holds them.
        paths = self.catalog.paths[pool].tolist()
        turns = np.argsort(sorted(range(len(pool)), key=lambda place: natural_key(paths[place])))
        first_turns = np.full(len(firsts), len(pool))
        np.minimum.at(first_turns, walks, turns)
        random, draws = np.random.default_rng(self.seed), []
        for _ in range(self.protocol.repeats):
            enrolled: Counter[int] = Counter()
            drawn = np.zeros(len(firsts), bool)
            for walk in np.argsort(random.random(len(pool))[first_turns]).tolist():
                if all(enrolled[cell] < count for cell in cells_of[walk]):
                    enrolled.update(cells_of[walk])
                    drawn[walk] = True
            draws.append(pool[drawn[walks]])
        return draws


def held_out(fold: Fold, probes: Array) -> Fold:
    """The fold for the `probes` of one walk, without anything else of that walk."""
    others = fold.groups != fold.groups[probes[0]]
    galleries = {place: own[others[own]] for place, own in fold.galleries.items()}
    return Fold(fold.train[others[fold.train]], galleries, probes, fold.groups)
