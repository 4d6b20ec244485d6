"""The names of runs, and which runs of a sweep make one curve."""

from dataclasses import replace

import numpy as np
import pytest

import gaitcli
from gaitcli.evaluation.comparison import curve_names, run_names, swept_settings


@pytest.fixture(scope="module")
def make():
    """Makes the `RunInfo` of an LDA on GEIs, with changes."""
    data = gaitcli.from_arrays(features=np.eye(4), subject=[0, 0, 1, 1], take=[0, 1, 0, 1])
    base = gaitcli.evaluate(data, jobs=1).runs[0].info

    def info(templates=None, settings=None, method="lda", **changes):
        templates = base.template_settings | {"kind": "gei"} | (templates or {})
        settings = {"method": method} | (settings or {})
        changes |= {"template_settings": templates, "method_settings": settings}
        return replace(base, method=method, **changes)

    return info


def test_a_name_holds_only_what_sets_the_run_apart(make):
    sizes = [make({"size": [n, 22], "window": [n, n]}) for n in (32, 64)]
    assert run_names(sizes) == ["lda size=32x22", "lda size=64x22"]
    steps = [make({"frame_step": n}) for n in (1, 2)]
    assert run_names(steps) == ["lda frame-step=1", "lda frame-step=2"]
    own = [make({"param": {"low_cut": n, "same": 1}}, {"param": {"k": 3}}) for n in (1, 2)]
    assert run_names(own) == ["lda low_cut=1", "lda low_cut=2"]
    hidden = [make(), make(degrade={"hide": "0.5-1"})]
    assert run_names(hidden) == ["lda", "lda hide=0.5-1"]
    chains = [make(method="2dpca+2dlda", components=each) for each in ("20+10", [20, 5])]
    assert run_names(chains) == ["2dpca+2dlda 20+10", "2dpca+2dlda 20+5"]


def test_a_parameter_and_a_degradation_of_one_name_stay_apart(make):
    runs = [make(settings={"param": {"step": n}}, degrade={"step": 3 - n}) for n in (1, 2)]
    assert run_names(runs)[0] == "lda param.step=1 degrade.step=2"
    assert swept_settings(runs) == ["param.step", "degrade.step"]


def test_a_parameter_of_both_a_template_and_a_method_is_one_setting(make):
    runs = [make({"param": {"k": n}}, {"k": n, "size": -n}) for n in (1, 2)]
    assert run_names(runs) == ["lda k=1 size=-1", "lda k=2 size=-2"]
    assert swept_settings(runs) == ["param.k", "param.size"]


def test_a_fused_run_has_none_of_the_settings_of_its_first_part(make):
    assert run_names([make(components=5), make(components=5, fused=["a"])]) == ["lda 5", "fused"]
    runs = [
        make({"size": [n, n]}, components=n, degrade={"frames": n}, fused=["a"]) for n in (4, 8)
    ]
    assert run_names(runs) == ["fused frames=4", "fused frames=8"]
    assert swept_settings(runs) == ["degrade.frames"]
    assert curve_names(runs, ["data"] * 2, "degrade.frames") == ["fused"] * 2


def test_what_tuning_chose_is_named_only_where_nothing_else_differs(make):
    tuned = [
        make(
            settings={"param": {"k": n}}, components=n, tuned={"chosen": {"k": n, "components": n}}
        )
        for n in (4, 8)
    ]
    assert run_names(tuned) == ["lda tuned k=4 components=4", "lda tuned k=8 components=8"]
    runs = [replace(run, degrade={"frames": n}) for run, n in zip(tuned, (10, 20))]
    assert run_names(runs) == ["lda tuned frames=10", "lda tuned frames=20"]
    assert swept_settings(runs) == ["degrade.frames"]
    assert curve_names(runs, ["data"] * 2, "degrade.frames") == ["lda tuned"] * 2


def test_files_share_a_curve_if_they_give_different_points_on_the_same_data(make):
    runs = [make(file=f"{n}.h5", degrade={"frames": n}) for n in (4, 8)] + [make(file="all.h5")]
    assert curve_names(runs, ["data"] * 3, "degrade.frames") == ["lda", "lda", "lda degrade=off"]
    apart = ["lda file=4.h5", "lda file=8.h5"]
    assert curve_names(runs[:2], ["data", "other"], "degrade.frames") == apart
    twins = [runs[0], replace(runs[0], file="8.h5")]
    assert curve_names(twins, ["data"] * 2, "degrade.frames") == apart
