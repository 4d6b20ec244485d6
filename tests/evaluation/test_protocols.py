"""Protocols, their files, and the folds that they give."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import as_data, clusters, evaluate, read, refused, run, templates_file
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from gaitcli.core.errors import GaitError
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import built_in_protocols, named_protocol, protocol_from


@pytest.mark.parametrize("name", built_in_protocols())
def test_a_protocol_survives_being_carried_in_a_file(name):
    protocol = named_protocol(name)
    assert protocol_from(json.loads(json.dumps(protocol.record())), name) == protocol


def test_the_view_table_is_each_view_against_each_with_the_gallery_views_own_model(
    sample_templates,
):
    result = evaluate(sample_templates, "--method lda")["probes"]["cl"]
    alone = evaluate(
        sample_templates,
        "--method lda --gallery 'condition=nm take=1-4 view=54' --probe 'p:condition=cl view=90'",
    )
    assert result["table"]["hits"][1][0] == alone["probes"]["p"]["hits"]
    rates = np.array(result["table"]["rank1"])
    assert result["rank1_same_view"] == pytest.approx(rates.diagonal().mean())
    assert result["rank1_cross_view"] == pytest.approx(rates[~np.eye(3, dtype=bool)].mean())


def test_empty_cells_stay_out_of_means(sample_templates):
    result = evaluate(sample_templates, "--method none --select sequence!=*/cl-*/090,*/bg-*")[
        "probes"
    ]
    assert result["cl"]["table"]["rank1"][1] == [None] * 3
    rates = np.array(result["cl"]["table"]["rank1"], float)
    assert result["cl"]["rank1_same_view"] == pytest.approx(np.nanmean(rates.diagonal()))
    assert (result["bg"]["rank1"], result["bg"]["count"]) == (None, 0)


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
    result = evaluate(command)
    figures, rates = result["probes"]["all"], result["probes"]["all"]["rank1_by_repeat"]
    assert (figures["count"], result["training"]["sequences"]) == (6 * 23, 16)
    assert (figures["rank1"], figures["rank1_deviation"]) == pytest.approx(
        (np.mean(rates), np.std(rates, ddof=1))
    )
    assert evaluate(command) == result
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
    result = evaluate(sample_templates, "--method lda --protocol own/p.toml")
    assert (result["training"]["subjects"], result["gallery"]["subjects"]) == (3, 3)
    assert (result["probes"]["bags"]["count"], result["probes"]["bags"]["no_mate"]) == (54, 72)
    run("fit", sample_templates, "--method lda --protocol own/p.toml -o m.h5")
    Path("p.toml").write_text(text.replace("axis", "axes"))
    assert "unknown key 'axes'" in refused("evaluate", sample_templates, "--protocol p.toml")
    shutil.rmtree("own")
    assert evaluate(sample_templates, "--model m.h5") == result


def test_selectors_of_every_sequence_survive_in_files():
    templates_file("t.h5", *clusters())
    Path("p.toml").write_text("name = ''\ngallery = '*'\ntrain = '*'\n[probes]\nall = 'take=1'\n")
    run("templates t.h5 --protocol p.toml -o carried.h5")
    result = evaluate("carried.h5 --method none")
    assert result["protocol"]["train"] == result["protocol"]["gallery"] == ""
    assert result["probes"]["all"]["count"] == 6


def test_an_unknown_key_in_a_split_file_is_refused(sample_templates):
    Path("s.json").write_text(json.dumps({"TRAIN_SET": ["001"], "TEST-SET": ["002"]}))
    assert "unknown key 'TEST-SET'" in refused("evaluate", sample_templates, "--split s.json")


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


def test_the_same_walks_are_drawn_in_whatever_order_a_source_lists_them():
    catalog = as_data(*clusters()).catalog

    def draws(order):
        plan = Plan(named_protocol("repeated-splits"), catalog.take(order))
        return [set(plan.catalog.paths[fold.train]) for fold in plan.folds(learns=True)]

    in_order = draws(np.arange(len(catalog)))
    assert [len(drawn) for drawn in in_order] == [6 * 3] * 10
    assert draws(np.random.default_rng(0).permutation(len(catalog))) == in_order


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"probes": {"a": "*"}}, "needs the key 'gallery'"),
        ({"probes": {"a": "*", "b": "*"}, "galleries": {"a": "*"}}, "needs the key 'gallery'"),
        ({"probes": {"a": "*"}, "galleries": {"b": "*"}}, "'b', which is not in"),
        ({"gallery": "*", "probes": {"axis": "view"}}, "'axis' must stand above"),
        ({"gallery": "*", "repeats": 3}, 'for split = "repeated" only'),
        ({"gallery": "*", "ranks": [0]}, "whole numbers from 1"),
        ({"gallery": "*", "fit_per_gallery": True}, "needs an axis"),
        ({"split": "repeated", "repeats": 3}, "needs the key 'per_subject'"),
        ({"split": "leave-one-out", "exclude_same": "view"}, "for a fixed split only"),
        ({"split": "random"}, "is not one of"),
    ],
)
def test_a_faulty_protocol_file_is_refused(keys, cause):
    with pytest.raises(GaitError, match=f"^p.toml.*{cause}"):
        protocol_from({"name": "p", **keys}, "p.toml")
