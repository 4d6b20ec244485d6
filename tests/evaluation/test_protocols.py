import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLE, clusters, evaluate, read, refused, run, templates_file
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from gaitcli.core.arrays import texts
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.selectors import parse_selector
from gaitcli.evaluation.protocol import built_in_protocols, named_protocol, protocol_from

LABELS = {
    "subject": texts(["001", "002", "010", "a b", "x-1"]),
    "view": texts(["090", "090", "072", "000", ""]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("view=90", [0, 1]),
        ("subject=01-02,10 view!=72", [0, 1]),
        ("subject=1-10/9", [0, 2]),
        ("subject=0*0, x-1", [2, 4]),
        ("subject='a b'", [3]),
        ("view = 0", [3]),
        ("", [0, 1, 2, 3, 4]),
    ],
)
def test_selectors(text, expected):
    selector = parse_selector(text)
    assert np.flatnonzero(selector.select(LABELS)).tolist() == expected
    assert parse_selector(str(selector)) == selector


def test_faulty_selectors_say_what_is_there():
    for text in ("view=91", "view!=91"):
        with pytest.raises(GaitError, match="view is 000, 072, 090"):
            parse_selector(text).select(LABELS)
    with pytest.raises(GaitError, match="the labels are subject, view"):
        parse_selector("angle=1").select(LABELS)
    for text in ("view", "view=", "view=1,subject=2", "view==1"):
        with pytest.raises(UsageError):
            parse_selector(text)


@pytest.mark.parametrize("name", built_in_protocols())
def test_a_protocol_survives_being_carried_in_a_file(name):
    protocol = named_protocol(name)
    assert protocol_from(json.loads(json.dumps(protocol.record())), name) == protocol


@pytest.mark.parametrize(
    ("name", "method"), [("robust", ""), ("2dlda", "--gabor --components 8"), ("none", "")]
)
def test_the_chain_prints_what_the_single_command_prints(sample_templates, name, method):
    run("fit", sample_templates, f"--method {name} {method} -o m.h5")
    run("project", sample_templates, "--model m.h5 -o f.h5")
    single = run("evaluate", SAMPLE, f"--size 64x44 --method {name} {method}").stdout
    assert single.startswith("sample_data: 10 subjects, protocol casia-b\n")
    assert "meant for 124 subjects" in single
    assert run("evaluate f.h5 -o r.h5").stdout == single
    assert run("evaluate", SAMPLE, "--model m.h5").stdout == single
    assert run("evaluate r.h5").stdout == single


def test_the_view_table_is_each_view_against_each_with_the_gallery_views_own_model(
    sample_templates,
):
    found = evaluate(sample_templates, "--method lda")["probes"]["cl"]
    alone = evaluate(
        sample_templates,
        "--method lda --gallery 'condition=nm take=1-4 view=54' --probe 'p:condition=cl view=90'",
    )
    assert found["table"]["hits"][1][0] == alone["probes"]["p"]["hits"]
    rates = np.array(found["table"]["rank1"])
    assert found["rank1_same_view"] == pytest.approx(rates.diagonal().mean())
    assert found["rank1_cross_view"] == pytest.approx(rates[~np.eye(3, dtype=bool)].mean())


def test_empty_cells_stay_out_of_means(sample_templates):
    found = evaluate(sample_templates, "--method none --select sequence!=*/cl-*/090,*/bg-*")[
        "probes"
    ]
    assert found["cl"]["table"]["rank1"][1] == [None] * 3
    rates = np.array(found["cl"]["table"]["rank1"], float)
    assert found["cl"]["rank1_same_view"] == pytest.approx(np.nanmean(rates.diagonal()))
    assert (found["bg"]["rank1"], found["bg"]["count"]) == (None, 0)


def test_a_model_that_saw_the_test_subjects_at_the_probes_view_gives_no_cross_view_figure(
    sample_templates,
):
    run("fit", sample_templates, "--method lda --train 'condition=nm take=1-4' -o m.h5")
    found = evaluate(sample_templates, "--model m.h5")["probes"]["bg"]
    assert found["rank1_cross_view"] is None and found["rank1_same_view"] > 0.5
    assert found["count"] == 60
    assert "saw test subjects" in run("evaluate", sample_templates, "--model m.h5").stdout


def test_probes_that_trained_the_model_are_refused_wherever_they_have_moved(small):
    run("fit", small, "--method lda --train condition=nm -o m.h5")
    shutil.copytree(small, "moved")
    for subject in Path("moved").iterdir():
        subject.rename(f"moved/1{subject.name}")
    for source in (small, "moved"):
        assert "trained on 3 probe sequences" in refused("evaluate", source, "--model m.h5")
    assert "trained on" in refused("evaluate", small, "--train condition=nm")
    # The same paths with other content are other walks.
    assert (
        evaluate(SAMPLE, "--select 'subject=1-3 view=90' --model m.h5")["probes"]["nm"]["count"]
        == 6
    )


def test_a_copy_is_never_its_originals_match():
    rows, subjects = clusters(4, 3, spread=5)
    rows[1] = rows[0]
    templates_file("t.h5", rows, subjects)
    found = evaluate("t.h5 --method pca --gallery take=1 --probe p:take=2")["probes"]["p"]
    assert (found["count"], found["copies_of_training"]) == (3, 1)
    for options in ("--method pca", "--method none", "--method none --gallery '' --probe all:"):
        run("evaluate t.h5 -o r.h5", options)
        assert read("r.h5", "runs/0/trials/best_distance").min() > 1


def test_leave_one_out_refits_as_scikit_learn_does():
    rows, subjects = clusters(8, 5, spread=0.7)
    templates_file("t.h5", rows, subjects)
    model = make_pipeline(PCA(6, svd_solver="full"), KNeighborsClassifier(1))
    expected = cross_val_score(model, rows.reshape(39, -1), subjects, cv=LeaveOneOut())
    run("evaluate t.h5 --protocol leave-one-out --method pca --components 6 -o r.h5")
    assert 0 < expected.mean() < 1
    assert ((read("r.h5", "runs/0/trials/rank") == 1) == expected).all()


def test_a_model_of_every_row_is_refused_with_the_command_to_use():
    templates_file("t.h5", *clusters())
    run("fit t.h5 --method pca --components 5 --protocol leave-one-out -o m.h5")
    command = refused("evaluate t.h5 --model m.h5").partition("run: gaitcli ")[2]
    assert shlex.split(command)[:6] == ["evaluate", "t.h5", "--method", "pca", "--components", "5"]
    assert "refitted without each probe" in run(command).stdout


def test_leave_one_out_within_a_view(sample_templates):
    options = "--method lda --select 'condition=nm subject=1-5{}' --protocol leave-one-out"
    table = evaluate(sample_templates, options.format("") + "-by-view -o r.h5")["probes"]["all"][
        "table"
    ]
    assert table["count"] == (30 * np.eye(3)).tolist()
    evaluate(sample_templates, options.format(" view=90"), "-o alone.h5")
    within, alone = (read(name, "runs/0/trials/mate_distance") for name in ("r.h5", "alone.h5"))
    assert np.allclose(within[1::3], alone, atol=1e-5)


def test_repeated_splits_are_seeded_and_give_mean_and_deviation():
    templates_file("t.h5", *clusters(8, 5, spread=0.8))
    command = "t.h5 --method lda --per-subject 2 --repeats 6"
    found = evaluate(command)
    figures, rates = found["probes"]["all"], found["probes"]["all"]["rank1_by_repeat"]
    assert (figures["count"], found["training"]["sequences"]) == (6 * 23, 16)
    assert (figures["rank1"], figures["rank1_deviation"]) == pytest.approx(
        (np.mean(rates), np.std(rates, ddof=1))
    )
    assert evaluate(command) == found
    assert evaluate(command, "--seed 1")["probes"]["all"]["rank1_by_repeat"] != rates
    assert " ± " in run("evaluate", command).stdout
    assert "leaves no probe" in refused("evaluate t.h5 --per-subject 5")


def test_a_users_protocol_with_subject_lists(sample_templates):
    Path("own").mkdir()
    Path("own/split.json").write_text(
        json.dumps({"TRAIN_SET": ["001", "002", "003"], "TEST_SET": list(range(4, 11))})
    )
    Path("own/few.txt").write_bytes("004\r\n\r\n005, 6\r\n".encode("utf-8-sig"))
    text = """
        split_file = "split.json"
        gallery = "condition=nm subject=@few.txt"
        axis = "view"
        [probes]
        bags = "condition=bg"
    """
    Path("own/p.toml").write_text(text)
    found = evaluate(sample_templates, "--method lda --protocol own/p.toml")
    assert (found["training"]["subjects"], found["gallery"]["subjects"]) == (3, 3)
    assert (found["probes"]["bags"]["count"], found["probes"]["bags"]["no_mate"]) == (54, 72)
    run("fit", sample_templates, "--method lda --protocol own/p.toml -o m.h5")
    Path("p.toml").write_text(text.replace("axis", "axes"))
    assert "unknown key 'axes'" in refused("evaluate", sample_templates, "--protocol p.toml")
    shutil.rmtree("own")
    assert evaluate(sample_templates, "--model m.h5") == found


def test_a_sweep_gives_what_single_runs_give():
    templates_file("t.h5", *clusters(6, 5, spread=0.9))
    split = "t.h5 --gallery take=1-3 --probe p:take=4-5"
    sweep = f"{split} --method pca,2dpca,2dlda,dlda --components 2,6"
    runs = evaluate(sweep)["runs"]
    assert [found["feature_length"] for found in runs] == [2, 6, 18, 54, 14, 42, 2, None]
    for found in runs[:-1:2]:
        alone = evaluate(split, f"--method {found['method']} --components 2")["probes"]["p"]
        assert (found["probes"]["p"]["cmc"], found["probes"]["p"]["eer"]) == (
            alone["cmc"],
            alone["eer"],
        )
    assert ["dlda", "6", "-", "-"] in [
        line.split() for line in run("evaluate", sweep).stdout.splitlines()
    ]


def test_results_side_by_side_have_paired_intervals(sample_templates):
    rates = [
        evaluate(sample_templates, f"--method {m} -o {m}.h5")["probes"]["cl"]
        for m in ("none", "robust")
    ]
    shutil.copy("none.h5", "again.h5")
    found = {
        (d["second"], d["probes"]): d
        for d in evaluate("none.h5 robust.h5 again.h5")["differences"]
        if d["first"] == 0
    }
    gain = found[1, "cl"]
    assert gain["rank1_same_view"] == pytest.approx(
        rates[1]["rank1_same_view"] - rates[0]["rank1_same_view"]
    )
    assert 0 < gain["rank1_interval"][0] < gain["rank1"] < gain["rank1_interval"][1]
    assert found[2, "cl"]["rank1_interval"] == [0, 0]
    assert "Paired differences" in run("evaluate none.h5 robust.h5").stdout


def test_identify_ranks_subjects_for_unlabelled_walks(sample_templates):
    for name, walk in {"monday": "003/nm-05/090", "x/tuesday": "007/nm-06/054"}.items():
        shutil.copytree(SAMPLE / walk, f"new/{name}")
    run("templates", sample_templates, "--select 'condition=nm take=1-4' -o enrolled.h5")
    run("fit enrolled.h5 -o m.h5")
    run("project enrolled.h5 --model m.h5 -o f.h5")
    for options in ("enrolled.h5", "enrolled.h5 --model m.h5", "f.h5 --model m.h5"):
        found = json.loads(run("identify new --top 3 --format json --enrolled", options).stdout)[
            "sequences"
        ]
        assert [(s["sequence"], s["match"]) for s in found] == [
            ("monday", "003"),
            ("x/tuesday", "007"),
        ]
        distances = [candidate["distance"] for candidate in found[0]["candidates"]]
        assert len(distances) == 3 and distances == sorted(distances)
    strict = f"identify new/monday --enrolled f.h5 --model m.h5 --threshold {distances[0] / 2}"
    assert "no match" in run(strict).stdout
    assert run(strict, "--format csv").stdout.count("\n") == 6
    assert "--model" in refused("identify new --enrolled f.h5", status=2)


def test_selectors_of_every_sequence_survive_in_files():
    templates_file("t.h5", *clusters())
    Path("p.toml").write_text("name = ''\ngallery = '*'\ntrain = '*'\n[probes]\nall = 'take=1'\n")
    run("templates t.h5 --protocol p.toml -o carried.h5")
    found = evaluate("carried.h5 --method none")
    assert found["protocol"]["train"] == found["protocol"]["gallery"] == ""
    assert found["probes"]["all"]["count"] == 6


def test_identify_tells_folders_of_one_name_apart(small):
    asked = [small / subject / "nm-05" / "090" for subject in ("001", "002")]
    found = json.loads(run("identify", *asked, "--enrolled", small, "--format json").stdout)
    named = {record["sequence"]: record["match"] for record in found["sequences"]}
    assert named == {asked[0].as_posix(): "001", asked[1].as_posix(): "002"}


def test_a_results_file_gives_other_ranks_than_it_was_written_with():
    templates_file("t.h5", *clusters(spread=2))
    direct = evaluate("t.h5 --method none --ranks 2,3")
    run("evaluate t.h5 --method none -o r.h5")
    assert evaluate("r.h5 --ranks 2,3") == direct
    assert "rank 3" in run("evaluate r.h5 --ranks 2,3").stdout


@pytest.mark.parametrize(
    "split",
    [
        "--per-subject 2 --repeats 2",
        "--gallery take=1-4 --probe p:take=5-6 --axis view --train 'take=1-4 view=90'",
    ],
)
def test_rows_kept_on_disk_and_galleries_in_turn_give_the_same_ranks(sample_templates, split):
    rows, takes, views = (read(sample_templates, name) for name in ("templates", "take", "view"))
    walks = {"take": takes * 2, "view": views * 2}
    subjects = [f"{s}{twin}" for twin in "ab" for s in read(sample_templates, "subject")]
    templates_file("t.h5", [*rows, *rows**2], subjects, **walks)
    held, stored = (
        next(iter(evaluate("t.h5", split, "--memory", memory)["probes"].values()))
        for memory in ("1G", "64M")
    )
    assert 0.1 < held["rank1"] < 0.97
    assert stored["cmc"] == pytest.approx(held["cmc"], abs=0.003)


def test_a_view_with_one_enrolled_subject_stays_empty_in_the_chain_too(sample_templates):
    lone = "--select sequence=001/*,*/090,*/126"
    run("templates", sample_templates, lone, "-o t.h5")
    run("fit t.h5 --method lda -o m.h5")
    found = evaluate("t.h5 --method lda")
    assert found == evaluate("t.h5 --model m.h5")
    assert found["galleries_of_one_subject"] == ["054"]
    assert found["probes"]["nm"]["table"]["count"] == [[0, 2, 2], [0, 20, 20], [0, 20, 20]]


def test_an_unknown_key_in_a_split_file_is_refused(sample_templates):
    Path("s.json").write_text(json.dumps({"TRAIN_SET": ["001"], "TEST-SET": ["002"]}))
    assert "unknown key 'TEST-SET'" in refused("evaluate", sample_templates, "--split s.json")


@pytest.mark.parametrize(
    "twice", ["--select view=90 --select take=1", "--method m:C --param n=1 --param n=2"]
)
def test_what_is_given_twice_is_refused(sample_templates, twice):
    assert "given twice" in refused("evaluate", sample_templates, twice, status=2)


@pytest.mark.parametrize(
    ("subjects", "is_whole"), [(range(75, 125), True), (range(75, 124), False)]
)
def test_a_networks_test_set_is_the_whole_benchmark(subjects, is_whole):
    labels = np.repeat(subjects, 2)
    np.savez(
        "e.npz",
        features=np.random.default_rng(0).normal(size=(len(labels), 8)),
        subject=labels,
        condition=["nm"] * len(labels),
        take=[1, 5] * len(subjects),
        view=[90] * len(labels),
    )
    text = run("evaluate e.npz --protocol casia-b-lt").stdout
    assert ("do not compare" not in text) == is_whole


def test_ou_mvlp_needs_no_training_subjects():
    subjects, takes = np.repeat([2, 4, 10307], 2), [0, 1] * 3
    features = subjects[:, None] + np.random.default_rng(0).normal(0, 0.01, (6, 8))
    np.savez("e.npz", features=features, subject=subjects, take=takes, view=[90] * 6)
    assert evaluate("e.npz --protocol ou-mvlp")["probes"]["all"]["hits"] == 3
