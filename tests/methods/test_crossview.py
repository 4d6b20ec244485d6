"""The motion template and the cross-view method, against slow, literal versions."""

import json
import pickle
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import scipy.linalg
from helpers import SAMPLE, evaluate, read, refused, run, walk
from scipy import ndimage

import gaitcli
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.settings import TemplateSettings
from gaitcli.methods import crossview as views
from gaitcli.methods.crossview import StripSums
from gaitcli.silhouettes.walk import read_walk
from gaitcli.templates.descriptor import MOTION_SHAPE
from gaitcli.templates.motion import motion_template

UNSEEN = "--train subject=1-5 --test subject=6-10"


def aligned(frames, size=(64, 64)):
    found = read_walk(frames, np.arange(len(frames)), TemplateSettings(size=size))
    return np.concatenate([own for own, _ in found.passes])


def literal_cell(frames, angle, band, column):
    """In each frame, the 4-norm of the rising slopes along `angle` in one cell."""
    y, x = np.mgrid[:64, :44]
    dy, dx = (
        y - np.arange(0.5, 64, 2)[:, None, None, None],
        x - np.arange(0.5, 44, 2)[:, None, None],
    )
    along = (np.cos(angle) * dx + np.sin(angle) * dy) / 1.4
    kernels = along * np.exp(-(dx**2 + dy**2) / 2 / 1.4**2) / (1.4**2 * np.sqrt(2 * np.pi))
    slopes = np.tensordot(frames, kernels, ((1, 2), (2, 3))).clip(0)
    down = np.arange(1, 64, 2)[:, None] * 20 / 64 - band - 0.5
    across = np.arange(1, 44, 2) * 6 / 44 - column - 0.5
    weights = np.exp(-(down**2 + across**2) / 2 / 0.4**2)
    return ((slopes**4 * weights).sum((1, 2)) / weights.sum()) ** 0.25


@pytest.mark.parametrize(("direction", "band", "column"), [(0, 16, 2), (7, 13, 3), (2, 1, 2)])
def test_the_motion_template_holds_statistics_of_pooled_edges(direction, band, column):
    frames = aligned(walk(frames=30, size=(180, 240)))
    found = motion_template([frames])
    assert found.shape == MOTION_SHAPE
    heads = [ndimage.center_of_mass(frame[:11])[1] for frame in frames]
    y, x = np.mgrid[:64, :44]
    centred = np.array(
        [
            ndimage.map_coordinates(f / 255, [y, x + c - 21.5], order=1)
            for f, c in zip(frames, heads)
        ]
    )
    edges = literal_cell(centred, direction * np.pi / 6, band, column)
    moving = literal_cell(centred[2::2] - centred[:-2:2], direction * np.pi / 6, band, column)
    short, long = edges[2:] - edges[:-2], edges[5:] - edges[:-5]
    expected = {
        0: edges.mean(), 1: 2 * edges.std(), 6: np.sort(edges)[3], 7: np.sort(edges)[15],
        8: np.sort(edges)[27], 9: 1.5 * np.sort(short)[2], 10: 1.5 * np.sort(short)[25],
        11: 2 * abs(short).mean(), 12: 2 * abs(long).mean(), 13: 2 * moving.mean(),
        14: 3 * moving.std(),
    }  # fmt: skip
    own = found[band, : 15 * 72].reshape(15, 12, 6)[:, direction, column]
    assert edges.mean() > 0.1
    assert own[list(expected)] == pytest.approx(list(expected.values()), abs=0.01)


def test_the_phases_are_legs_open_and_legs_closed():
    template = motion_template([aligned(walk(frames=40, size=(180, 240)))])
    phases = template[18, 2 * 72 : 6 * 72].reshape(4, 12, 6).sum(1)
    outermost = phases[:, [0, -1]].sum(1)
    assert outermost.argmax() == 0 and outermost.argmin() == 2


def test_the_template_hardly_depends_on_the_frames_size_or_on_a_lost_head():
    frames = walk(frames=30, size=(240, 320))
    small, large = aligned(frames), aligned(frames, (128, 88))
    spoiled = np.concatenate([small, np.full((2, 64, 64), 200, np.uint8)])
    template = motion_template([small])
    assert np.allclose(motion_template([spoiled]), template, atol=1e-3)
    assert abs(motion_template([large]) - template).mean() < 0.03 * template.mean()
    assert all(np.isfinite(motion_template([small[:count]])).all() for count in (1, 2, 4))


def test_a_pairs_axes_solve_the_weighted_lda():
    random = np.random.default_rng(0)
    outfits, own_views = np.tile(np.arange(12), 15), np.arange(180) // 60
    owners, weights = np.arange(12) // 2, np.float32([1, 0.3, 0.03])
    rows = (
        random.normal(size=(12, 20))[outfits] + random.normal(size=(180, 20)) + own_views[:, None]
    )
    sums = StripSums.of(Rows.of(np.float32(rows)), own_views, outfits, owners, Machine())
    found = sums.axes(weights, 0.1, 8)

    rows = rows - np.array([rows[own_views == v].mean(0) for v in range(3)])[own_views]
    each, subjects = weights[own_views], owners[outfits]
    means = np.array([np.average(rows[subjects == s], 0, each[subjects == s]) for s in range(6)])
    worn = np.array([np.average(rows[outfits == o], 0, each[outfits == o]) for o in range(12)])
    within = (each[:, None] * (rows - means[subjects])).T @ (rows - means[subjects])
    within += 0.1 * within.trace() / 20 * np.eye(20)
    between = means.T @ means + 0.5 * (worn - means[owners]).T @ (worn - means[owners])
    values, vectors = (own[..., ::-1][..., :8] for own in scipy.linalg.eigh(between, within))
    assert abs(found) == pytest.approx(abs(vectors) * (values / values[0]) ** 0.12, abs=1e-4)


def test_views_are_neighbours_by_their_looks_and_many_are_merged():
    angles = np.radians([0, 300, 60, 180, 120, 240])
    weights = views.neighbour_weights(np.column_stack([np.cos(angles), np.sin(angles)]))
    assert weights[0] == pytest.approx([1, 0.3, 0.3, 0.03, 0.09, 0.09])
    means = np.arange(16).repeat(3)[:, None] + np.tile([0, 0.01, 0.02], 16)[:, None]
    joined = views.merged(np.arange(48), means).reshape(16, 3)
    assert (joined == joined[:, :1]).all() and len(set(joined[:, 0])) == 16


@pytest.fixture(scope="module")
def motion(tmp_path_factory):
    return gaitcli.load(SAMPLE, kind="motion", output=tmp_path_factory.mktemp("motion") / "t.h5")


def across(summary):
    return np.array([probes["rank1_cross_view"] for probes in summary["probes"].values()])


def test_it_goes_through_every_stage_and_its_distance_is_as_defined(motion):
    run("fit", motion.name, "--method crossview", UNSEEN, "-o m.h5")
    run("project", motion.name, "--model m.h5 -o f.h5")
    found = evaluate("f.h5 -o r.h5")
    both = evaluate(SAMPLE, UNSEEN, "--method crossview,robust")["runs"]
    assert [own["template_settings"]["kind"] for own in both] == ["motion", "gei"]
    assert (across(both[0]) == across(found)).all()
    assert across(found).mean() > 0.9

    # The distance by its definition, from the features alone.
    features, names = read("f.h5", "features").astype(float), read("f.h5", "sequence")
    trial = {
        name: read("r.h5", f"runs/0/trials/{name}")[0] for name in ("sequence", "mate_distance")
    }
    probe, distances = features[trial["sequence"]], []
    for take in range(1, 5):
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
    features = method.transform(rows[~training]).reshape(150, 3, 10, -1)
    estimated = np.array(["054", "090", "126"])[features[:, :, 0, -1].argmax(1)]
    assert (estimated == labels["view"][~training]).mean() > 0.95
    names = {"054": "window", "090": "door", "126": "stairs"}
    renamed = fitted([names[view] for view in labels["view"][training]])
    again = renamed.transform(rows[~training]).reshape(features.shape)[:, [2, 0, 1]]
    assert abs(again) == pytest.approx(abs(features), abs=0.02)


def test_a_model_from_pickles_enrols_and_identifies_other_people_from_raw_frames():
    for folder in SAMPLE.glob("00[1-5]/nm-0[1-4]/*"):
        frames = np.array([iio.imread(path) for path in sorted(folder.iterdir())])
        (place := Path("pickled", *folder.parts[-3:])).mkdir(parents=True)
        (place / "walk.pkl").write_bytes(pickle.dumps(aligned(frames)))
    run("fit pickled --method crossview --train subject=1-5 -o m.h5")
    run(
        "project",
        SAMPLE,
        "--select 'subject=6-10 take=1-4 condition=nm view=54' --model m.h5 -o e.h5",
    )
    asked = [SAMPLE / f"{subject:03}/nm-05/090" for subject in range(6, 11)]
    found = json.loads(run("identify", *asked, "--enrolled e.h5 --model m.h5 --format json").stdout)
    assert sum(own["match"] == own["sequence"].split("/")[-3] for own in found["sequences"]) >= 4


def test_it_takes_ready_made_pictures_and_is_suggested_where_it_helps(sample_templates):
    assert across(evaluate(sample_templates, UNSEEN, "--method crossview"))[0] > 0.7
    assert run("evaluate", sample_templates, UNSEEN).stderr.count("crossview") == 1
    for options in ("--select view=90 " + UNSEEN, "", UNSEEN + " --method robust"):
        assert run("evaluate", sample_templates, options).stderr == ""


def test_a_motion_template_is_not_mistaken_for_a_picture(motion):
    for options in ("", "--method han-bhanu", "--method lda --gabor"):
        assert "--method crossview" in refused("evaluate", motion.name, options, status=2)
    (picture,) = motion.as_pictures(motion.array()[:1])
    # The head is narrow, so the top corners hold no edges.
    assert picture.shape == (64, 44) and picture[:6, [0, -1]].max() < 0.1 * picture[:6].max()
