"""The shortcuts of leave-one-out stay right when the pool also holds degraded probes."""

import numpy as np
import pytest

import gaitcli
from gaitcli.methods import METHODS


@pytest.mark.parametrize("method", ["lda", "dlda", "2dlda", "robust"])
def test_degraded_probes_meet_the_models_of_plain_refits(method, small, monkeypatch):
    options = {"method": method, "protocol": "leave-one-out", "degrade": "hide=0.7-1"}
    options |= {"size": "32x22", "select": "condition=nm take=1-2", "jobs": 1, "quiet": True}
    quick = gaitcli.evaluate(small, **options).runs[0].trials
    monkeypatch.setattr(METHODS[method], "for_refits", lambda self, pool: pool)
    plain = gaitcli.evaluate(small, **options).runs[0].trials

    assert np.array_equal(quick["rank"], plain["rank"]) and (plain["rank"] > 0).all()
    assert quick["mate_distance"] == pytest.approx(plain["mate_distance"], rel=1e-3)
