"""Templates files of any size, made by warping rendered GEIs.

python -m benchmarks.generated OUT.h5 SUBJECTS TAKES [--ou-mvlp]
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.walkers import Body, render
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.settings import TemplateSettings
from gaitcli.evaluation.protocol import named_protocol
from gaitcli.masks.walk import read_walk
from gaitcli.store.data import Data, write_data

OU_MVLP_VIEWS = (0, 15, 30, 45, 60, 75, 90, 180, 195, 210, 225, 240, 255, 270)
_BODIES = 31


@cache
def _gei(body: int, view: int, size: tuple[int, int], variant: int) -> Array:
    build = Body().varied(np.random.default_rng(body), 1)
    condition = ("nm", "nm", "nm", "bg", "cl")[variant]
    frames = list(
        render(build, view, 13, condition=condition, seed=[body, view, variant], travel=0)
    )
    walk = read_walk(frames, np.arange(len(frames)), TemplateSettings(size=size))
    return np.asarray(walk.passes[0][0].mean(0) / 255, np.float32)


def _template(subject: int, take: int, view: int, size: tuple[int, int], variants: int) -> Array:
    """A subject is a smooth warp of one of the bodies; a take adds a smaller warp and grain."""
    own, walk = np.random.default_rng(subject), np.random.default_rng([subject, take, view])
    shift = size[0] * (0.012 * own.normal(size=(9, 6, 2)) + 0.005 * walk.normal(size=(9, 6, 2)))
    places = cv2.resize(shift.astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)
    places += np.indices(size, np.float32)[::-1].transpose(1, 2, 0)
    gei = cv2.remap(
        _gei(subject % _BODIES, view, size, take % variants), places, None, cv2.INTER_LINEAR
    )
    grain = cv2.resize(walk.standard_normal((size[0] // 2, size[1] // 2), np.float32), size[::-1])
    return np.asarray(np.clip(gei + 0.25 * gei * (1 - gei) * grain, 0, 1))


def write_generated(output: Path, subjects: int, takes: int, ou_mvlp: bool = False) -> None:
    views, size = (OU_MVLP_VIEWS, (64, 44)) if ou_mvlp else ((90,), (128, 88))
    walks = list(product(range(1, subjects + 1), range(takes), views))
    labels = {
        "subject": texts(f"{subject:05}" for subject, _, _ in walks),
        "condition": texts(("even", "odd")[take % 2] for _, take, _ in walks),
        "take": texts(f"{take:02}" for _, take, _ in walks),
        "view": texts(f"{view:03}" for *_, view in walks),
    }
    paths = labels["subject"] + "/" + labels["take"] + "/" + labels["view"]
    catalog = Catalog.unread(paths, labels)
    catalog.facts["fingerprint"][:], catalog.facts["rows"][:] = paths, 1

    def read(positions: Array) -> Array:
        chosen = [walks[position] for position in positions.tolist()]
        return np.array([_template(s, t, v, size, 1 if ou_mvlp else 5) for s, t, v in chosen])

    rows = Rows(read, np.arange(len(walks)), size)
    protocol = named_protocol("ou-mvlp") if ou_mvlp else None
    counts, settings = np.full(len(walks), 13, np.int32), TemplateSettings(size=size)
    write_data(output, Data("", catalog, rows, rows, counts, settings, protocol, []), Machine())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("subjects", type=int)
    parser.add_argument("takes", type=int)
    parser.add_argument("--ou-mvlp", action="store_true")
    write_generated(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
