"""Making small trees of files, and finding the sequences in them."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from gaitcli.compute.machine import Machine
from gaitcli.datasets.layouts import named_layout
from gaitcli.datasets.scan import find_sequences


def find(source, layout=None, kind=None, labelled=True):
    return find_sequences(Path(source), layout and named_layout(layout), kind, Machine(), labelled)


def unread(source, *arguments):
    return {skip.path: skip.reason for skip in find(source, *arguments).unmatched}


def touch(*paths, content=b""):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def folders(*paths):
    touch(*(f"{path}/{frame}.png" for path in paths for frame in (1, 2, 3)))


def assert_same(found, expected):
    assert list(found) == list(expected)
    assert all(np.array_equal(found[name], expected[name]) for name in expected)


def peak_bytes_until(error, message, function, *arguments):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
