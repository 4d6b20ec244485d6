"""Lazy rows give what the same steps give on an array."""

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import RowFile, Rows

VALUES = np.arange(60, dtype=np.float32).reshape(10, 2, 3)


def test_rows_in_a_file_are_read_in_any_order():
    file = RowFile()
    file.write(VALUES.tobytes())
    order = np.array([4, 5, 6, 0, 9, 8, 8, 1, 2])
    assert np.array_equal(file.rows((2, 3)).take(order).load(Machine()), VALUES[order])


def test_joined_rows_keep_the_transforms_of_their_pieces():
    rows = Rows.joined([Rows.of(VALUES[:4]), Rows.of(VALUES[4:]).then(np.negative, (2, 3))])
    loaded = rows.take(np.array([4, 3, 9])).entry(1).load(Machine())
    assert np.array_equal(loaded, [-VALUES[4, 1], VALUES[3, 1], -VALUES[9, 1]])


def test_means_span_several_blocks():
    machine = Machine(memory=5000)  # Two rows make a block.
    means = Rows.of(VALUES).means(np.array([1, 5, 4]), machine).load(machine)
    assert np.array_equal(means, [part.mean(0) for part in np.split(VALUES, [1, 6])])
