"""Huge or degenerate input gets one line, and no crash."""

import os
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    refused,
    run,
    run_process,
    templates_file,
)

resource = pytest.importorskip("resource")


def png_chunk(kind, content):
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


@pytest.mark.parametrize("excess", ["8-bit frame", "1-bit frame", "frames", "member"])
def test_input_past_a_limit_is_refused_under_a_memory_cap(excess):
    (folder := Path("data/a")).mkdir(parents=True)
    if excess.endswith("frame"):
        header = struct.pack(">IIBBBBB", 60_000, 60_000, int(excess[0]), 0, 0, 0, 0)
        chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", zlib.compress(bytes(9999)))
        (folder / "1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks + png_chunk(b"IEND", b""))
    elif excess == "frames":
        (folder / "0.png").touch()
        for number in range(1, 20_001):
            os.link(folder / "0.png", f"data/a/{number}.png")
    else:
        member = tarfile.TarInfo("b/1.png")
        member.size = 4 << 30
        Path("data/b.tar").write_bytes(member.tobuf() + bytes(10240))

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    command = "templates data --layout {subject} -o out.h5 -j 1"
    assert "past the limit" in refused(command, runner=run_process, preexec_fn=limit_memory)


@pytest.mark.parametrize(
    "option",
    [
        *("--frame-step", "--cycle-frames", "--min-frames", "--components", "--seed", "--ranks"),
        *("--repeats", "--per-subject", "--shrinkage", "--pca-components"),
    ],
)
def test_a_huge_number_is_a_wrong_command(option):
    assert option in refused("evaluate . --method lda", option, "9" * 30, status=2)


@pytest.mark.parametrize("method", ["2dlda", "rsm --parts 3", "lda", "han-bhanu"])
@pytest.mark.parametrize("seed", range(3))
def test_a_scatter_of_zero_asks_for_shrinkage(method, seed):
    faces = np.random.default_rng(seed).integers(40, 200, (4, 16, 12)) / 255
    templates_file("t.h5", faces.repeat(3, 0), np.arange(4).repeat(3))
    assert "--shrinkage" in refused(f"fit t.h5 --method {method} --shrinkage 0 -o m.h5")
    run(f"fit t.h5 --method {method} --shrinkage 1e-30 -o m.h5", status=(0, 1))
