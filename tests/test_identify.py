"""Turning strangers away, and running a lab."""

import json
import os
import shutil
from math import log
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLE, as_data, clusters, refused, run, save, walk
from test_docs import blocks, shell

import gaitcli
from gaitcli.pipeline.strangers import least_margin


@pytest.mark.parametrize("count", [900, 20_000])
def test_the_least_margin_lets_in_the_share_that_was_asked_for(count):
    random = np.random.default_rng(0)
    least = least_margin(random.exponential(0.3, count), count // 4, 0.01, None)
    assert (random.exponential(0.3, 200_000) > least).mean() == pytest.approx(0.01, rel=0.5)


def test_a_usual_margin_steadies_a_small_lab_but_does_not_overrule_it():
    assert least_margin(np.full(9, 0.2), 3, 0.01, 0.1) == pytest.approx(3.6 / 33 * log(100))
    assert least_margin(np.full(9, 0.8), 3, 0.01, 0.1) == pytest.approx(0.4 * log(100))


def test_the_threshold_comes_from_models_that_have_not_seen_the_stranger():
    rows, subjects = clusters(8, 4, spread=0.15)
    enrolled, margins = as_data(rows, subjects), []
    for stranger in range(8):
        known = subjects != stranger
        features = gaitcli.LDA().fit(rows[known], subjects[known]).transform(rows)
        features /= np.linalg.norm(features, axis=1, keepdims=True)
        for distances in 1 - features[~known] @ features.T:
            nearest = sorted(distances[subjects == s].min() for s in range(8) if s != stranger)
            margins.append(min(log(nearest[1] / nearest[0]), log(10)))
    expected = 0.05 ** np.mean(margins)
    model = gaitcli.fit(enrolled, method="lda")
    for given in ({"method": "lda"}, {"model": model}):
        found = gaitcli.identify(enrolled, enrolled=enrolled, fpir=0.05, **given).summary
        assert found["threshold"] == pytest.approx(expected, rel=1e-3)
        assert found["calibration"] == {"people": 8, "walks": 31, "too_few": False}
    features = gaitcli.project(enrolled, model)
    with pytest.raises(gaitcli.GaitError, match="give their templates"):
        gaitcli.identify(features, enrolled=features, fpir=0.05)


def test_strangers_are_turned_away_and_too_few_enrolled_are_named(capsys):
    rows, subjects = clusters(30, 4, spread=0.1)
    data = as_data(rows, subjects)
    enrolled = gaitcli.load(data, select="subject=0-14 take=1-3")
    found = gaitcli.identify(data, enrolled=enrolled, select="take=4", method="none", fpir=0.01)
    matches = [own["match"] for own in found.summary["sequences"]]
    assert matches == [*map(str, range(15)), *[None] * 14]
    assert "Too few are enrolled" in capsys.readouterr().err and "Too few" in found.table()
    with pytest.raises(gaitcli.GaitError, match="needs 4 enrolled people"):
        gaitcli.identify(
            data, enrolled=gaitcli.load(data, select="subject=1-3"), method="none", fpir=0.1
        )


def test_a_short_walk_is_not_called_a_stranger(small):
    frames = walk(frames=20, seed=99)
    for name, own in (("glimpse", frames[:2]), ("short", frames[:6]), ("whole", frames)):
        save(f"inbox/{name}", own)
    run("identify inbox --threshold 0 --method none -q -o out.json --enrolled", small)
    found = json.loads(Path("out.json").read_text())["sequences"]
    assert [own["verdict"] for own in found] == ["too short to say"] * 2 + ["no match"]
    assert [(own["frames"], own["cycles"]) for own in found[1:]] == [(6, 0), (20, 1)]
    assert "too short to say" in run("identify inbox/glimpse --enrolled", small).stdout


def test_an_empty_inbox_is_a_quiet_success_only_on_request(small):
    Path("inbox").mkdir()
    assert "holds no pictures" in refused("identify inbox --enrolled", small)
    done = run("identify inbox --allow-empty --method none -o out.csv --enrolled", small)
    assert done.stdout + done.stderr == "" and Path("out.csv").exists()


def test_the_cron_recipe_enrols_identifies_and_removes_a_person():
    for subject, take in np.ndindex(5, 3):
        walks = SAMPLE / f"00{subject + 1}/nm-0{take + 1}/090"
        shutil.copytree(walks, f"lab/people/{'abcde'[subject]}/{take}")
    Path("lab/lab.sh").write_text(*blocks("identify.md", "shell"))
    job = blocks("identify.md", "cron")[0].splitlines()[-1].split(maxsplit=5)[-1]

    def answers_and_mail():
        shutil.copytree(SAMPLE / "002/nm-05/090", "lab/inbox/monday")
        done = shell(job, HOME=os.getcwd())
        [answers] = Path("lab/answers").iterdir()
        [answer] = json.loads(answers.read_text())["sequences"]
        answers.unlink()
        return answer["match"], done.stdout + done.stderr

    assert answers_and_mail() == ("b", "")
    run("fit lab/lab.h5 --method pca -o lab/model.h5")
    shutil.rmtree("lab/people/b")
    match, mail = answers_and_mail()
    assert match is None and "b left lab.h5, but not model.h5" in mail

    held = json.loads(run("info lab/lab.h5 lab/model.h5 --holding b --format json").stdout)
    assert [(own["holds"], own.get("training")) for own in held["files"]] == [
        (False, None),
        (True, 3),
    ]
    stale = run("identify lab/people/a --enrolled lab/lab.h5 --model lab/model.h5 --quiet")
    assert "trained on b, who is not enrolled" in stale.stderr


def test_fpir_on_casia_c(real):
    data = gaitcli.load(real / "casia-c", quiet=True)
    gallery = gaitcli.load(data, select="condition=fn take=0-2")
    accepted, named = [], []
    for seed in (100, 101, 102):
        people = np.random.default_rng(seed).permutation(gallery.catalog.subjects[0])[:15]
        enrolled = gaitcli.load(gallery, select=f"subject={','.join(people)}")
        for own in gaitcli.identify(data, enrolled=enrolled, fpir=0.01).summary["sequences"]:
            subject = own["sequence"][:3]
            if subject not in people:
                accepted.append(own["match"] is not None)
            elif own["sequence"] not in enrolled.catalog.paths:
                named.append(own["match"] == subject)
    assert np.mean(accepted) <= 0.03 and np.mean(named) >= 0.9


def test_two_series_of_frames_in_one_folder_get_an_answer_each(sample_templates):
    os.mkdir("flat")
    for name, subject in (("x", "002"), ("y", "005")):
        for frame in (SAMPLE / subject / "nm-01" / "090").iterdir():
            shutil.copy(frame, f"flat/{name}_{frame.name}")
    table = run("identify flat --top 1 --format csv --enrolled", sample_templates).stdout
    first, second = table.splitlines()[1:]
    assert first.startswith("x,") and ",002," in first
    assert second.startswith("y,") and ",005," in second
