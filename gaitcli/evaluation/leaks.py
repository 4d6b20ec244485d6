"""Keeping what a model has seen out of its scores."""

import numpy as np

from gaitcli.arrays import Array, encode
from gaitcli.catalog import Catalog
from gaitcli.errors import GaitError, plural
from gaitcli.evaluation.folds import Fold, Plan
from gaitcli.evaluation.trials import COPY_OF_TRAINING, SEEN_AT_VIEW
from gaitcli.walks import CAMERA_LABELS


class TrainedOnProbesError(GaitError):
    pass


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
        known, train = self._known, self._size + places
        files = list(zip(known.paths, known.fingerprints))
        place_of = {file: place for place, file in enumerate(files[: self._size])}
        same_files = [place_of[files[own]] for own in train.tolist() if files[own] in place_of]
        return np.concatenate([np.array(same_files, int), train])

    def trained_here(self, train: Array) -> Array:
        """The data's own sequences that are in `train`, or that stand in for one that is."""
        present = train[train < self._size]
        copies = np.setdiff1d(self._known.recordings[train], self._known.recordings[present])
        return np.concatenate([present, copies[copies < self._size]])

    def barred(self, fold: Fold) -> dict[int, Array]:
        """For each gallery, 0 for each of the fold's probes, or the reason not to score it."""
        reasons = np.where(self._copies(fold), COPY_OF_TRAINING, 0)
        return {
            place: np.where(self._seen_at_view(fold, place), SEEN_AT_VIEW, reasons)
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
