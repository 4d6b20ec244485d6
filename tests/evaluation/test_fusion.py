"""`fuse`, against a literal computation on whole tables of distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore

import gaitcli

SUBJECTS, TAKES = np.repeat(np.arange(8), 4), np.tile(np.arange(4), 8)
SPLIT = {"gallery": "take=0-1", "probe": "p:take=2-3"}
QUIET = {"quiet": True, "jobs": 1}


def features(seed, scale=1.0):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(8, 10))[SUBJECTS] + 1.3 * random.normal(size=(32, 10))
    return (scale * rows).astype(np.float32)


def source(rows, kept=slice(None), spelling="{}"):
    subjects = np.array([spelling.format(subject) for subject in SUBJECTS])
    return gaitcli.from_arrays(features=rows[kept], subject=subjects[kept], take=TAKES[kept])


def fusion(*sources, **options):
    names = [f"part {number}" for number in range(len(sources))]
    return gaitcli.evaluate(*sources, names=names, fuse=True, **QUIET | options).runs[-1]


def literal(parts, probe, enrolled):
    """One probe's fused distances to the subjects, and to the `enrolled` sequences."""
    to_subjects, to_sequences = [], []
    for rows in parts:
        distances = cdist(rows[[probe]], rows[enrolled])[0]
        nearest = np.array([distances[SUBJECTS[enrolled] == each].min() for each in range(8)])
        to_subjects.append(zscore(nearest))
        to_sequences.append((distances - nearest.mean()) / nearest.std())
    return np.mean(to_subjects, axis=0), np.mean(to_sequences, axis=0)


@pytest.mark.parametrize("split", [SPLIT, {"protocol": "leave-one-out"}])
def test_the_fusion_is_the_mean_of_standardised_distances(split):
    parts = [features(0), features(1, scale=1000), features(2)]
    shuffled = np.random.default_rng(0).permutation(32)
    run = fusion(source(parts[0]), source(parts[1], shuffled, "{:03}"), source(parts[2]), **split)

    assert len(run.trials) == (16 if split is SPLIT else 32) and (run.trials["rank"] > 1).any()
    for trial in run.trials:
        probe = trial["sequence"]
        enrolled = np.flatnonzero(TAKES < 2 if split is SPLIT else np.arange(32) != probe)
        to_subjects, to_sequences = literal(parts, probe, enrolled)
        to_mate = to_subjects[SUBJECTS[probe]]
        assert trial["mate_distance"] == pytest.approx(to_mate, abs=1e-5)
        assert trial["rank"] == (to_subjects <= to_mate).sum()
        is_mate = SUBJECTS[enrolled][np.argsort(to_sequences)] == SUBJECTS[probe]
        precisions = np.cumsum(is_mate) / np.arange(1, len(is_mate) + 1)
        assert trial["average_precision"] == pytest.approx(precisions[is_mate].mean())


def test_no_probe_s_fused_score_depends_on_another_probe():
    parts = [features(0), features(1)]
    before = fusion(*map(source, parts), **SPLIT).trials
    for rows in parts:
        rows[TAKES == 3] *= 50
    after = fusion(*map(source, parts), **SPLIT).trials

    is_unchanged = TAKES[before["sequence"]] == 2
    assert after[is_unchanged].tobytes() == before[is_unchanged].tobytes()
    assert (after["mate_distance"] != before["mate_distance"])[~is_unchanged].all()


def test_each_gallery_of_a_view_table_and_each_split_is_fused_apart():
    labels = {"subject": SUBJECTS, "take": TAKES}
    data = gaitcli.from_arrays(
        features=np.vstack([features(0), features(1)]),
        view=np.repeat([0, 90], 32),
        **{name: np.tile(values, 2) for name, values in labels.items()},
    )
    # The fusion of a run with itself ranks as that run does.
    for split in ({"axis": "view", **SPLIT}, {"per_subject": 2, "repeats": 3}):
        runs = gaitcli.evaluate(data, data, names="a,b", fuse=True, **split, **QUIET).runs
        for column in ("sequence", "gallery", "repeat", "rank", "best_subject"):
            assert np.array_equal(runs[2].trials[column], runs[0].trials[column])


def test_the_fusion_is_tested_against_its_parts_and_saved():
    data = source(features(0))
    results = gaitcli.evaluate(data, method="pca,lda", fuse=True, output="r.h5", **SPLIT, **QUIET)

    assert [run["name"] for run in results.summary["runs"]] == ["pca", "lda", "fused"]
    assert results.summary["runs"][2]["fused"] == ["pca", "lda"]
    assert len(results.summary["differences"]) == 3
    assert gaitcli.evaluate("r.h5").summary == results.summary


def test_each_seed_gets_a_fusion():
    options = {"method": "pca,lda", "seed": [1, 2], "per_subject": 2, "repeats": 2}
    runs = gaitcli.evaluate(source(features(0)), fuse=True, **options, **QUIET).runs
    assert [run.info.seed for run in runs if run.info.fused] == [1, 2]


def test_a_part_may_lack_an_enrolled_sequence_whichever_comes_first():
    parts = [features(0), features(1)]
    whole, partial = source(parts[0]), source(parts[1], slice(1, None))
    trials, swapped = fusion(whole, partial, **SPLIT).trials, fusion(partial, whole, **SPLIT).trials
    parts[1][0] = parts[1][1]  # The subject's other enrolled sequence.
    expected = fusion(*map(source, parts), **SPLIT).trials

    assert trials["mate_distance"] == pytest.approx(expected["mate_distance"], abs=1e-5)
    assert trials["average_precision"] == pytest.approx(swapped["average_precision"])
    with pytest.raises(gaitcli.GaitError, match="random splits differ"):
        fusion(whole, partial, per_subject=2)
    with pytest.raises(gaitcli.GaitError, match="no sequence of 0 that all"):
        fusion(source(parts[0], np.arange(32) != 1), partial, **SPLIT)


def test_runs_of_one_named_source_are_told_apart_by_their_methods():
    sources = source(features(0)), source(features(1))
    run = fusion(*sources, method="pca,lda", **SPLIT)
    assert run.info.fused[:2] == ["part 0 method=pca", "part 0 method=lda"]


@pytest.mark.parametrize(
    ("kept", "message"),
    [(np.arange(32) != 3, "only one of them scores 0/3"), (np.arange(32) > 1, "only one of them")],
)
def test_parts_with_other_probes_or_subjects_are_refused(kept, message):
    whole, partial = source(features(0)), source(features(1), kept)
    for sources in ((whole, partial), (partial, whole)):
        with pytest.raises(gaitcli.GaitError, match=message):
            fusion(*sources, **SPLIT)


def test_one_run_and_saved_results_cannot_be_fused():
    data = source(features(0))
    with pytest.raises(gaitcli.GaitError, match="needs two runs"):
        gaitcli.evaluate(data, fuse=True, seed=[1, 2], **QUIET)
    with pytest.raises(gaitcli.GaitError, match="results do not hold"):
        fusion(gaitcli.evaluate(data, **QUIET), data)
