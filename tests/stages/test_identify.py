"""Naming the enrolled people, turning strangers away, and running a lab."""

import csv
import json
import os
import shutil
from math import exp, log
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    SAMPLE,
    as_data,
    blocks,
    clusters,
    refused,
    run,
    save,
    shell,
    walk,
)

import gaitcli

TOO_FEW = "too few enrolled to say"


def walks_of(people, takes=3, seed=0, shift=0.0, **labels):
    """Features of `people`, who keep their centres. A `shift` stands for another view."""
    centres = np.random.default_rng(0).normal(size=(400, 60))
    subjects = np.repeat(list(people), takes)
    noise = np.random.default_rng([seed, *people]).normal(size=(len(subjects), 60))
    take = seed * 1000 + np.arange(len(subjects))
    rows = centres[subjects] + 0.3 * noise + shift
    return gaitcli.from_arrays(features=rows, subject=subjects, take=take, **labels)


def answers(new, enrolled, **options):
    return gaitcli.identify(new, enrolled=enrolled, **options).summary["sequences"]


def column(sequences, name):
    return [answer[name] for answer in sequences]


def test_identify_ranks_subjects_for_unlabelled_walks(sample_templates):
    for name, path in {"monday": "003/nm-05/090", "x/tuesday": "007/nm-06/054"}.items():
        shutil.copytree(SAMPLE / path, f"new/{name}")
    enrolled = "subject=3-7 condition=nm take=1-2 view=54,90"
    run("templates", sample_templates, f"--select '{enrolled}' -o enrolled.h5")
    run("fit enrolled.h5 --method lda -o m.h5")
    run("project enrolled.h5 --model m.h5 -o f.h5")
    for options in ("enrolled.h5 --method lda", "enrolled.h5 --model m.h5", "f.h5 --model m.h5"):
        result = json.loads(run("identify new --top 3 --format json --enrolled", options).stdout)[
            "sequences"
        ]
        assert [(s["sequence"], s["match"]) for s in result] == [
            ("monday", "003"),
            ("x/tuesday", "007"),
        ]
        distances = [candidate["distance"] for candidate in result[0]["candidates"]]
        assert len(distances) == 3 and distances == sorted(distances)
    strict = f"identify new/monday --enrolled f.h5 --model m.h5 --threshold {distances[0] / 2}"
    assert "no match" in run(strict).stdout
    assert run(strict, "--format csv").stdout.count("\n") == 6
    assert "--model" in refused("identify new --enrolled f.h5", status=2)


def test_identify_tells_folders_of_one_name_apart(small):
    options = "--method none --format json"
    asked = [small / subject / "nm-05" / "090" for subject in ("001", "002")]
    result = json.loads(run("identify", *asked, "--enrolled", small, options).stdout)
    named = {record["sequence"]: record["match"] for record in result["sequences"]}
    assert named == {asked[0].as_posix(): "001", asked[1].as_posix(): "002"}


def test_no_threshold_is_applied_to_features_too_short_to_reject_strangers(small):
    run("templates", small, "--select subject=1-2 -o two.h5")
    command = f"identify {small}/003/nm-01/090 --enrolled two.h5 --method lda"
    assert "no --threshold can" in refused(command, "--threshold 0.001")
    result = json.loads(run(command, "--format json").stdout)
    assert result["sequences"][0]["candidates"][0]["distance"] > 0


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
    person_means = np.bincount(subjects, margins) / np.bincount(subjects)
    expected = exp(-person_means.sum() * (20 ** (1 / 8) - 1))
    model = gaitcli.fit(enrolled, method="lda")
    for given in ({"method": "lda"}, {"model": model}):
        result = gaitcli.identify(enrolled, enrolled=enrolled, fpir=0.05, **given).summary
        assert result["threshold"] == pytest.approx(expected, rel=1e-3)
        assert result["calibration"] == {
            "people": 8,
            "walks": 31,
            "too_few": False,
            "smallest_fpir": 0.016,
        }
    features = gaitcli.project(enrolled, model)
    with pytest.raises(gaitcli.GaitError, match="give their templates"):
        gaitcli.identify(features, enrolled=features, fpir=0.05)


def test_strangers_are_turned_away(capsys):
    rows, subjects = clusters(30, 4, spread=0.1)
    data = as_data(rows, subjects)
    enrolled = gaitcli.load(data, select="subject=0-14 take=1-3")
    result = gaitcli.identify(data, enrolled=enrolled, select="take=4", method="none", fpir=0.01)
    matches = [answer["match"] for answer in result.summary["sequences"]]
    assert matches == [*map(str, range(15)), *[None] * 14]
    assert "Too few" not in capsys.readouterr().err
    with pytest.raises(gaitcli.GaitError, match="needs 4 enrolled people"):
        gaitcli.identify(
            data, enrolled=gaitcli.load(data, select="subject=1-3"), method="none", fpir=0.1
        )


def test_a_small_lab_is_told_once_which_rate_it_supports():
    walks_of(range(7), takes=30).save("lab.h5")
    walks_of([2, 50], takes=1, seed=1).save("new.h5")
    command = "identify new.h5 --enrolled lab.h5 --quiet --fpir"
    done = run(command, "0.01")
    assert done.stdout.count(TOO_FEW) == 2 and "Too few" not in done.stdout
    assert done.stderr.count("Too few") == 1 and "an FPIR of 0.021 or more" in done.stderr
    assert "Too few" in run(command, "0.01", "-o", "out.csv").stderr
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert {(r["verdict"], r["match"], r["threshold"], r["smallest_fpir"]) for r in rows} == {
        (TOO_FEW, "", "", "0.021")
    }
    assert column(answers("new.h5", "lab.h5", fpir=0.021), "match") == ["2", None]


@pytest.mark.parametrize(
    ("options", "at_front", "labelled"),
    [
        ({}, 1, False),
        ({}, 3, True),
        ({"metric": "cosine"}, 2, False),
        ({"metric": "cosine"}, 1, True),
        ({"method": "pca"}, 3, False),
        ({"method": "pca"}, 2, True),
    ],
)
def test_nobody_is_named_at_a_view_that_few_are_enrolled_from(options, at_front, labelled):
    side, front = ({"view": view} if labelled else {} for view in (90, 0))
    lab = [walks_of(range(14), **side), walks_of(range(at_front), 20, seed=1, shift=3, **front)]
    strangers = answers(walks_of(range(50, 70), shift=3), lab, fpir=0.1, **options)
    assert {(a["verdict"], a["match"], a["smallest_fpir"]) for a in strangers} == {
        (TOO_FEW, None, None)
    }
    from_the_side = answers(walks_of(range(14), 1, seed=2), lab, fpir=0.1, **options)
    assert TOO_FEW not in column(from_the_side, "verdict")


def test_a_method_that_learned_to_discount_the_rare_view_keeps_the_rate():
    lab = [walks_of(range(14)), walks_of([0], 20, seed=1, shift=3)]
    names = column(
        answers(walks_of(range(50, 400), 1, shift=3), lab, fpir=0.1, method="lda"), "match"
    )
    assert "0" not in names and names.count(None) >= 0.9 * 350


def test_a_view_supports_the_rate_that_its_own_people_do(capsys):
    lab = [walks_of(range(30)), walks_of(range(5), seed=1, shift=3)]
    new = [walks_of([1], 1, seed=2), walks_of([1], 1, seed=3, shift=3)]
    strict = answers(new, lab, fpir=0.01)
    assert column(strict, "verdict") == ["match", TOO_FEW]
    assert column(strict, "smallest_fpir") == [0.0012, 0.04]
    assert "ask for an FPIR of 0.04" in capsys.readouterr().err
    assert column(answers(new, lab, fpir=0.04), "match") == ["1", "1"]
    strangers = answers(walks_of(range(50, 400), 1, shift=3), lab, fpir=0.05)
    assert column(strangers, "verdict").count("match") <= 0.05 * 350


@pytest.mark.parametrize("label", ["view", "camera", "condition"])
def test_a_label_sets_apart_walks_that_look_like_the_others(label):
    people = {"90": range(1, 12), "090": [12], "72": [0]}
    lab = [walks_of(group, **{label: value}) for value, group in people.items()]
    new = walks_of([0, 12], 1, seed=1)
    assert column(answers(new, lab, fpir=0.01), "verdict") == [TOO_FEW, "match"]


@pytest.mark.parametrize(
    ("labels", "verdict"), [({"view": 90, "condition": "nm"}, "match"), ({"view": 90}, TOO_FEW)]
)
def test_labels_tell_an_unusual_person_from_an_unusual_condition(labels, verdict):
    lab = [walks_of(range(1, 12), **labels), walks_of([0], shift=3, **labels)]
    assert column(answers(walks_of([0], 1, seed=1, shift=3), lab, fpir=0.01), "verdict") == [
        verdict
    ]


def test_a_saved_model_and_its_features_know_of_a_rare_view():
    model = gaitcli.fit(
        [walks_of(range(100, 130)), walks_of(range(100, 130), seed=1, shift=3)], method="pca"
    )
    model.save("model.h5")
    lab = gaitcli.load(walks_of(range(12)), walks_of([0], seed=1, shift=3))
    new = gaitcli.load(walks_of([3], 1, seed=2), walks_of([50], 1, shift=3))
    features = gaitcli.project(lab, model)
    for probes, enrolled in ((new, lab), (new, features), (gaitcli.project(new, model), features)):
        sequences = answers(probes, enrolled, model="model.h5", fpir=0.01)
        assert column(sequences, "verdict") == ["match", TOO_FEW]


def test_a_model_of_other_data_has_not_seen_their_namesakes(capsys):
    rows, subjects = clusters(12, 4, spread=0.1)
    as_data(*clusters(20, 4, seed=1)).save("elsewhere.h5")
    lab, model = as_data(rows, subjects), gaitcli.fit("elsewhere.h5", method="pca")
    renamed = as_data(rows, subjects + 100)
    same, other = (
        gaitcli.identify(data, enrolled=data, model=model, fpir=0.05) for data in (lab, renamed)
    )
    assert same.summary["calibration"]["people"] == 12
    assert same.summary["threshold"] == pytest.approx(other.summary["threshold"])
    assert "not enrolled" not in capsys.readouterr().err
    assert same.summary["trained_on"] == list(model.card.trained_on) != []
    assert f"trained on  {model.card.trained_on[0]}" in same.table()


def test_a_model_has_seen_its_recordings_under_any_name(capsys):
    rows, subjects = clusters(12, 4, spread=0.1)
    model, renamed = (
        gaitcli.fit(as_data(rows, subjects), method="lda"),
        as_data(rows, subjects + 100),
    )
    given, refitted = (
        gaitcli.identify(renamed, enrolled=renamed, fpir=0.05, **options).summary["threshold"]
        for options in ({"model": model}, {"method": "lda"})
    )
    assert given == pytest.approx(refitted)
    assert "not enrolled" not in capsys.readouterr().err


def test_a_short_walk_is_not_called_a_stranger(small):
    frames = walk(frames=20, seed=99)
    for name, count in (("glimpse", 2), ("short", 6), ("whole", 20)):
        save(f"inbox/{name}", frames[:count])
    run("identify inbox --threshold 0 --method none -q -o out.json --enrolled", small)
    result = json.loads(Path("out.json").read_text())["sequences"]
    assert [answer["verdict"] for answer in result] == ["too short to say"] * 2 + ["no match"]
    assert [(answer["frames"], answer["cycles"]) for answer in result[1:]] == [(6, 0), (20, 1)]
    table = run("identify inbox/glimpse --method none --enrolled", small).stdout
    assert "too short to say" in table


def test_an_empty_inbox_is_a_quiet_success_only_on_request(small):
    Path("inbox").mkdir()
    assert "holds no pictures" in refused("identify inbox --enrolled", small)
    done = run("identify inbox --allow-empty --method none -o out.csv --enrolled", small)
    assert done.stdout + done.stderr == "" and Path("out.csv").exists()


def test_the_cron_recipe_enrols_identifies_and_removes_a_person():
    for subject, take in np.ndindex(5, 2):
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
    assert [(file["holds"], file.get("training")) for file in held["files"]] == [
        (False, None),
        (True, 2),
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
        for answer in gaitcli.identify(data, enrolled=enrolled, fpir=0.01).summary["sequences"]:
            subject = answer["sequence"][:3]
            if subject not in people:
                accepted.append(answer["match"] is not None)
            elif answer["sequence"] not in enrolled.catalog.paths:
                named.append(answer["match"] == subject)
    assert np.mean(accepted) <= 0.03 and np.mean(named) >= 0.88


def test_two_series_of_frames_in_one_folder_get_an_answer_each(sample_templates):
    os.mkdir("flat")
    for name, subject in (("x", "002"), ("y", "005")):
        for frame in (SAMPLE / subject / "nm-01" / "090").iterdir():
            shutil.copy(frame, f"flat/{name}_{frame.name}")
    command = "identify flat --top 1 --method none --format csv --enrolled"
    table = run(command, sample_templates).stdout
    first, second = table.splitlines()[1:]
    assert first.startswith("x,") and ",002," in first
    assert second.startswith("y,") and ",005," in second
