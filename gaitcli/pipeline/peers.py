"""Which people are enrolled under the same circumstances as a walk: its peers.

A change of view moves a walk farther than a change of person does. Where one person alone is
enrolled from some view, that person is clearly the nearest for every stranger from that view. So
only a walk's peers can show how near strangers come to it.
"""

from collections.abc import Iterator

import numpy as np

from gaitcli.core.arrays import Array, encode, slices, texts
from gaitcli.core.labels import canonical
from gaitcli.core.walks import CAMERA_LABELS
from gaitcli.matching.distances import distance_table
from gaitcli.matching.metrics import Euclidean
from gaitcli.pipeline.projecting import features_of
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows
from gaitcli.store.data import Data, Model, card_of

FEWEST_PEERS = 4  # One stranger, and enough others for a model and a second candidate.
_FARTHEST_PEER = 1.5  # Times the usual distance. docs/identify.md has what it was chosen on.
_SAMPLED_PEOPLE, _SAMPLED_WALKS = 100, 5  # From which the usual distances are taken.


def peer_walks(
    new: Data,
    candidates: list[str],
    enrolled: Data,
    model: Model | None,
    machine: Machine,
) -> list[Array]:
    """For each new sequence, one walk of each peer, as places (peers,) in the enrolled catalog.

    They are the peers of that walk of its nearest subject, in `candidates`, which is most like it,
    and that subject is one of them. Every sequence of `new` and `enrolled` must have a template.
    """
    new_rows, enrolled_rows = _mean_rows(new, enrolled, model, machine)
    walks = _EnrolledWalks(enrolled, enrolled_rows, machine)
    closest = []
    for candidate, distances in zip(candidates, walks.distances_from(new_rows)):
        places = walks.of_subject[candidate]
        closest.append(int(places[distances[places].argmin()]))

    distinct, limits = np.unique(closest), _FARTHEST_PEER * walks.usual_distances()
    peers = {}
    for walk, (places, distances) in zip(distinct.tolist(), walks.neighbours(distinct)):
        is_far = np.isinf(distances) | (distances > limits)
        # How far the nearest few lie is mostly chance, so the last of the fewest speaks for them.
        is_far[: FEWEST_PEERS - 1] = False
        peers[walk] = places[~np.logical_or.accumulate(is_far) | walks.labelled_alike(walk, places)]
    return [peers[walk] for walk in closest]


class _EnrolledWalks:
    """Euclidean distances to the enrolled walks, given one row for each."""

    def __init__(self, enrolled: Data, rows: Rows, machine: Machine) -> None:
        catalog, budget = enrolled.catalog, machine.memory.gallery
        self._machine, self._rows = machine, rows.cached(machine, budget / 3)
        self._table = distance_table(self._rows, Euclidean(), machine, budget / 2, double=False)
        names, self._subjects = catalog.subjects
        by_subject = np.argsort(self._subjects, kind="stable")
        self._starts = np.searchsorted(self._subjects[by_subject], np.arange(len(names)))
        self.of_subject = dict(zip(names, np.split(by_subject, self._starts[1:])))
        cameras = zip(*(catalog.label(name).tolist() for name in CAMERA_LABELS))
        views = texts("/".join(map(canonical, filter(None, labels))) for labels in cameras)
        # (walks, 2): a number for each walk's view and one for its condition; -1 if it has none.
        labels = views, texts(map(canonical, catalog.label("condition").tolist()))
        self._labels = np.column_stack([np.where(v == "", -1, encode(v)[1]) for v in labels])

    def labelled_alike(self, walk: int, others: Array) -> Array:
        """(others,): whether their labels give both the view and the condition of `walk`."""
        labels = self._labels[walk]
        return np.asarray(((self._labels[others] == labels) & (labels >= 0)).all(1))

    def distances_from(self, rows: Rows) -> Iterator[Array]:
        """For each of `rows`, its distances (enrolled walks,)."""
        for span in slices(len(rows), rows.rows_per_block(self._machine, len(self._rows))):
            yield from self._table.to(rows.take(span).load(self._machine))[0]

    def neighbours(self, walks: Array) -> Iterator[tuple[Array, Array]]:
        """For each of `walks`, every subject's nearest walk and its distance, both (subjects,).

        The nearest come first. A walk that is labelled with another view or condition is
        infinitely far.
        """
        for walk, distances in zip(walks, self.distances_from(self._rows.take(walks))):
            labels, others = self._labels[walk], self._labels
            distances[((others != labels) & (others >= 0) & (labels >= 0)).any(1)] = np.inf
            distances[walk] = 0
            nearest = np.lexsort((distances, self._subjects))[self._starts]
            nearest = nearest[np.argsort(distances[nearest], kind="stable")]
            yield nearest, distances[nearest]

    def usual_distances(self) -> Array:
        """(subjects,): the median distance from a walk to its nearest subject, its second, ...

        Every person counts the same, however many walks they have.
        """
        people = list(self.of_subject.values())
        people = people[:: -(-len(people) // _SAMPLED_PEOPLE)]
        shares = (np.arange(_SAMPLED_WALKS) + 0.5) / _SAMPLED_WALKS
        sample = np.concatenate([walks[(shares * len(walks)).astype(int)] for walks in people])
        return np.asarray(np.median([distances for _, distances in self.neighbours(sample)], 0))


def _mean_rows(new: Data, enrolled: Data, model: Model | None, machine: Machine) -> list[Rows]:
    """The mean row of each new sequence, and of each enrolled one.

    Templates serve where there are any, since a model of the enrolled people has learned to take
    a rare view for a mark of the person who has it.
    """
    card = card_of(enrolled, model)
    assert card
    means = []
    for data in (new, enrolled):
        rows = data.unfiltered
        if new.card or enrolled.card:
            are_alike = new.card and enrolled.card and new.card.digest == enrolled.card.digest
            rows = features_of(data, None if are_alike else model, card.branches[0], machine)
        means.append(rows.means(data.catalog.row_counts, machine))
    return means
