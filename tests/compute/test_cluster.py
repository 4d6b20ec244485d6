"""Work on a Dask cluster gives what one machine gives."""

import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from helpers import SAMPLE, printed, run

from gaitcli.compute.workers import Cluster

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster():
    """The address of a scheduler in this process, and its two worker processes."""
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
    ) as scheduler:
        address = scheduler.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address]
        command += ["--host", "127.0.0.1", "--no-nanny", "--nthreads", "1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            scheduler.wait_for_workers(2, timeout=60)
            yield address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_dask_gives_the_local_results_though_a_worker_is_killed(cluster, monkeypatch):
    address, workers = cluster
    for names in product(("001", "002", "003", "004", "005"), ("nm-01", "nm-05"), ("054", "090")):
        shutil.copytree(SAMPLE.joinpath(*names), Path("data", *names))
    wait_for_result = Cluster._result

    def kill_a_worker_first(self, future):
        workers[0].kill()
        return wait_for_result(self, future)

    monkeypatch.setattr(Cluster, "_result", kill_a_worker_first)
    run(f"templates data --size 32x22 -o remote.h5 --scheduler {address}")
    assert workers[0].wait(10) != 0
    run("templates data --size 32x22 -o local.h5")
    assert Path("remote.h5").read_bytes() == Path("local.h5").read_bytes()
    for options in (
        "local.h5 --gabor --method lda,2dlda --select view=90",
        "local.h5",
        "data --size 32x22 --method crossview --train subject=1-3 --test subject=4-5",
    ):
        command = f"evaluate {options} --format json"
        assert printed(command, f"--scheduler {address}") == printed(command)
