"""Shards and workers give what one process gives, and no shard is forgotten."""

import shutil
import zlib
from pathlib import Path

import pytest
from helpers import (
    SAMPLE,
    evaluate,
    read,
    refused,
    run,
)


def test_shards_together_give_what_one_run_gives(small):
    run("templates", small, "--size 16x12 -o whole.h5")
    for index in range(1, 8):
        run("templates", small, f"--size 16x12 --shard {index}/7 -o part{index}.h5")
    parts = " ".join(f"part{index}.h5" for index in range(7, 0, -1))
    run("templates", parts, "-o joined.h5")
    assert (read("joined.h5", "templates") == read("whole.h5", "templates")).all()
    assert (
        run("evaluate", parts, "--format json").stdout
        == run("evaluate whole.h5 --format json").stdout
    )
    assert "shard 7 of 7 is missing" in refused("fit", parts.removeprefix("part7.h5"), "-o m.h5")
    assert "counts from 1" in refused("templates", small, "--shard 0/7 -o x.h5", status=2)


def test_a_missing_shard_is_missed_whatever_is_joined_to_it(small):
    for source, subjects in {"A": ["001", "002"], "B": ["003"]}.items():
        for subject in subjects:
            shutil.copytree(small / subject, f"{source}/{subject}")
        for number in (1, 2):
            run(f"templates {source} --size 32x22 --shard {number}/2 -o {source}{number}.h5")
    assert evaluate("A1.h5 B2.h5 A2.h5 B1.h5 --method none")["subjects"] == 3
    run("templates A1.h5 A2.h5 -o A.h5")
    for sources in ("A1.h5 A2.h5 B1.h5", "A1.h5 B2.h5", "A.h5 B1.h5"):
        assert "shard 2 of 2 is missing" in refused("evaluate", sources)
    assert "is missing" in refused("templates A1.h5 --shard 1/1 -o x.h5")
    Path("A").rename("elsewhere")
    run("templates elsewhere --size 32x22 --shard 2/2 -o A2.h5")
    assert evaluate("A1.h5 A2.h5 --method none")["subjects"] == 2


@pytest.mark.parametrize("method", ["robust", "lda --gabor"])
def test_the_same_bytes_whatever_the_jobs(method):
    outputs = []
    for jobs in (1, 3):
        quiet = f"--jobs {jobs} --quiet"
        runs = [
            run("templates", SAMPLE, "--select 'view=90 subject=1-4' --size 64x44 -o t.h5", quiet),
            run(f"fit t.h5 --method {method} -o m.h5", quiet),
            run("project t.h5 --model m.h5 -o f.h5", quiet),
            run("evaluate f.h5 -o r.h5", quiet),
        ]
        assert not any(done.stdout or done.stderr for done in runs)
        outputs.append([zlib.crc32(Path(f"{name}.h5").read_bytes()) for name in "tmfr"])
    assert outputs[0] == outputs[1]
