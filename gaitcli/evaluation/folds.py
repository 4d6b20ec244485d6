"""A protocol applied to a data set: folds of training set, galleries and probes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NoReturn

import numpy as np

from gaitcli.core.arrays import Array, encode, natural_key
from gaitcli.core.catalog import Catalog
from gaitcli.core.duplicates import CAMERA_LABELS
from gaitcli.core.errors import GaitError, plural
from gaitcli.core.selectors import Selector
from gaitcli.evaluation.protocol import OTHERS, TRAIN_SET, Protocol, gallery_set_of

_ONE_WALK = (
    "each subject has one walk, since its cameras, pictures and copies count as one. "
    "If they are different walks and no copies, tell them apart by a label 'take'"
)


@dataclass(frozen=True)
class Fold:
    """One round of an experiment: fit a model to `train`, then match `probes` with each gallery.

    Sequences are given as indices in the catalog. Only probes may lack templates.
    """

    train: Array
    galleries: dict[int, Array]  # By the index of their axis value. Without an axis, that is 0.
    probes: Array
    groups: Array  # As `Plan.groups`: a probe is never matched with a sequence of its group.
    repeat: int = 0  # Which random split it is.
    branch: str = ""  # The axis value whose branch of the model it uses.
    gallery_set: int = 0  # As `gallery_set_of`.


class Plan:
    """A protocol applied to one data set: it turns the protocol's selectors into folds.

    A fixed split is one fold, or one for each gallery if each trains a separate model. A repeated
    split has a fold for each random draw, and leave-one-out has one for each gallery, from which
    `held_out` later cuts a fold for each walk.

    An axis, such as view, cuts the gallery into one gallery for each of its values. `axis_values`
    lists those values, and `axis` (sequences,) gives each sequence's index among them.

    Sets of sequences are arrays of indices in the catalog, except where they are called masks.
    """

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

    # The folds.

    def folds(self, learns: bool) -> Iterator[Fold]:
        """The folds for a method. Unless it `learns`, their training sets are empty.

        Leave-one-out gives one fold for each gallery, from which `held_out` cuts each walk's fold.
        """
        probes = np.flatnonzero(self._is_probe())
        galleries = self._galleries()
        training_sets = self.training_sets() if learns else {"": probes[:0]}
        groups = self.groups

        def train(enrolled: Array) -> Array:
            return enrolled if learns and self.protocol.train is None else training_sets[""]

        if self.protocol.split == "leave-one-out":
            self._require_mates(probes)
            for index, its_probes in self._by_axis(probes).items():
                gallery = galleries.get(index, probes[:0])
                yield Fold(train(gallery), {index: gallery}, its_probes, groups)
        elif self.protocol.split == "repeated":
            for repeat, drawn in enumerate(self._draws):
                other_walks = probes[~np.isin(groups[probes], groups[drawn])]
                yield Fold(train(drawn), self._by_axis(drawn), other_walks, groups, repeat)
        elif self.protocol.fits_each_gallery:
            for index, gallery in galleries.items():
                yield Fold(train(gallery), {index: gallery}, probes, groups)
        else:
            yield Fold(training_sets[""], galleries, probes, groups)

    def branched(self, folds: Iterable[Fold], axis: str) -> Iterator[Fold]:
        """`folds` cut into one for each gallery, if the model has a branch for each `axis`."""
        if not axis:
            yield from folds
            return
        if self.protocol.axis != axis:
            raise GaitError(f"the model has a branch for each {axis}, so the axis must be {axis}")
        for fold in folds:
            for index, gallery in fold.galleries.items():
                yield replace(fold, galleries={index: gallery}, branch=self.axis_values[index])

    def by_gallery_set(self, fold: Fold) -> Iterator[Fold]:
        """`fold` cut up, so that each probe set meets only the gallery that is meant for it."""
        if not self.protocol.galleries:
            yield fold
            return
        probe_sets = self.probe_sets()
        for number, selector in self._gallery_selectors().items():
            masks = [mask for name, mask in probe_sets.items() if self.gallery_set(name) == number]
            probes = fold.probes[np.any(masks, axis=0)[fold.probes]]
            is_enrolled = self._mask(selector)
            galleries = {i: gallery[is_enrolled[gallery]] for i, gallery in fold.galleries.items()}
            filled = {i: gallery for i, gallery in galleries.items() if len(gallery)}
            if len(probes):
                yield replace(
                    fold, galleries=filled or galleries, probes=probes, gallery_set=number
                )

    def _require_mates(self, probes: Array) -> None:
        sequences = np.union1d(self.gallery(), self.catalog.usable(probes))
        subjects = self.catalog.subjects[1][sequences]
        walks = np.unique(np.column_stack([subjects, self.groups[sequences]]), axis=0)
        if len(walks) == len(np.unique(subjects)):
            raise GaitError(f"leave-one-out needs two walks of a subject; {_ONE_WALK}")

    @cached_property
    def _draws(self) -> list[Array]:
        """Each repeat's gallery: `per_subject` walks of each subject, for each axis value."""
        pool, count = self.gallery(), self.protocol.per_subject
        # A cell is one subject at one axis value. A walk fills a cell for each of its cameras.
        cells = self.catalog.subjects[1][pool].astype(int) * len(self.axis_values) + self.axis[pool]
        distinct, walks = np.unique(self.groups[pool], return_inverse=True)
        cells_of_walk: list[set[int]] = [set() for _ in distinct]
        for walk, cell in zip(walks.tolist(), cells.tolist()):
            cells_of_walk[walk].add(cell)
        most = max(Counter(chain.from_iterable(cells_of_walk)).values())
        if most <= count:
            cause = _ONE_WALK if most == 1 else f"none has over {most}"
            raise GaitError(f"enrolling {plural(count, 'walk')} a subject leaves no probe: {cause}")

        # Random numbers are dealt to the paths in sorted order, and a walk takes that of its first
        # path. So the same walks are drawn in whatever order a source lists them.
        paths = self.catalog.paths[pool].tolist()
        path_ranks = np.argsort(sorted(range(len(pool)), key=lambda i: natural_key(paths[i])))
        walk_ranks = np.full(len(distinct), len(pool))
        np.minimum.at(walk_ranks, walks, path_ranks)
        random, draws = np.random.default_rng(self.seed), []
        for _ in range(self.protocol.repeats):
            enrolled: Counter[int] = Counter()
            is_drawn = np.zeros(len(distinct), bool)
            for walk in np.argsort(random.random(len(pool))[walk_ranks]).tolist():
                if all(enrolled[cell] < count for cell in cells_of_walk[walk]):
                    enrolled.update(cells_of_walk[walk])
                    is_drawn[walk] = True
            draws.append(pool[is_drawn[walks]])
        return draws

    # The training set, the gallery and the probes.

    def training_sets(self) -> dict[str, Array]:
        """The training set of each axis value, or one under "". Folds that refit take subsets."""
        self.protocol.require([TRAIN_SET])
        if self.protocol.train is not None:
            return {"": self._sequences("training set", self.protocol.train)}
        if not self.protocol.fits_each_gallery:
            return {"": self.gallery()}
        return {self.axis_values[index]: gallery for index, gallery in self._galleries().items()}

    def gallery(self) -> Array:
        """All sequences that are enrolled, or that random splits draw from."""
        test, selectors = self.protocol.test, list(self._gallery_selectors().values())
        filled = [s for s in selectors if (self._mask(s, test) & self._usable).any()]
        # Partial data may lack some probe sets' galleries, but not all of them.
        required = filled if filled and self.protocol.allow_missing else selectors
        return np.unique(np.concatenate([self._sequences("gallery", s, test) for s in required]))

    def gallery_set(self, probe_set: str) -> int:
        """The number of the gallery that this probe set is matched against."""
        return gallery_set_of(probe_set, self.protocol.galleries)

    def _gallery_selectors(self) -> dict[int, Selector]:
        """The selector of each gallery that a probe set uses, by its `gallery_set`."""
        return {
            self.gallery_set(name): self.protocol.galleries.get(name, self.protocol.gallery)
            for name in self.protocol.probes or [OTHERS]
        }

    def _galleries(self) -> dict[int, Array]:
        """The gallery of each axis value, but for any that has too few subjects to train on."""
        galleries, subjects = self._by_axis(self.gallery()), self.catalog.subjects[1]
        trainable = {i: gallery for i, gallery in galleries.items() if np.ptp(subjects[gallery])}
        return trainable if trainable and self.protocol.fits_each_gallery else galleries

    def probe_sets(self) -> dict[str, Array]:
        """A mask (sequences,) for each probe set. Sequences without a template are included."""
        protocol, is_test = self.protocol, self._mask(self.protocol.test)
        sets = {name: self._mask(selector) & is_test for name, selector in protocol.probes.items()}
        if not sets:
            sets = {OTHERS: is_test & ~self._mask(protocol.gallery)}
            if not (sets[OTHERS] & self._usable).any():
                raise GaitError("the gallery holds every sequence, which leaves no probe")
        if not any((mask & self._usable).any() for mask in sets.values()):
            self._refuse_empty("probe set", next(iter(protocol.probes.values())), protocol.test)
        for name, mask in sets.items():
            if not mask.any() and not protocol.allow_missing:
                raise GaitError(f"probe set {name}: no sequence fits all of its terms")
        return sets

    def usable_probes(self) -> Array:
        """The probes of all probe sets that have templates, ascending."""
        return np.flatnonzero(self._is_probe() & self._usable)

    def _is_probe(self) -> Array:
        return np.any(list(self.probe_sets().values()), axis=0)

    def _mask(self, *selectors: Selector) -> Array:
        """A mask of the sequences that all `selectors` pick."""
        strict = not self.protocol.allow_missing
        for selector in selectors:
            if selector not in self._masks:
                self._masks[selector] = selector.select(self.catalog.selectable, strict)
        return np.all([self._masks[selector] for selector in selectors], axis=0)

    def _sequences(self, role: str, *selectors: Selector) -> Array:
        """The sequences with a template that all `selectors` pick. There must be some."""
        chosen = np.flatnonzero(self._mask(*selectors) & self._usable)
        if not len(chosen):
            self._refuse_empty(role, *selectors)
        return chosen

    def _refuse_empty(self, role: str, *selectors: Selector) -> NoReturn:
        combined = Selector(tuple(term for selector in selectors for term in selector.terms))
        combined.select(self.catalog.selectable)  # Raises a better error if one term is to blame.
        raise GaitError(f"the {role} '{combined.brief()}' holds no sequence with a template")

    def _by_axis(self, sequences: Array) -> dict[int, Array]:
        indices = self.axis[sequences]
        return {int(index): sequences[indices == index] for index in np.unique(indices)}

    # The sequences that a probe must not be matched with.

    @cached_property
    def groups(self) -> Array:
        """(sequences,): a number that is equal for sequences which must never be matched.

        Copies always share a group. So do the cameras of one walk, and the sequences that
        `exclude_same` names, if the protocol says so. If both rules hold, the shape is
        (sequences, 2) with a column for each rule, and no number stands in both columns.
        """
        catalog, label = self.catalog, self.protocol.exclude_same
        if self.protocol.refits:
            return catalog.walks
        columns = []
        if self.protocol.keeps_cameras_apart:
            columns.append(catalog.grouped_by(self._same_walk_keys))
        if label:
            pairs = zip(catalog.labels["subject"].tolist(), catalog.labels[label].tolist())
            keys: list[object] = [(subject, value) if value else None for subject, value in pairs]
            columns.append(catalog.grouped_by(keys))
        if len(columns) == 2:
            return np.column_stack([columns[0], len(catalog) + columns[1]])
        return columns[0] if columns else catalog.recordings

    @cached_property
    def _same_walk_keys(self) -> list[object]:
        """Walk keys for a fixed split, where any label but the camera's may tell walks apart."""
        labels = self.catalog.labels
        others = zip(*(labels[name].tolist() for name in labels if name not in CAMERA_LABELS))
        keys = zip(self.catalog.walk_keys(), others)
        return [(key, *other_labels) if key else None for key, other_labels in keys]

    # What the notes under the results, and the choice of a method, need to know.

    def probes_with_walk_enrolled(self) -> int:
        """How many probes are kept from an enrolled sequence of their walk, by another camera."""
        if self.protocol.refits or not self.protocol.keeps_cameras_apart:
            return 0
        keys, gallery, subjects = self._same_walk_keys, self.gallery(), self.catalog.subjects[1]
        probes = self.usable_probes()
        enrolled = Counter(keys[index] for index in gallery.tolist() if keys[index])
        same_walk = np.array([enrolled[keys[probe]] for probe in probes.tolist()])
        has_other_camera = same_walk > np.isin(probes, gallery)  # A probe may be enrolled itself.
        mates = np.bincount(subjects[gallery], minlength=subjects.max() + 1)[subjects[probes]]
        if has_other_camera.any() and (same_walk >= mates).all():
            raise GaitError(
                "each probe's only mate is its own walk, filmed by another camera. If they are "
                "different walks, tell them apart by a label 'take'; to match them all the same, "
                "write match_same_walk = true in a protocol file"
            )
        return int(has_other_camera.sum())

    def held_out_together(self) -> dict[str, int] | None:
        """The numbers of sequences and walks, if the split holds out several sequences at once."""
        if not self.protocol.refits:
            return None
        pool = self.gallery()
        units = walks = len(np.unique(self.groups[pool]))
        if self.protocol.split == "leave-one-out":  # It works within each axis value.
            units = len(np.unique(np.column_stack([self.groups[pool], self.axis[pool]]), axis=0))
        return {"sequences": len(pool), "walks": walks} if units < len(pool) else None

    def galleries_without_model(self) -> list[str]:
        """The axis values whose gallery has one subject, and so gets no model."""
        kept = self._galleries()
        return [self.axis_values[i] for i in self._by_axis(self.gallery()) if i not in kept]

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
        is_used = self._is_probe()
        is_used[train] = is_used[self.gallery()] = True
        return int((self._usable & ~is_used).sum())


def held_out(fold: Fold, probes: Array) -> Fold:
    """The leave-one-out fold for the `probes` of one walk: nothing of it trains or is enrolled."""
    is_other_walk = fold.groups != fold.groups[probes[0]]
    galleries = {i: gallery[is_other_walk[gallery]] for i, gallery in fold.galleries.items()}
    return Fold(fold.train[is_other_walk[fold.train]], galleries, probes, fold.groups)
