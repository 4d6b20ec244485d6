"""When two spellings are one label."""

import pytest

from gaitcli.core.labels import canonical


@pytest.mark.parametrize(
    ("same", "other"),
    [
        (["090", "90", " 90 ", "90.0", "９０"], "900"),
        (["NM-01", "nm-1", "Nm-001."], "nm-10"),
        (["0", "000", "0.00"], ""),
        (["1.05", "01.050"], "1.5"),
        (["Zoë  Li", "zoe\u0308 li"], "Zoe Li"),
    ],
)
def test_when_labels_are_the_same(same, other):
    assert len(set(map(canonical, same))) == 1
    assert canonical(other) != canonical(same[0])
