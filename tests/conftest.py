import os
from pathlib import Path

# As in the command itself; two test processes with a thread pool each would crawl.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

pytest.register_assert_rewrite("helpers")

from helpers import SAMPLE, run  # noqa: E402

from benchmarks.walkers import write_data_set  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real" in item.fixturenames:
            item.add_marker(pytest.mark.real)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Three subjects, four walks, one view. Tests that change it take a copy."""
    root = tmp_path_factory.mktemp("small") / "walkers"
    write_data_set(root, 3, (90,), ("nm-01", "nm-02", "nm-05", "bg-01"), frames=20)
    return root


@pytest.fixture(scope="session")
def sample_templates(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "templates.h5"
    run("templates", SAMPLE, "--size 64x44 -o", path)
    return path


@pytest.fixture(scope="session")
def real():
    if "GAITCLI_DATA" not in os.environ:
        pytest.skip("GAITCLI_DATA does not name a folder of real data sets")
    return Path(os.environ["GAITCLI_DATA"])
