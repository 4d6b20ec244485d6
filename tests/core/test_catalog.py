"""The table of sequences, and how it maps to rows and to other tables."""

import numpy as np
from helpers import as_data


def catalog_of(values, subjects, **options):
    """Sequences with equal `values` are copies of each other."""
    return as_data(np.reshape(values, (-1, 1, 1)), subjects, **options).catalog


def test_rows_follow_each_other_in_the_order_of_their_sequences():
    catalog = catalog_of(range(5), "abc", row_counts=[2, 0, 3])
    assert catalog.row_owners.tolist() == [0, 0, 2, 2, 2]
    assert catalog.rows_of(np.array([2, 1, 0])).tolist() == [2, 3, 4, 0, 1]
    assert catalog.usable(np.arange(3)).tolist() == [0, 2]


def test_equal_names_are_the_same_people_only_if_a_recording_is_shared():
    lab = catalog_of([1, 2, 3], ["01", "02", "03"])
    assert lab.subjects_also_in(catalog_of([7, 8], ["01", "02"])) == set()
    assert lab.subjects_also_in(catalog_of([1, 8], ["renamed", "2"])) == {"01", "02"}
