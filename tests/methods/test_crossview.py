"""The cross-view method, against slow, literal versions of its definition."""

import json
import pickle
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import scipy.linalg
from helpers import SAMPLE, clusters, evaluate, read, refused, run

import gaitcli
from gaitcli.compute.eigen import leading_span
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.settings import TemplateSettings
from gaitcli.masks.walk import read_walk
from gaitcli.methods import crossview
from gaitcli.methods.crossview import StripSums

UNSEEN = "--train subject=1-5 --test subject=6-10"
SOME_WALKS = "condition=nm take=1,2,5"


@pytest.fixture(autouse=True)
def small_bands(small_models, monkeypatch):
    monkeypatch.setattr(crossview, "_BAND_AXES", 30)


@pytest.fixture(scope="module")
def motion(tmp_path_factory):
    output = tmp_path_factory.mktemp("motion") / "t.h5"
    return gaitcli.load(SAMPLE, kind="motion", select=SOME_WALKS, jobs=1, output=output)


def across(summary):
    return summary["probes"]["nm"]["rank1_cross_view"]


def aligned(frames, size=(64, 64)):
    walked = read_walk(frames, np.arange(len(frames)), TemplateSettings(size=size))
    return np.concatenate([frames for frames, _ in walked.passes])


def test_a_pairs_axes_solve_the_weighted_lda():
    random = np.random.default_rng(0)
    outfits, views = np.tile(np.arange(12), 15), np.arange(180) // 60
    owners, weights = np.arange(12) // 2, np.float32([1, 0.3, 0.03])
    rows = random.normal(size=(12, 20))[outfits] + random.normal(size=(180, 20)) + views[:, None]
    sums = StripSums.of(Rows.of(np.float32(rows)), views, outfits, owners, Machine())
    axes = sums.axes(weights, 0.1, 8)

    rows = rows - np.array([rows[views == v].mean(0) for v in range(3)])[views]
    each, subjects = weights[views], owners[outfits]
    means = np.array([np.average(rows[subjects == s], 0, each[subjects == s]) for s in range(6)])
    worn = np.array([np.average(rows[outfits == o], 0, each[outfits == o]) for o in range(12)])
    within = (each[:, None] * (rows - means[subjects])).T @ (rows - means[subjects])
    within += 0.1 * within.trace() / 20 * np.eye(20)
    between = means.T @ means + 0.5 * (worn - means[owners]).T @ (worn - means[owners])
    values, vectors = (part[..., ::-1][..., :8] for part in scipy.linalg.eigh(between, within))
    assert abs(axes) == pytest.approx(abs(vectors) * (values / values[0]) ** 0.12, abs=1e-4)


def test_views_are_neighbours_by_their_looks_and_many_are_merged():
    angles = np.radians([0, 300, 60, 180, 120, 240])
    weights = crossview.neighbour_weights(np.column_stack([np.cos(angles), np.sin(angles)]))
    assert weights[0] == pytest.approx([1, 0.3, 0.3, 0.03, 0.09, 0.09])
    means = np.arange(16).repeat(3)[:, None] + np.tile([0, 0.01, 0.02], 16)[:, None]
    joined = crossview.merged_views(np.arange(48), means).reshape(16, 3)
    assert (joined == joined[:, :1]).all() and len(set(joined[:, 0])) == 16


def test_crowding_is_the_similarity_to_the_nearest_training_walks_at_the_other_view():
    rows, subjects = clusters(10, 15, shape=(30,), spread=0.2)
    views = np.arange(len(rows)) % 3
    rows += np.float32(3 * np.random.default_rng(1).normal(size=(3, 30)))[views]
    rows, subjects, views = rows[:-2], subjects[:-2], views[:-2]  # 49 rows at each view.
    features = gaitcli.CrossView().fit_transform(rows, subjects, views=views)
    features = features.reshape(len(rows), 3, -1)  # There is one strip.
    assert (features[:, :, -1].argmax(1) == views).all()
    for view, other_view in np.ndindex(3, 3):
        walks, cohort = features[views == view, other_view], features[views == other_view, view]
        similarities = np.exp(1.5 * (walks[:, :-2] @ cohort[:, :-2].T - 1))
        nearest = np.sort(similarities)[:, -2:]  # 4 % of 49.
        assert walks[:, -2] == pytest.approx(nearest.mean(1), abs=1e-4)


def test_it_goes_through_every_stage_and_its_distance_is_as_defined(motion):
    run("fit", motion.name, "--method crossview", UNSEEN, "-o m.h5")
    run("project", motion.name, "--model m.h5 -o f.h5")
    summary = evaluate("f.h5 -o r.h5")
    both = evaluate(SAMPLE, UNSEEN, f"--select '{SOME_WALKS}'", "--method crossview,robust")["runs"]
    assert [result["template_settings"]["kind"] for result in both] == ["motion", "gei"]
    assert across(both[0]) == across(summary)
    assert across(summary) > 0.9

    # The distance by its definition, from the features alone.
    features, names = read("f.h5", "features").astype(float), read("f.h5", "sequence")
    trial = {
        name: read("r.h5", f"runs/0/trials/{name}")[0] for name in ("sequence", "mate_distance")
    }
    probe, distances = features[trial["sequence"]], []
    for take in (1, 2):
        mate = features[names.index(f"{names[trial['sequence']][:3]}/nm-0{take}/054")]
        mine, theirs = probe[mate[:, 0, -1].argmax()], mate[probe[:, 0, -1].argmax()]
        terms = np.exp(1.5 * ((mine[:, :-2] * theirs[:, :-2]).sum(1) - 1))
        distances.append(1 - np.average(terms, weights=[1] * 7 + [1.6] * 3) + 0.5 * theirs[0, -2])
    assert trial["mate_distance"] == pytest.approx(np.mean(distances), rel=1e-5)
    assert "mean or nearest" in refused("evaluate f.h5 --metric euclidean", status=2)


def test_a_views_name_means_nothing_and_a_test_views_label_is_never_read(motion):
    rows, labels = motion.array(), motion.labels
    training = labels["subject"] <= "005"

    def fitted(views):
        return gaitcli.CrossView().fit(rows[training], labels["subject"][training], views=views)

    method = fitted(labels["view"][training])
    features = method.transform(rows[~training]).reshape(45, 3, 10, -1)
    estimated = np.array(["054", "090", "126"])[features[:, :, 0, -1].argmax(1)]
    assert (estimated == labels["view"][~training]).mean() > 0.95
    names = {"054": "window", "090": "door", "126": "stairs"}
    renamed = fitted([names[view] for view in labels["view"][training]])
    again = renamed.transform(rows[~training]).reshape(features.shape)[:, [2, 0, 1]]
    assert abs(again) == pytest.approx(abs(features), abs=0.02)


def test_a_model_from_pickles_enrols_and_identifies_other_people_from_raw_frames():
    for folder in SAMPLE.glob("00[1-5]/nm-0[1-2]/*"):
        frames = np.array([iio.imread(path) for path in sorted(folder.iterdir())])
        target = Path("pickled", *folder.parts[-3:])
        target.mkdir(parents=True)
        (target / "walk.pkl").write_bytes(pickle.dumps(aligned(frames)))
    run("fit pickled --method crossview --train subject=1-5 -o m.h5")
    run(
        "project",
        SAMPLE,
        "--select 'subject=6-10 take=1-2 condition=nm view=54' --model m.h5 -o e.h5",
    )
    asked = [SAMPLE / f"{subject:03}/nm-05/090" for subject in range(6, 11)]
    summary = json.loads(
        run("identify", *asked, "--enrolled e.h5 --model m.h5 --format json").stdout
    )
    assert sum(row["match"] == row["sequence"].split("/")[-3] for row in summary["sequences"]) >= 4


def test_it_takes_ready_made_pictures_and_is_suggested_where_it_helps(sample_templates):
    run("templates", sample_templates, f"--select '{SOME_WALKS}' -o t.h5")
    assert across(evaluate("t.h5", UNSEEN, "--method crossview")) > 0.7
    assert run("evaluate t.h5", UNSEEN).stderr.count("crossview") == 1
    for options in ("--select view=90 " + UNSEEN, "", UNSEEN + " --method robust"):
        assert run("evaluate t.h5", options).stderr == ""


def test_a_motion_template_is_not_mistaken_for_a_picture(motion):
    for options in ("", "--method han-bhanu", "--method lda --gabor"):
        assert "--method crossview" in refused("evaluate", motion.name, options, status=2)
    (picture,) = motion.as_pictures(motion.array()[:1])
    # The head is narrow, so the top corners hold no edges.
    assert picture.shape == (64, 44) and picture[:6, [0, -1]].max() < 0.1 * picture[:6].max()


def test_the_seed_reaches_the_start_of_crossviews_iteration(monkeypatch):
    scatter, seeds = np.diag(np.linspace(1, 2, 30)), set()
    assert not np.allclose(leading_span(scatter, 3, 0), leading_span(scatter, 3, 1))
    monkeypatch.setattr(crossview, "leading_span", lambda *a: seeds.add(a[2]) or leading_span(*a))
    rows, subjects = clusters(shape=(32, 22))
    gaitcli.CrossView(seed=5).fit(rows.clip(0, 1), subjects)
    assert seeds == {5}
