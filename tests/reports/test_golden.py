"""What `evaluate` prints stays as it is, for one run and for a comparison.

After a change that is meant, run these tests with GAITCLI_WRITE_GOLDEN=1 and read the difference.
"""

import json
import os

import numpy as np
import pytest
from helpers import ROOT, printed

GOLDEN = ROOT / "tests" / "golden"
VIEW_TABLE = "--gallery take=1 --probe bag:take=2 --probe coat:take=3 --axis view"
COMMANDS = {
    "one-run": f"walks.npz --method lda --train subject=1-4 --test subject=5-10 {VIEW_TABLE}",
    "comparison": "walks.npz --select view=90 --method pca,lda --components 4 "
    "--gallery 'take=1,2 subject=1-8' --probe late:take=3",
}
OPTIONS = {  # By the ending of the golden file.
    ".txt": "",
    "-all.txt": "--tables all",
    ".json": "--format json",
    ".tex": "--tables all --format latex",
    "-rank1.tex": "--tables rank1 --format latex",
}


@pytest.fixture(autouse=True)
def walks(in_scratch_folder):
    """Templates of ten people, in three takes from two views."""
    random = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change.
    subject, take, view = np.mgrid[1:11, 1:4, 0:180:90].reshape(3, -1)
    templates = random.rand(11, 6, 5)[subject] + 0.55 * random.randn(60, 6, 5)
    np.savez("walks.npz", templates=templates, subject=subject, take=take, view=view)


def rounded(text):
    """JSON with numbers that compare equal within float32's rounding, and without the version."""
    return json.loads(
        text,
        parse_float=lambda number: pytest.approx(float(number), rel=1e-4, abs=1e-6),
        object_hook=lambda record: record | {"gaitcli_version": None},
    )


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("ending", OPTIONS)
def test_the_output_is_the_golden_one(name, ending):
    output = printed("evaluate", COMMANDS[name], OPTIONS[ending])
    golden = GOLDEN / f"{name}{ending}"
    if os.environ.get("GAITCLI_WRITE_GOLDEN"):
        golden.write_text(output, "utf-8")
    if ending == ".json":
        as_printed = json.loads(output, object_hook=lambda r: r | {"gaitcli_version": None})
        assert as_printed == rounded(golden.read_text("utf-8"))
    else:
        assert output == golden.read_text("utf-8")
