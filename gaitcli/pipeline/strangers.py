"""A threshold that turns strangers away, found by treating enrolled people as strangers.

A walk is judged by its margin: the logarithm of how much farther the second subject is than the
first. A bag moves a walk away from everybody, which spoils its distance but not its margin.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import exp, log
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array, among
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import canonical
from gaitcli.evaluation.matching import MatchOptions
from gaitcli.pipeline.fitting import fit_model
from gaitcli.pipeline.ranking import Ranking, rankings
from gaitcli.runtime.machine import Machine
from gaitcli.store.data import Data, Model, ModelCard, card_of
from gaitcli.subspaces.method import Method

LEAST_SUBJECTS = 4  # One stranger, and enough others for a model and a second candidate.
_MOST_TURNS = 15
_LARGEST_MARGIN = log(10)  # One walk that is filed under two people must not decide the mean.
_ENOUGH_TO_COUNT = 10  # False alarms. With fewer, their number says less than the mean margin.
_USUAL_WEIGHT = 30  # A method's usual margin counts like so many enrolled people.


class Calibration(NamedTuple):
    """A walk matches if its nearest distance is at most `ratio` times its second nearest."""

    ratio: float
    people: int  # Those who played strangers...
    walks: int  # ...and their walks.


def calibrate(
    enrolled: Data, model: Model | None, options: MatchOptions, fpir: float, machine: Machine
) -> Calibration:
    """The ratio that lets in a share `fpir` of strangers' walks."""
    card, catalog = card_of(enrolled, model), enrolled.catalog
    assert card
    subjects = catalog.labels["subject"]
    people = sorted(set(subjects[catalog.row_counts > 0].tolist()))
    if len(people) < LEAST_SUBJECTS:
        raise GaitError(
            f"`fpir` needs {LEAST_SUBJECTS} enrolled people to learn how near strangers come, but "
            f"{enrolled.name} has {len(people)}; enrol more people"
        )
    strangers, refit = _who_can_be_strangers(enrolled, model, card, people)

    def margins_of(group: list[str]) -> Iterator[float]:
        is_stranger = among(subjects, set(group))
        others = enrolled.take(np.flatnonzero(~is_stranger))
        unaware = _refitted(others, card, machine) if refit else model
        asked = enrolled.take(np.flatnonzero(is_stranger))
        found = rankings(asked, others, unaware, replace(options, top=2), machine)
        return (margin(ranking) for ranking in found if len(ranking) > 1)

    turns = min(len(strangers), _MOST_TURNS)
    groups = machine.console.progress([strangers[i::turns] for i in range(turns)], turns, "turns")
    margins = np.array([own for group in groups for own in margins_of(group)])

    least = least_margin(margins, len(strangers), fpir, _usual_margin(card.method, options))
    return Calibration(exp(-least), len(strangers), len(margins))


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


def least_margin(margins: Array, people: int, fpir: float, usual: float | None) -> float:
    """The margin that a share `fpir` of strangers pass, given the `margins` (walks,) of some.

    The gap between the two most extreme of many values is close to exponentially distributed, so
    a small sample needs to give only its mean. `usual` is that mean in other data, if it is known.
    """
    if len(margins) * fpir >= _ENOUGH_TO_COUNT:
        return float(np.quantile(margins, 1 - fpir, method="higher"))
    mean = float(margins.mean())
    if usual is not None:
        blend = (people * mean + _USUAL_WEIGHT * usual) / (people + _USUAL_WEIGHT)
        mean = max(blend, mean / 2)  # Data in which strangers come far nearer speaks for itself.
    return mean * -log(fpir)


def _who_can_be_strangers(
    enrolled: Data, model: Model | None, card: ModelCard, people: list[str]
) -> tuple[list[str], bool]:
    """Those people, and whether the model must be fitted again without each."""
    names = {canonical(name) for name in card.seen.labels["subject"].tolist()}
    catalog = enrolled.catalog
    same_files = among(catalog.fingerprints, set(card.seen.fingerprints.tolist()))
    names |= set(map(canonical, catalog.labels["subject"][same_files].tolist()))
    unseen = [name for name in people if canonical(name) not in names]
    if len(unseen) == len(people):
        return people, False
    # It must have been fitted to these very rows, and they must owe nothing to an earlier model.
    is_input = model is not None and (enrolled.card is None or enrolled.card.digest != card.digest)
    can_refit = is_input and len(card.seen) == len(card.trained)
    at_hand = among(card.trained.fingerprints, set(catalog.fingerprints.tolist()))
    if can_refit and at_hand.mean() >= 0.5:
        return people, True
    if len(unseen) >= LEAST_SUBJECTS:
        return unseen, False
    raise GaitError(
        "`fpir` treats enrolled people as strangers to a model that has not seen them, but this "
        "model was trained on people of those names and cannot be fitted again from "
        f"{enrolled.name}; give their templates as `enrolled`, and no `model`"
    )


def _refitted(others: Data, card: ModelCard, machine: Machine) -> Model:
    """The card's method, fitted to what `others` holds of its training set."""
    trained = among(others.catalog.fingerprints, set(card.trained.fingerprints.tolist()))
    protocol = card.protocol if card.axis else None
    return fit_model(others.take(np.flatnonzero(trained)), card.method, protocol, machine)
