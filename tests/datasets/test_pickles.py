"""Pickles are read rightly, in little memory, and without running their code."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import info, templates_of, walk
from source_trees import peak_bytes_until

from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.pickles import pickled_arrays


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_of_any_protocol_and_order(protocol):
    frames = np.random.default_rng(0).integers(0, 255, (3, 4, 5), np.uint8)
    transposed = frames.transpose(1, 2, 0).copy().transpose(2, 0, 1)
    by_column = np.asfortranarray(frames)
    for stored in (frames, by_column, transposed, frames.astype(">u2"), list(frames)):
        assert np.array_equal(pickled_arrays(pickle.dumps(stored, protocol))[""], frames)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_opengait_pickles_load_as_aligned_and_never_run_code():
    frames = walk(travel=0, size=(64, 64))
    for subject, stored in (
        ("001", frames),
        ("002", MakesAFolder()),
        ("003", frames.astype(object)),
    ):
        (folder := Path(f"data/{subject}/nm-01/090")).mkdir(parents=True)
        (folder / "090.pkl").write_bytes(pickle.dumps(stored))
    found = templates_of("data --kind agi")
    assert list(found) == ["001/nm-01/090"]
    assert np.allclose(found["001/nm-01/090"], frames.mean(0) / 255, atol=1e-6)
    assert not Path("ran").exists()
    assert {s["reason"] for s in info("made.h5")["skipped"]} == {"not an array of frames"}


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_that_repeats_one_array_is_refused_in_little_memory(protocol):
    content = pickle.dumps([np.zeros((1000, 1000), np.uint8)] * 600, protocol)
    assert peak_bytes_until(GaitError, "repeats", pickled_arrays, content) < 100 << 20


def test_a_pickle_of_endless_small_objects_is_refused():
    content = pickle.EMPTY_LIST * 900_000 + pickle.dumps(np.zeros((2, 2, 2), np.uint8))
    with pytest.raises(UnusableFrameError):
        pickled_arrays(content)
