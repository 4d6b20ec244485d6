"""Which sequences a selector picks."""

import numpy as np
import pytest

from gaitcli.core.arrays import texts
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.selectors import parse_selector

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
        ("view>=72", [0, 1, 2]),
        ("view>72", [0, 1]),
        ("view<=72 subject<10.5", [2]),
        ("view<72", [3]),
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
