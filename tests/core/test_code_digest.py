"""The digest that tells a user's template function from an edited one."""

import ast
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from gaitcli.templates.kinds import UserKind

CODE = """
import dataclasses, functools, re, threading
import numpy as np

ROWS, WEIGHTS, NAMES = 16, np.ones(3), {"head", "arms", "legs"}
LOCK, PATTERN = threading.Lock(), re.compile("a+")

@functools.cache
def power():
    return 2

def helper(frames, depth=1):
    return helper(frames, depth - 1) if depth else frames ** power()

@dataclasses.dataclass
class Crop:
    left: int = 4

    @property
    def right(self):
        return 20

    def __call__(self, image):
        return image[:, self.left : self.right]

def scaled(factor):
    return lambda image: factor * image

crop, scale = Crop(5), scaled(7)

def unrelated():
    return 100

@np.errstate(all="ignore")
def kind(frames, floor=0.25, *, top=0):
    "The docstring."
    with LOCK:  # A comment.
        assert PATTERN and "arms" in NAMES and floor not in {"x", "y", "z"}
    image = np.mean(helper(frames), axis=0)[top:ROWS]
    return scale(crop(image)) + sum([weight * floor for weight in WEIGHTS])
"""


def digest_of(code):
    namespace = {"__name__": "__main__"}
    exec(code, namespace)
    return UserKind(namespace["kind"]).digest


@pytest.mark.parametrize(
    "edit",
    [
        "np.mean>np.std",
        "axis=0>axis=1",
        "axis=0>keepdims=0",
        "0.25>0.5",
        "top=0>top=1",
        "= 16>= 17",
        "ones(3)>ones(4)",
        "legs>feet",
        "a+>b+",
        "return 2\n>return 3\n",
        "** power>* power",
        "return 20>return 21",
        "Crop(5)>Crop(6)",
        "scaled(7)>scaled(8)",
        "weight * floor>weight + floor",
    ],
)
def test_an_edit_to_whatever_the_function_uses_changes_the_digest(edit):
    assert digest_of(CODE.replace(*edit.split(">"))) != digest_of(CODE)


@pytest.mark.parametrize("edit", ["100>101", "A comment.>Two\n# lines.", "The docstring>Another"])
def test_other_edits_leave_the_digest(edit):
    assert digest_of(CODE.replace(*edit.split(">"))) == digest_of(CODE)


def test_the_digest_is_the_same_in_any_process_however_the_function_is_given(in_scratch_folder):
    Path("far").mkdir()
    for name in ("mine.py", "far/other.py"):
        Path(name).write_text(CODE)
    program = (
        "from gaitcli.templates.kinds import UserKind; import mine, numpy\n"
        "mine.kind(numpy.ones((2, 30, 30)))\n"
        "for given in 'far/other.py:kind', 'mine:kind', mine.kind: print(UserKind(given).digest)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "5"}
    shown = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert shown.split() == [digest_of(CODE)] * 3
    # A notebook compiles the imports apart from the function.
    cells = {"__name__": "__main__"}
    for statement in ast.parse(CODE).body:
        exec(ast.unparse(statement), cells)
    assert UserKind(cells["kind"]).digest == digest_of(CODE)


def test_the_arguments_of_a_partial_count():
    digests = [UserKind(partial(np.quantile, q=q, axis=0)).digest for q in (0.5, 0.5, 0.9)]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    "code",
    [
        "import tools\ndef kind(frames): return tools.used(frames)",
        "def kind(frames):\n from tools import used\n return used(frames)",
    ],
)
def test_of_another_module_of_the_users_what_is_used_counts(code, in_scratch_folder, monkeypatch):
    digests = []
    for used, unused in ((1, 1), (1, 2), (2, 2)):
        folder = Path(f"v{used}{unused}").resolve()
        folder.mkdir()
        (folder / "tools.py").write_text(f"def used(x): return x * {used}\nUNUSED = {unused}")
        monkeypatch.syspath_prepend(folder)
        digests.append(digest_of(code))
        del sys.modules["tools"]
    assert digests[0] == digests[1] != digests[2]


def test_a_path_beside_the_file_moves_with_it(in_scratch_folder):
    code = "from pathlib import Path\nMASK = Path(__file__).with_name('{}')\nkind = lambda f: MASK"
    for folder, mask in zip("abc", "xxy"):
        Path(folder).mkdir()
        Path(folder, "my.py").write_text(code.format(mask))
    first, moved, edited = (UserKind(f"{folder}/my.py:kind").digest for folder in "abc")
    assert first == moved != edited
