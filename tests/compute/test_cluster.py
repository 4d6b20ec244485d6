import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import SAMPLE, printed, run, words

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    def dask(*arguments):
        command = [
            Path(sys.executable).with_name("dask"),
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            "scheduler.json",
        ]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path)

    processes = [dask("scheduler", "--port", "0")]
    processes += [dask("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
    try:
        with distributed.Client(scheduler_file="scheduler.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield json.loads(Path("scheduler.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_local_results_though_a_worker_is_killed(cluster):
    address, workers = cluster
    process = subprocess.Popen(words("templates", SAMPLE, f"-o remote.h5 --scheduler {address}"))
    while not any(path.stat().st_size > 1e6 for path in Path().glob(".*.resume")):
        assert process.poll() is None
        time.sleep(0.005)
    workers[0].kill()
    assert process.poll() is None
    assert process.wait(120) == 0
    run("templates", SAMPLE, "-o local.h5")
    assert Path("remote.h5").read_bytes() == Path("local.h5").read_bytes()
    for options in (
        "local.h5 --gabor --method lda,2dlda --select view=90",
        "local.h5 --select view=54,90",
        f"{SAMPLE} --method crossview --train subject=1-5 --test subject=6-10",
    ):
        command = f"evaluate {options} --format json"
        assert run(command, f"--scheduler {address}").stdout == printed(command)
