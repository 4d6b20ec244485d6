"""Spreading work over threads and processes."""

import subprocess
import sys

import pytest

from gaitcli.compute.machine import Machine, Memory
from gaitcli.core.errors import GaitError


def test_results_come_in_order_and_few_items_are_under_way():
    started = []

    def items():
        for item in range(20):
            started.append(item)
            yield -item

    with Machine(2) as machine:
        for done, result in enumerate(machine.threads(abs, items(), at_once=3)):
            assert result == done and len(started) <= done + 3
    assert done == 19


def test_work_that_does_not_fit_names_a_budget_in_which_it_does():
    with pytest.raises(GaitError, match=r"a fit needs `memory='401M'`, or fewer axes$"):
        Memory(200 << 20).require((300 << 20) + 1, "a fit", "fewer axes")
    Memory(401 << 20).require((300 << 20) + 1, "a fit")


def test_workers_can_start_before_numpy_is_imported():
    program = "import sys, gaitcli.compute.machine; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
