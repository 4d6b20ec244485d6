"""Guarding against leaks: probes that a model has seen in training, in some form, get no score."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from gaitcli.core.arrays import Array, encode
from gaitcli.core.catalog import Catalog
from gaitcli.core.duplicates import CAMERA_LABELS
from gaitcli.core.errors import GaitError, plural
from gaitcli.evaluation.folds import Fold, Plan


class Unscored(IntEnum):
    """Why a trial has no rank. Files store these numbers instead of the rank."""

    NO_MATE = 0  # The probe's subject is not enrolled.
    NO_TEMPLATE = -1
    COPY_OF_TRAINING = -2
    SEEN_AT_VIEW = -3  # The model saw test subjects at the probe's view.
    MATES_EXCLUDED = -4  # The probe has mates, but all are in its group; see `Plan.groups`.


class TrainedOnProbesError(GaitError):
    """A model is about to be scored on sequences that trained it."""


class LeakGuard:
    """Decides which probes a model may be scored on.

    It works on one catalog: the data's sequences, followed by the `saved` sequences that trained
    a saved model. So copies and spellings are compared between the two as they are within each.
    An index in a fold's `train` that lies beyond the data refers to a saved sequence.
    """

    def __init__(self, plan: Plan, saved: Catalog | None = None) -> None:
        self._plan, self._data_count = plan, len(plan.catalog)
        self._catalog = plan.catalog
        if saved is not None:
            self._catalog = Catalog.joined([plan.catalog, saved]).with_one_spelling()
        names = dict.fromkeys((plan.protocol.axis, *CAMERA_LABELS))
        self._views = {
            name: encode(self._catalog.labels[name])[1]
            for name in names
            if name in self._catalog.labels and self._catalog.labels[name].any()
        }

    def barred(self, fold: Fold) -> dict[int, Array]:
        """For each gallery, an array (probes,): 0, or the `Unscored` reason to skip that probe."""
        reasons = np.where(self._copies(fold), Unscored.COPY_OF_TRAINING, 0)
        return {
            index: np.where(self._seen_at_view(fold, index), Unscored.SEEN_AT_VIEW, reasons)
            for index in fold.galleries
        }

    def saved_training(self, sequences: Array) -> Array:
        """A fold's `train` for the indices `sequences` in the saved model's training set.

        A sequence that the data holds too is listed twice, since its labels may differ there.
        """
        in_data = self._saved_in_data[sequences]
        return np.concatenate([in_data[in_data >= 0], self._data_count + sequences])

    @cached_property
    def _saved_in_data(self) -> Array:
        """(saved,): the index of the data's sequence with the same path and files, or -1."""
        files = list(zip(self._catalog.paths, self._catalog.fingerprints))
        index_of = {file: index for index, file in enumerate(files[: self._data_count])}
        return np.array([index_of.get(file, -1) for file in files[self._data_count :]], int)

    def training_in_data(self, train: Array) -> Array:
        """The data's sequences in `train`, and a copy in the data for each other one, if any."""
        recordings = self._catalog.recordings
        in_data = train[train < self._data_count]
        copies = np.setdiff1d(recordings[train], recordings[in_data])
        return np.concatenate([in_data, copies[copies < self._data_count]])

    def _copies(self, fold: Fold) -> Array:
        """A mask (probes,) of the copies of another sequence of the data that trained the model.

        A probe that trained the model itself is a mistake in the split, and is refused.
        """
        recordings, probes = self._catalog.recordings, fold.probes
        seen = np.isin(recordings[probes], recordings[fold.train])
        if not seen.any():
            return seen
        originals = fold.train[fold.train < self._data_count]
        copies = np.isin(recordings[probes], recordings[originals]) & ~np.isin(probes, originals)
        refused = probes if copies.all() else probes[seen & ~copies]
        if len(refused):
            raise TrainedOnProbesError(
                f"the model was trained on {plural(len(refused), 'probe sequence')}, "
                f"such as {self._catalog.paths[refused[0]]}"
            )
        return copies

    def _seen_at_view(self, fold: Fold, gallery_index: int) -> Array:
        """A mask (probes,) of the cross-view matches whose probe view is not new to the model.

        A model that saw a test subject from the probe's view need not bridge the views at all.
        """
        subjects, probes = self._catalog.subjects[1].astype(np.int64), fold.probes
        gallery = fold.galleries[gallery_index]
        train = np.concatenate([fold.train, self.training_in_data(fold.train)])
        withheld = np.zeros(len(probes), bool)
        for name, views in self._views.items():
            subject_views = subjects * (views.max() + 1) + views
            if name == self._plan.protocol.axis:
                across = self._plan.axis[probes] != gallery_index
            else:
                enrolled = np.isin(subjects[probes], subjects[gallery])
                across = enrolled & ~np.isin(subject_views[probes], subject_views[gallery])
            seen = across & np.isin(subject_views[probes], subject_views[train])
            # One subject seen from the probe's view spoils the comparison for all of them.
            withheld |= across & np.isin(views[probes], views[probes[seen]])
        return withheld
