"""Ranking the enrolled subjects for new sequences."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from math import exp, log, sqrt
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows, Subset
from gaitcli.core.arrays import Array, among, encode, slices, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.duplicates import CAMERA_LABELS
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import canonical
from gaitcli.evaluation.folds import Fold
from gaitcli.evaluation.matching import MatchOptions, match
from gaitcli.methods.base import Method
from gaitcli.methods.metrics import Euclidean, distance_table
from gaitcli.stages.fit import fit_model
from gaitcli.stages.project import features_of
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard

Ranking = list[tuple[str, float]]  # Subjects and their distances, the nearest first.


def rankings(
    new: Data, enrolled: Data, model: Model | None, options: MatchOptions, machine: Machine
) -> list[Ranking]:
    """For each new sequence, its `options.top` nearest subjects, over all the model's branches."""
    if not len(new):
        return [[] for _ in range(len(new.catalog))]
    card = card_of(enrolled, model)
    assert card
    catalog = Catalog.joined([enrolled.catalog, replace(new.catalog, labels={})])
    known = enrolled.catalog.usable(np.arange(len(enrolled.catalog)))
    probes = np.arange(len(enrolled.catalog), len(catalog))
    branches = catalog.label(card.axis)[known]
    nearest: dict[int, dict[str, float]] = defaultdict(dict)
    for branch in sorted(set(branches.tolist())):
        pieces = [features_of(data, model, branch, machine) for data in (enrolled, new)]
        rows = Rows.joined([piece.cached(machine, machine.memory.features) for piece in pieces])
        # Each sequence is a group of its own, so an enrolled walk that is asked about finds itself.
        fold = Fold(known[:0], {0: known[branches == branch]}, probes, np.arange(len(catalog)))
        features = Subset(rows, np.arange(len(rows)))
        for scored in match(features, catalog, fold, {}, card.method, options, machine):
            for probe, (subjects, distances) in zip(
                scored.trials["sequence"].tolist(), scored.best
            ):
                for subject, distance in zip(subjects.tolist(), distances.tolist()):
                    name = catalog.subjects[0][subject]
                    nearest[probe][name] = min(distance, nearest[probe].get(name, np.inf))
    ranked = (sorted(nearest[probe].items(), key=itemgetter(1)) for probe in probes.tolist())
    return [ranking[: options.top] for ranking in ranked]


# Which people are enrolled under the same circumstances as a walk: its peers.
#
# A change of view moves a walk farther than a change of person does. Where one person alone is
# enrolled from some view, that person is clearly the nearest for every stranger from that view. So
# only a walk's peers can show how near strangers come to it.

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


# A threshold that turns strangers away, found by treating enrolled people as strangers.
#
# A walk is judged by its margin: the logarithm of how much farther the second subject is than the
# first. A bag moves a walk away from everybody, which spoils its distance but not its margin.
# The sample is the people and not their walks, since a stranger who resembles somebody does so in
# every walk.

_MOST_TURNS = 15
_LARGEST_MARGIN = log(10)  # One walk that is filed under two people must not decide the mean.
_ENOUGH_TO_COUNT = 10  # False alarms. With fewer, their number says less than the mean margin.
_USUAL_WEIGHT = 30  # A method's usual margin counts like so many enrolled people...
_USUAL_PEOPLE = 15  # ...and is that of a lab of this size or more.


class Limit(NamedTuple):
    """A walk matches if its nearest distance is at most `ratio` times its second nearest."""

    ratio: float | None  # None if too few are enrolled for the rate that was asked for.
    smallest_fpir: float | None  # None if too few are enrolled for any rate.


@dataclass(frozen=True)
class Calibration:
    """The margins that the enrolled walks had when their people played strangers."""

    margins: Array  # (enrolled walks,); NaN where the person could not play one.
    subjects: Array  # (enrolled walks,): a number for each person.
    fpir: float
    usual_margin: float | None

    def limit(self, walks: Array | None = None) -> Limit:
        """The limit that follows from the enrolled `walks` (places), or else from all of them."""
        walks = self.measured(walks)
        subjects = self.subjects[walks]
        smallest = smallest_fpir(len(np.unique(subjects)))
        if smallest is None or self.fpir < smallest:
            return Limit(None, smallest)
        least = least_margin(self.margins[walks], subjects, self.fpir, self.usual_margin)
        return Limit(exp(-least), smallest)

    def measured(self, walks: Array | None = None) -> Array:
        """Those of the places `walks`, or of all places, that have a margin."""
        walks = np.arange(len(self.margins)) if walks is None else walks
        return walks[~np.isnan(self.margins[walks])]

    def limits_among(self, peers: list[Array]) -> list[Limit]:
        """A limit for each new walk, given one walk (peers,) of each of its peers.

        Among fewer people a stranger leads by more. Where not everybody is a peer, the limit is
        therefore the stricter of the whole lab's and that of the peers alone.
        """
        overall, everybody = self.limit(), len(np.unique(self.subjects))
        limits = []
        for walks in peers:
            ratio, smallest = overall if len(walks) == everybody else self.limit(walks)
            if ratio is not None and overall.ratio is not None:
                ratio = min(ratio, overall.ratio)
            limits.append(Limit(ratio, smallest))
        return limits


def calibrate(
    enrolled: Data, model: Model | None, options: MatchOptions, fpir: float, machine: Machine
) -> Calibration:
    """Lets the enrolled people play strangers in turn. Every walk must have a template."""
    card, catalog = card_of(enrolled, model), enrolled.catalog
    assert card
    people, subjects = catalog.subjects
    if len(people) < FEWEST_PEERS:
        raise GaitError(
            f"`fpir` needs {FEWEST_PEERS} enrolled people to learn how near strangers come, but "
            f"{enrolled.name} has {len(people)}; enrol more people"
        )
    strangers, needs_refit = _who_can_be_strangers(enrolled, model, card)
    is_training = catalog.copies_in(card.trained)
    protocol = card.protocol if card.axis else None

    margins = np.full(len(catalog), np.nan)
    turns = min(len(strangers), _MOST_TURNS)
    groups = [strangers[turn::turns] for turn in range(turns)]
    for group in machine.console.progress(groups, turns, "turns"):
        is_stranger, unaware = among(catalog.labels["subject"], set(group)), model
        if needs_refit:
            training = enrolled.take(np.flatnonzero(is_training & ~is_stranger))
            unaware = fit_model(training, card.method, protocol, machine)
        probes, gallery = (enrolled.take(np.flatnonzero(m)) for m in (is_stranger, ~is_stranger))
        ranked = rankings(probes, gallery, unaware, replace(options, top=2), machine)
        margins[is_stranger] = [margin(ranking) for ranking in ranked]
    return Calibration(margins, subjects, fpir, _usual_margin(card.method, options))


def _usual_margin(method: Method, options: MatchOptions) -> float | None:
    """It was measured with the method's defaults, and says nothing about other settings."""
    if method.stranger_margin is None:
        return None
    same_matching = (options.classifier, options.metric) == (method.classifier, method.metric)
    same_settings = method.record() == type(method)(seed=method.seed).record()
    return method.stranger_margin if same_matching and same_settings else None


def margin(ranking: Ranking) -> float:
    """How clearly the first of two or more subjects leads."""
    (_, first), (_, second) = ranking[:2]
    return min(log(second / first), _LARGEST_MARGIN) if first else _LARGEST_MARGIN * bool(second)


def smallest_fpir(people: int) -> float | None:
    """The smallest rate that so many people support, rounded up so that it can be typed.

    They give about people² pairings of a stranger with somebody enrolled, and say nothing about a
    likeness that is rarer than one in those.
    """
    if people < FEWEST_PEERS:
        return None
    return float(Context(prec=2, rounding=ROUND_CEILING).divide(1, people**2))


def least_margin(margins: Array, subjects: Array, fpir: float, usual: float | None) -> float:
    """The margin that a share `fpir` of strangers pass, given the `margins` (walks,) of some.

    `subjects` (walks,) numbers the people, who all count the same. `usual` is the mean margin in
    other data, if it is known.
    """
    weights, people = 1 / np.bincount(subjects)[subjects], len(np.unique(subjects))
    counted = 0.0
    if len(margins) * fpir >= _ENOUGH_TO_COUNT:
        counted = float(np.quantile(margins, 1 - fpir, weights=weights, method="inverted_cdf"))
    if people * fpir >= _ENOUGH_TO_COUNT:
        return counted

    mean, sample_size = float(np.average(margins, weights=weights)), people
    if usual is not None:
        # The two nearest lie farther apart the fewer people there are besides them.
        usual *= max(1, sqrt((_USUAL_PEOPLE - 2) / (people - 2)))
        sample_size += _USUAL_WEIGHT
        blend = (people * mean + _USUAL_WEIGHT * usual) / sample_size
        mean = max(blend, mean / 2)  # Data in which strangers come far nearer speaks for itself.
    # The gap between the two most extreme of many values is close to exponentially distributed.
    # This is the bound for one more such value where the mean is only a sample's. It falls to
    # mean · −ln(fpir) as the sample grows.
    return max(counted, mean * sample_size * (float(fpir ** (-1 / sample_size)) - 1))


def people_seen(catalog: Catalog, card: ModelCard) -> set[str]:
    """The subjects of `catalog` who trained the model or one before it.

    A name in the model means the same person only in the data that trained it, which is
    recognised by a recording that both hold. Elsewhere it is a coincidence.
    """
    is_copy = catalog.copies_in(card.seen)
    if not is_copy.any():
        return set()
    names = set(map(canonical, card.seen.subjects[0]))
    namesakes = {name for name in catalog.subjects[0] if canonical(name) in names}
    return namesakes | set(catalog.labels["subject"][is_copy].tolist())


def _who_can_be_strangers(
    enrolled: Data, model: Model | None, card: ModelCard
) -> tuple[list[str], bool]:
    """Those people, and whether the model must be fitted again without each."""
    people, seen = sorted(enrolled.catalog.subjects[0]), people_seen(enrolled.catalog, card)
    if not seen:
        return people, False
    # It must have been fitted to these very rows, and they must owe nothing to an earlier model.
    is_input = model is not None and (enrolled.card is None or enrolled.card.digest != card.digest)
    can_refit = is_input and len(card.seen) == len(card.trained)
    if can_refit and card.trained.copies_in(enrolled.catalog).mean() >= 0.5:
        return people, True
    unseen = [name for name in people if name not in seen]
    if len(unseen) >= FEWEST_PEERS:
        return unseen, False
    raise GaitError(
        "`fpir` treats enrolled people as strangers to a model that has not seen them, but this "
        "model was trained on these people and cannot be fitted again from "
        f"{enrolled.name}; give their templates as `enrolled`, and no `model`"
    )
