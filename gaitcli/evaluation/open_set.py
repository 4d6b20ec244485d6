"""Open-set identification: what `identify` answers, and the threshold that turns strangers away.

A walk is judged by its margin: the logarithm of how much farther the second subject is than the
first. A bag moves a walk away from everybody, which spoils its distance but not its margin. The
threshold follows from the margins that enrolled people get when they are treated as strangers.
The sample is the people and not their walks, since a stranger who resembles somebody does so in
every walk. FPIR, the false positive identification rate, is the share of strangers' walks that
get a name.
"""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array

MATCH = "match"
NO_MATCH = "no match"
TOO_SHORT = "too short to say"
TOO_FEW = "too few enrolled to say"
UNUSABLE = "unusable"

FEWEST_PEOPLE = 4  # One stranger, and enough others for a model and a second candidate.
_LARGEST_MARGIN = log(10)  # One walk that is filed under two people must not decide the mean.
_ENOUGH_FALSE_ALARMS = 10  # With fewer, their number says less than the mean margin does.
_USUAL_WEIGHT = 30  # A method's usual margin counts like so many enrolled people...
_USUAL_PEOPLE = 15  # ...and is that of a lab of this size or more.


@dataclass(frozen=True)
class Candidate:
    """An enrolled subject, and how near a new sequence is to them."""

    rank: int  # From 1.
    subject: str
    distance: float


@dataclass(frozen=True)
class Answer:
    """The verdict on one new sequence."""

    sequence: str
    match: str | None  # The subject, if the verdict is `MATCH`.
    verdict: str
    skipped: str | None  # Why the sequence gave no template.
    frames: int | None
    cycles: int | None
    threshold: float | None  # The largest distance that is a match for this sequence.
    smallest_fpir: float | None  # The smallest rate that the enrolled walks like it support.
    candidates: list[Candidate]  # The nearest first.


@dataclass(frozen=True)
class CalibrationSample:
    """The people who were treated as strangers, their walks, and the rate that they support."""

    people: int
    walks: int
    too_few: bool
    smallest_fpir: float | None


@dataclass(frozen=True)
class Answers:
    """All that `identify` finds. The fields are the keys of its JSON, in order."""

    sequences: list[Answer]
    method: str
    trained_on: list[str]
    classifier: str
    metric: str
    threshold: float | None
    fpir: float | None
    calibration: CalibrationSample | None
    threshold_on: str  # "distance", or with `fpir` the "ratio" of the two nearest distances.
    gaitcli_version: str
    input_digest: str
    enrolled_digest: str
    enrolled_subjects: int


class Limit(NamedTuple):
    """A walk matches if its nearest distance is at most `ratio` times its second nearest."""

    ratio: float | None  # None if too few are enrolled for the rate that was asked for.
    smallest_fpir: float | None  # None if too few are enrolled for any rate.


@dataclass(frozen=True)
class Calibration:
    """The margins that the enrolled walks had when their people were treated as strangers."""

    margins: Array  # (enrolled walks,); NaN where the person could not be treated as one.
    subjects: Array  # (enrolled walks,): a number for each person.
    fpir: float
    usual_margin: float | None  # The method's mean margin in other data, if it is known.

    def limit(self, walks: Array | slice = slice(None)) -> Limit:
        """The limit that follows from the enrolled walks with these indices, by default all."""
        has_margin = ~np.isnan(self.margins[walks])
        margins, subjects = self.margins[walks][has_margin], self.subjects[walks][has_margin]
        smallest = smallest_fpir(len(np.unique(subjects)))
        if smallest is None or self.fpir < smallest:
            return Limit(None, smallest)
        return Limit(exp(-least_margin(margins, subjects, self.fpir, self.usual_margin)), smallest)

    def limits_among(self, peers: list[Array]) -> list[Limit]:
        """A limit for each new walk, given one walk (peers,) of each person enrolled like it.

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

    def sample(self) -> CalibrationSample:
        """What the overall limit rests on."""
        subjects = self.subjects[~np.isnan(self.margins)]
        ratio, smallest = self.limit()
        return CalibrationSample(len(np.unique(subjects)), len(subjects), ratio is None, smallest)


def margin(candidates: list[Candidate]) -> float:
    """How clearly the first of two or more candidates leads."""
    first, second = candidates[0].distance, candidates[1].distance
    if first == 0:
        return _LARGEST_MARGIN if second else 0.0
    return min(log(second / first), _LARGEST_MARGIN)


def smallest_fpir(people: int) -> float | None:
    """The smallest rate that so many people support, rounded up so that it can be typed.

    They give about people² pairings of a stranger with somebody enrolled, and say nothing about a
    likeness that is rarer than one in those.
    """
    if people < FEWEST_PEOPLE:
        return None
    return float(Context(prec=2, rounding=ROUND_CEILING).divide(1, people**2))


def least_margin(margins: Array, subjects: Array, fpir: float, usual: float | None) -> float:
    """The margin that a share `fpir` of strangers pass, given the `margins` (walks,) of some.

    `subjects` (walks,) numbers the people, who all count the same. `usual` is the mean margin in
    other data, if it is known.
    """
    weights, people = 1 / np.bincount(subjects)[subjects], len(np.unique(subjects))
    counted = 0.0
    if len(margins) * fpir >= _ENOUGH_FALSE_ALARMS:
        counted = float(np.quantile(margins, 1 - fpir, weights=weights, method="inverted_cdf"))
    if people * fpir >= _ENOUGH_FALSE_ALARMS:
        return counted

    mean, sample_size = float(np.average(margins, weights=weights)), people
    if usual is not None:
        # The two nearest lie farther apart the fewer people there are besides them.
        usual *= max(1, sqrt((_USUAL_PEOPLE - 2) / (people - 2)))
        sample_size += _USUAL_WEIGHT
        blend = (people * mean + _USUAL_WEIGHT * usual) / sample_size
        mean = max(blend, mean / 2)  # If strangers lead by far more here, trust this data.
    # The gap between the two most extreme of many values is close to exponentially distributed.
    # This is the bound for one more such value where the mean is only a sample's. It falls to
    # mean · −ln(fpir) as the sample grows.
    return max(counted, mean * sample_size * (float(fpir ** (-1 / sample_size)) - 1))
