"""`tune` chooses inside the training set, and scores the probes with that choice."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import gaitcli

SUBJECTS, TAKES = np.repeat(np.arange(12), 5), np.tile(np.arange(5), 12)
QUIET = {"quiet": True, "jobs": 1}
SAME_PEOPLE = {"gallery": "take=0-2", "probe": "p:take=3-4"}
OTHER_PEOPLE = {"train": "subject=0-8", "test": "subject=9-11", **SAME_PEOPLE}
FITTED = []  # The rows of every fit of `Columns`.


class Columns(gaitcli.Method):
    """Keeps three columns. It learns nothing, so its cross-validation is easy to redo."""

    first: int = 0

    def fit(self, X, y):
        FITTED.append(X.copy())
        return self

    def transform(self, X):
        return X[:, self.first : self.first + 3]


def features(seed=0):
    """Nine columns, of which the middle three are the least noisy."""
    random = np.random.default_rng(seed)
    noise = np.repeat([2, 0.3, 0.9], 3) * random.normal(size=(60, 9))
    return (random.normal(size=(12, 9))[SUBJECTS] + noise).astype(np.float32)


def evaluate(rows, **options):
    FITTED.clear()
    data = gaitcli.from_arrays(features=rows, subject=SUBJECTS, take=TAKES)
    return gaitcli.evaluate(data, **QUIET | options)


def tune(rows, **options):
    [run] = evaluate(rows, method=Columns, param={"first": [0, 3, 6]}, tune=True, **options).runs
    return run


def indices_in(rows, fitted):
    return cdist(fitted, rows).argmin(axis=1)


@pytest.mark.parametrize("split", [SAME_PEOPLE, OTHER_PEOPLE])
def test_the_rates_are_those_of_a_cross_validation_in_the_training_set(split):
    rows = features()
    run = tune(rows, **split)
    over_subjects = split is OTHER_PEOPLE
    train = np.flatnonzero(SUBJECTS < 9 if over_subjects else TAKES < 3)
    inner_sets = [indices_in(rows, fitted) for fitted in FITTED[:3]]
    held_out = [np.setdiff1d(train, inner) for inner in inner_sets]

    assert run.info.tuned["over"] == ("subjects" if over_subjects else "walks")
    assert np.array_equal(np.sort(np.concatenate(held_out)), train)
    assert len(FITTED) == 3 * 3 + 1 and np.array_equal(FITTED[-1], rows[train])
    for candidate in run.info.tuned["candidates"]:
        values, hits = rows[:, candidate["settings"]["first"] :][:, :3], []
        for enrolled, probes in zip(inner_sets, held_out):
            if over_subjects:
                assert not set(SUBJECTS[enrolled]) & set(SUBJECTS[probes])
                enrolled, probes = probes[TAKES[probes] < 3], probes[TAKES[probes] >= 3]
            nearest = enrolled[cdist(values[probes], values[enrolled]).argmin(axis=1)]
            hits += list(SUBJECTS[nearest] == SUBJECTS[probes])
        assert candidate["rank1"] == pytest.approx(np.mean(hits))

    assert run.info.tuned["chosen"] == {"first": 3}
    [by_hand] = evaluate(rows, method=Columns, param={"first": 3}, **split).runs
    assert run.trials.tobytes() == by_hand.trials.tobytes()


@pytest.mark.parametrize("split", [SAME_PEOPLE, OTHER_PEOPLE])
def test_changing_the_probes_changes_nothing_that_is_chosen_or_learned(split):
    rows = features()
    before, fitted_before = tune(rows, **split), list(FITTED)
    is_probe = (TAKES >= 3) & ((SUBJECTS >= 9) | (split is SAME_PEOPLE))
    rows[is_probe, :3] = rows[SUBJECTS[is_probe] * 5, :3]  # Now the first columns would be best.
    rows[is_probe, 3:] = 9 * features(1)[is_probe, 3:]
    after = tune(rows, **split)

    assert after.info.tuned == before.info.tuned
    assert np.array_equal(np.vstack(FITTED), np.vstack(fitted_before))
    assert (after.trials["rank"] == 1).mean() < (before.trials["rank"] == 1).mean()


def test_under_leave_one_out_each_probe_is_scored_with_a_choice_made_without_it():
    rows = features()
    rows[:, 3:] = np.hstack([features(1)[:, :3], features(2)[:, :3]])  # Now the choices differ.
    options = {"select": "subject=0-4 take=0-3", "protocol": "leave-one-out"}
    run = tune(rows, **options)
    tuned = run.info.tuned

    assert tuned["fits"] == len(run.trials) == 20
    by_hand = evaluate(rows, method=Columns, param={"first": [0, 3, 6]}, **options).runs
    wins = [(run.trials["mate_distance"] == each.trials["mate_distance"]).sum() for each in by_hand]
    assert wins == [candidate["chosen_in"] for candidate in tuned["candidates"]]
    assert sum(wins) == 20 and max(wins) < 20
    tune(rows, **options)
    for probe, first_fit in enumerate(range(0, 60, 3)):
        fitted = np.vstack(FITTED[first_fit : first_fit + 3])
        assert len(np.unique(fitted, axis=0)) == 19
        assert not (fitted == rows[probe // 4 * 5 + probe % 4]).all(axis=1).any()


def test_each_method_gives_one_run_and_components_beyond_the_rank_are_passed_over():
    options = {"method": "pca,none", "components": "1,6,50", "tune": True, "output": "r.h5"}
    results = evaluate(features(), **options, **SAME_PEOPLE)
    tuned, plain = results.summary["runs"]

    assert (tuned["name"], plain["method"]) == ("pca tuned", "none") and "tuned" not in plain
    assert tuned["components"] == 6 and tuned["tuned"]["chosen"] == {"components": 6}
    assert tuned["tuned"]["candidates"][2]["rank1"] is None
    assert gaitcli.evaluate("r.h5").summary == results.summary


def test_the_first_of_equal_candidates_is_taken_and_the_tie_is_recorded():
    rows = np.tile(features()[:, 3:6], 3)
    tuned = tune(rows, **SAME_PEOPLE).info.tuned
    assert (tuned["chosen"], tuned["ties"]) == ({"first": 0}, 1)


def test_a_view_table_is_tuned_across_the_views():
    rows = features()
    other_view = rows + np.float32(0.01)
    other_view[:, 3:6] = features(1)[:, 3:6]  # The best columns within a view are useless across.
    labels = {"subject": np.tile(SUBJECTS, 2), "take": np.tile(TAKES, 2)}
    data = gaitcli.from_arrays(
        features=np.vstack([rows, other_view]), view=np.repeat([0, 90], 60), **labels
    )
    options = {"method": Columns, "param": "first=3,6", "tune": True, "axis": "view"}
    summary = gaitcli.evaluate(data, **options, **OTHER_PEOPLE, **QUIET).summary
    assert summary["tuned"]["chosen"] == {"first": 6}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pca,lda"}, "needs a list"),
        ({"metric": "cosine,euclidean"}, "without `method`"),
        ({"gallery": "take=0", "probe": "p:take=1"}, "two walks"),
        (OTHER_PEOPLE | {"train": "subject=0-4"}, "at least 6 training subjects"),
        ({"method": "pca", "components": "40,50", **SAME_PEOPLE}, "smaller `components`"),
    ],
)
def test_what_cannot_be_tuned_is_refused(options, message):
    if "method" not in options and "metric" not in options:
        options = options | {"method": "pca", "components": "1,2"}
    with pytest.raises(gaitcli.GaitError, match=message):
        evaluate(features(), tune=True, **options)


def test_no_threshold_is_shared_by_fits_that_chose_differently():
    rows = features()
    options = {"method": Columns, "param": "first=3,6", "tune": True, "per_subject": 3}
    assert "eer" in evaluate(rows, **options).summary["probes"]["all"]

    rows[:, 6:] = 100 * features(1)[:, 3:6]  # As good, on another scale.
    results = evaluate(rows, **options)
    assert all(each["chosen_in"] for each in results.summary["tuned"]["candidates"])
    assert "eer" not in results.summary["probes"]["all"]
    assert "share no threshold" in " ".join(results.table().split())


def test_one_component_and_all_components_are_two_candidates():
    summary = evaluate(
        features(), method="pca", components="1,1.0", tune=True, **SAME_PEOPLE
    ).summary
    assert repr(summary["tuned"]["chosen"]) == "{'components': 1.0}"
