"""The matching behind `identify`: ranking the enrolled people, and learning how near strangers get.

`rankings` gives each new walk its candidates. `calibrate` treats the enrolled people as strangers
in turn. `peer_walks` finds a walk's peers: the people enrolled under the same circumstances as it.

Peers matter because a change of view moves a walk farther than a change of person does. If only
one person is enrolled from some view, that person is clearly the nearest for every stranger from
that view. So only a walk's peers can show how near strangers come to it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from operator import itemgetter

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, among, encode, slices, texts
from gaitcli.core.duplicates import CAMERA_LABELS
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import canonical
from gaitcli.evaluation.matching import Keep, MatchOptions
from gaitcli.evaluation.open_set import FEWEST_PEOPLE, Calibration, Candidate, margin
from gaitcli.methods.base import Method
from gaitcli.methods.metrics import Euclidean, distance_table
from gaitcli.stages.distances import match_with_enrolled, unlabelled_after
from gaitcli.stages.fit import fit_model
from gaitcli.stages.project import features_of
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard

_MOST_TURNS = 15  # Each may fit a model, so in a larger lab several people are strangers at once.
_FARTHEST_PEER = 1.5  # Times the usual distance. docs/results.md has what it was chosen on.
_SAMPLED_PEOPLE, _SAMPLED_WALKS = 100, 5  # The sample that gives the usual distances.


def rankings(
    new: Data, enrolled: Data, model: Model | None, options: MatchOptions, machine: Machine
) -> list[list[Candidate]]:
    """For each new sequence, its `options.top` nearest subjects, over all the model's branches."""
    if not len(new):
        return [[] for _ in range(len(new.catalog))]
    catalog = unlabelled_after(enrolled, new)
    nearest: dict[int, dict[str, float]] = defaultdict(dict)  # By probe and subject.
    for scored in match_with_enrolled(new, enrolled, model, options, machine):
        for probe, (subjects, distances) in zip(scored.trials["sequence"].tolist(), scored.best):
            for subject, distance in zip(subjects.tolist(), distances.tolist()):
                name = catalog.subjects[0][subject]
                nearest[probe][name] = min(distance, nearest[probe].get(name, np.inf))

    ranked = []
    for probe in range(len(enrolled.catalog), len(catalog)):
        best = sorted(nearest[probe].items(), key=itemgetter(1))[: options.keep.top]
        ranked.append([Candidate(rank, *pair) for rank, pair in enumerate(best, 1)])
    return ranked


def calibrate(
    enrolled: Data, model: Model | None, options: MatchOptions, fpir: float, machine: Machine
) -> Calibration:
    """Treats the enrolled people as strangers in turn. Every walk must have a template."""
    card, catalog = _card(enrolled, model), enrolled.catalog
    people, subjects = catalog.subjects
    if len(people) < FEWEST_PEOPLE:
        raise GaitError(
            f"`fpir` needs {FEWEST_PEOPLE} enrolled people to learn how near strangers come, but "
            f"{enrolled.name} has {len(people)}; enrol more people"
        )
    strangers, needs_refit = _who_can_be_strangers(enrolled, model, card)
    is_training = catalog.copies_in(card.trained)
    protocol = card.protocol if card.axis else None

    margins = np.full(len(catalog), np.nan)
    turns = min(len(strangers), _MOST_TURNS)
    for turn in machine.console.progress(range(turns), turns, "turns"):
        is_stranger = among(catalog.labels["subject"], set(strangers[turn::turns]))
        model_of_others = model
        if needs_refit:
            training = enrolled.take(np.flatnonzero(is_training & ~is_stranger))
            model_of_others = fit_model(training, card.method, protocol, machine)
        probes = enrolled.take(np.flatnonzero(is_stranger))
        gallery = enrolled.take(np.flatnonzero(~is_stranger))
        ranked = rankings(
            probes, gallery, model_of_others, replace(options, keep=Keep(top=2)), machine
        )
        margins[is_stranger] = [margin(candidates) for candidates in ranked]
    return Calibration(margins, subjects, fpir, _usual_margin(card.method, options))


def _who_can_be_strangers(
    enrolled: Data, model: Model | None, card: ModelCard
) -> tuple[list[str], bool]:
    """The people to treat as strangers, and whether the model must be refitted without each."""
    people = sorted(enrolled.catalog.subjects[0])
    seen = enrolled.catalog.subjects_also_in(card.seen)
    if not seen:
        return people, False
    # A refit needs the model's inputs, not its features. They must owe nothing to an earlier
    # model, and at least half of the training set must be at hand.
    has_inputs = model is not None and (not enrolled.card or enrolled.card.digest != card.digest)
    can_refit = has_inputs and len(card.seen) == len(card.trained)
    if can_refit and card.trained.copies_in(enrolled.catalog).mean() >= 0.5:
        return people, True
    unseen = [name for name in people if name not in seen]
    if len(unseen) >= FEWEST_PEOPLE:
        return unseen, False
    raise GaitError(
        "`fpir` treats enrolled people as strangers to a model that has not seen them, but this "
        "model was trained on these people and cannot be fitted again from "
        f"{enrolled.name}; give their templates as `enrolled`, and no `model`"
    )


def _usual_margin(method: Method, options: MatchOptions) -> float | None:
    """The strangers' mean margin in other data, which is known only for a method's defaults."""
    if method.stranger_margin is None:
        return None
    same_matching = (options.classifier, options.metric) == (method.classifier, method.metric)
    same_settings = method.record() == type(method)(seed=method.seed).record()
    return method.stranger_margin if same_matching and same_settings else None


def peer_walks(
    new: Data, nearest_subjects: list[str], enrolled: Data, model: Model | None, machine: Machine
) -> list[Array]:
    """For each new sequence, one walk of each peer, as indices (peers,) in the enrolled catalog.

    A new walk has no labels, so the most similar walk of its nearest subject stands in for it.
    That subject is one of the peers. Every sequence of `new` and `enrolled` must have a template.
    """
    new_rows, enrolled_rows = _mean_rows(new, enrolled, model, machine)
    walks = _EnrolledWalks(enrolled, enrolled_rows, machine)
    stand_ins = []
    for subject, distances in zip(nearest_subjects, walks.distances_from(new_rows)):
        indices = walks.of_subject[subject]
        stand_ins.append(int(indices[distances[indices].argmin()]))

    distinct, limits = np.unique(stand_ins), _FARTHEST_PEER * walks.usual_distances()
    peers = {}
    for walk, (neighbours, distances) in zip(distinct.tolist(), walks.neighbours(distinct)):
        is_far = np.isinf(distances) | (distances > limits)
        # How far the nearest three lie is mostly chance, so the test begins with the fourth.
        is_far[: FEWEST_PEOPLE - 1] = False
        before_first_far = ~np.logical_or.accumulate(is_far)
        peers[walk] = neighbours[before_first_far | walks.labelled_alike(walk, neighbours)]
    return [peers[walk] for walk in stand_ins]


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
        people = people[:: ceil(len(people) / _SAMPLED_PEOPLE)]
        shares = (np.arange(_SAMPLED_WALKS) + 0.5) / _SAMPLED_WALKS
        sample = np.concatenate([walks[(shares * len(walks)).astype(int)] for walks in people])
        return np.asarray(np.median([distances for _, distances in self.neighbours(sample)], 0))


def _mean_rows(new: Data, enrolled: Data, model: Model | None, machine: Machine) -> list[Rows]:
    """The mean row of each new sequence, and of each enrolled one.

    Templates are used if both have them, since a model of the enrolled people has learned to take
    a rare view for a mark of the person who has it.
    """
    branch = _card(enrolled, model).branches[0]
    if new.card and enrolled.card and new.card.digest == enrolled.card.digest:
        model = None  # Both already hold the same kind of features.
    means = []
    for data in (new, enrolled):
        rows = data.unfiltered
        if new.card or enrolled.card:
            rows = features_of(data, model, branch, machine)
        means.append(rows.means(data.catalog.row_counts, machine))
    return means


def _card(enrolled: Data, model: Model | None) -> ModelCard:
    card = card_of(enrolled, model)
    assert card, "without a model, the enrolled rows are features"
    return card
