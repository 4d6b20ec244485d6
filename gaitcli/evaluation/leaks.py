"""Keeping what a model has seen out of its scores."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from gaitcli.core.arrays import Array, encode
from gaitcli.core.catalog import Catalog
from gaitcli.core.duplicates import CAMERA_LABELS
from gaitcli.core.errors import GaitError, plural
from gaitcli.evaluation.folds import Fold, Plan


class Unscored(IntEnum):
    """Why a trial has no rank. Files store these numbers in the rank's place."""

    NO_MATE = 0
    NO_TEMPLATE = -1
    COPY_OF_TRAINING = -2
    SEEN_AT_VIEW = -3  # The model saw test subjects at the probe's view.
    MATES_EXCLUDED = -4  # The probe's subject is enrolled, but it may meet none of those sequences.


class TrainedOnProbesError(GaitError):
    """A model is about to be scored on sequences that trained it."""


class LeakGuard:
    """Decides which probes a model may be scored on.

    It works on one table of the data's sequences followed by those that trained a saved model, so
    that copies and spellings are compared between the two as they are within each.
    """

    def __init__(self, plan: Plan, saved: Catalog | None = None) -> None:
        self._plan, self._size = plan, len(plan.catalog)
        self._known = plan.catalog
        if saved is not None:
            self._known = Catalog.joined([plan.catalog, saved]).with_one_spelling()
        names = dict.fromkeys((plan.protocol.axis, *CAMERA_LABELS))
        self._views = {
            name: encode(self._known.labels[name])[1]
            for name in names
            if name in self._known.labels and self._known.labels[name].any()
        }

    def saved_training(self, places: Array) -> Array:
        """A fold's `train` for the sequences at `places` of the saved model's training set.

        Those that the data holds too are there twice, since the two may be labelled differently.
        """
        train = self._size + places
        twins = self._twins[places]
        return np.concatenate([twins[twins >= 0], train])

    @cached_property
    def _twins(self) -> Array:
        """For each saved training sequence, the data's with its path and files, or -1."""
        files = list(zip(self._known.paths, self._known.fingerprints))
        place_of = {file: place for place, file in enumerate(files[: self._size])}
        return np.array([place_of.get(file, -1) for file in files[self._size :]], int)

    def trained_here(self, train: Array) -> Array:
        """The data's own sequences that are in `train`, or that stand in for one that is."""
        present = train[train < self._size]
        copies = np.setdiff1d(self._known.recordings[train], self._known.recordings[present])
        return np.concatenate([present, copies[copies < self._size]])

    def barred(self, fold: Fold) -> dict[int, Array]:
        """For each gallery, 0 for each of the fold's probes, or the reason not to score it."""
        reasons = np.where(self._copies(fold), Unscored.COPY_OF_TRAINING, 0)
        return {
            place: np.where(self._seen_at_view(fold, place), Unscored.SEEN_AT_VIEW, reasons)
            for place in fold.galleries
        }

    def _copies(self, fold: Fold) -> Array:
        """Probes that only duplicate another sequence of the data, which trained the model.

        A probe that trained the model itself is a mistake in the split, and is refused.
        """
        recordings, probes = self._known.recordings, fold.probes
        seen = np.isin(recordings[probes], recordings[fold.train])
        if not seen.any():
            return seen
        originals = fold.train[fold.train < self._size]
        copies = np.isin(recordings[probes], recordings[originals]) & ~np.isin(probes, originals)
        refused = probes if copies.all() else probes[seen & ~copies]
        if len(refused):
            raise TrainedOnProbesError(
                f"the model was trained on {plural(len(refused), 'probe sequence')}, "
                f"such as {self._known.paths[refused[0]]}"
            )
        return copies

    def _seen_at_view(self, fold: Fold, place: int) -> Array:
        """Probes that are matched across views by a model that saw test subjects at their view."""
        subjects, probes = self._known.subjects[1].astype(np.int64), fold.probes
        gallery = fold.galleries[place]
        train = np.concatenate([fold.train, self.trained_here(fold.train)])
        withheld = np.zeros(len(probes), bool)
        for name, views in self._views.items():
            pairs = subjects * (views.max() + 1) + views
            if name == self._plan.protocol.axis:
                across = self._plan.axis[probes] != place
            else:
                enrolled = np.isin(subjects[probes], subjects[gallery])
                across = enrolled & ~np.isin(pairs[probes], pairs[gallery])
            seen = across & np.isin(pairs[probes], pairs[train])
            # One subject seen from the probe's view spoils the comparison for all of them.
            withheld |= across & np.isin(views[probes], views[probes[seen]])
        return withheld
