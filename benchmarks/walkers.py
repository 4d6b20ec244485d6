"""Seeded, rendered walkers in CASIA-B's layout.

python -m benchmarks.walkers FOLDER            what sample_data/ holds
python -m benchmarks.walkers FOLDER --subjects 124 --frames 80 --size 240 320 --fps 25
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from gaitcli.core.arrays import Array

WALKS = ("nm-01", "nm-02", "nm-03", "nm-04", "nm-05", "nm-06", "bg-01", "bg-02", "cl-01", "cl-02")
_OVERSAMPLING = 3


@dataclass(frozen=True)
class Body:
    """Lengths in body heights, angles in radians."""

    leg: float = 0.5
    shoulders: float = 0.1
    chest: float = 0.068
    belly: float = 0.066
    limb: float = 0.036
    head: float = 0.06
    lean: float = 0.05
    stride: float = 0.38
    knee: float = 0.85
    arm_swing: float = 0.35
    elbow: float = 0.3
    cycle_seconds: float = 1.05

    def varied(self, random: np.random.Generator, amount: float) -> "Body":
        spread = {"leg": 0.04, "head": 0.07, "lean": 0.7, "arm_swing": 0.3, "elbow": 0.4}
        changed = {
            name: value * float(np.exp(amount * spread.get(name, 0.1) * random.normal()))
            for name, value in vars(self).items()
        }
        return replace(self, **changed)


Capsule = tuple[Array, Array, float]  # Two ends as (forward, sideways, up), and a radius.


def _pose(body: Body, phase: float, carried: Array | None, coat: float) -> list[Capsule]:
    def step(start: Array, angle: float, length: float) -> Array:
        return start + length * np.array([np.sin(angle), 0, -np.cos(angle)])

    hip = np.array([0, 0.012 * np.sin(phase), body.leg])
    neck = step(hip, np.pi - body.lean, 1 - body.leg - 2.4 * body.head)
    head = step(neck, np.pi - 3 * body.lean, 1.4 * body.head)
    capsules = [(neck, head, body.head * 0.5), (head, head, body.head)]
    for side, swing in ((1, phase), (-1, phase + np.pi)):
        across = np.array([0, side, 0])
        thigh = body.stride * np.sin(swing) + 0.08
        shin = thigh - body.knee * max(0, np.cos(swing + 0.6)) ** 2 - 0.1
        top = hip + 0.045 * across
        knee = step(top, thigh, body.leg / 2)
        ankle = step(knee, shin, body.leg / 2 - 0.02)
        shoulder = step(neck, 0, 0.035) + body.shoulders * across
        upper_arm = -body.arm_swing * np.sin(swing)
        elbow = step(shoulder, upper_arm, 0.17) + 0.015 * across
        chest = step(neck, 0, body.chest) + 0.04 * across
        capsules += [
            (top, knee, 1.25 * body.limb),
            (knee, ankle, 0.9 * body.limb),
            (ankle, step(ankle, shin + 1.5, 0.08), 0.02),
            (shoulder, elbow, 0.75 * body.limb + coat),
            (elbow, step(elbow, upper_arm + body.elbow, 0.19), 0.6 * body.limb + coat),
            (chest, (chest + top) / 2, body.chest + coat),
            ((chest + top) / 2, step(top, 0, 7 * coat - 0.03), body.belly + coat),
        ]
    if carried is not None:
        capsules.append((carried[:3], step(carried[:3], 0, 0.08), float(carried[3])))
    return capsules


def render(
    body: Body,
    view: float = 90,
    frames: int = 24,
    size: tuple[int, int] = (120, 160),
    fps: float = 12.5,
    condition: str = "nm",
    noise: float = 1.0,
    seed: int | list[int] = 0,
    travel: float = 1.0,
) -> Iterator[Array]:
    """Frames of 0 and 255. View 90 walks to the left and 0 towards the camera.

    `travel` is 0 on a treadmill. The walk is fitted to the picture, however long it is.
    """
    random = np.random.default_rng(seed)
    draw, angle, start = random.uniform, np.radians(view), random.uniform(0, 2 * np.pi)
    bag = np.array([draw(-0.13, 0.1), draw(-0.15, 0.15), draw(0.48, 0.72), draw(0.05, 0.08)])
    coat = draw(0.012, 0.028) if condition == "cl" else 0.0
    shadow, outline = noise * draw(0, 0.03), noise * draw(-50, 50)
    height, width = (_OVERSAMPLING * side for side in size)
    for frame in range(frames):
        along = travel * (frame / max(frames - 1, 1) - 0.5)
        scale = 0.62 * height * (1 + 0.35 * along * np.cos(angle))
        phase = start + 2 * np.pi * frame / (fps * body.cycle_seconds)
        capsules = _pose(body, phase, bag if condition == "bg" else None, coat)
        floor = min(min(a[2], b[2]) - radius for a, b, radius in capsules)
        origin = np.array([width * (0.5 - 0.56 * along * np.sin(angle)), height / 2 + scale / 2])
        camera = scale * np.array(
            [[-np.sin(angle), np.cos(angle), 0], [0.12 * np.cos(angle), 0.12 * np.sin(angle), -1]]
        )
        canvas = np.zeros((height, width), np.uint8)
        for *ends, radius in capsules:
            a, b = ((origin + camera @ (end - [0, 0, floor])).astype(int).tolist() for end in ends)
            cv2.line(canvas, a, b, 255, max(1, int(2 * radius * scale)))
        if noise:
            _spoil(canvas, origin, scale, shadow, noise, random)
        small = cv2.resize(canvas, size[::-1], interpolation=cv2.INTER_AREA)
        yield cv2.compare(small, 127 + outline, cv2.CMP_GT)


def _spoil(
    canvas: Array,
    feet: Array,
    scale: float,
    shadow: float,
    noise: float,
    random: np.random.Generator,
) -> None:
    """A shadow, holes in the body, and specks on the ground."""

    def ellipse(centre: Array, half_sizes: tuple[float, float], value: int) -> None:
        sizes = [max(1, int(scale * half)) for half in half_sizes]
        cv2.ellipse(canvas, centre.astype(int).tolist(), sizes, 0, 0, 360, value, -1)

    draw = random.uniform
    if shadow > 0.012:
        ellipse(feet, (draw(0.05, 0.16), shadow / 2), 255)
    for _ in range(random.poisson(0.9 * noise)):
        place = feet + scale * np.array([draw(-0.08, 0.08), -draw(0.1, 0.9)])
        ellipse(place, (draw(0.02, 0.07), draw(0.01, 0.04)), 0)
    for _ in range(random.poisson(0.3 * noise)):
        ellipse(draw(0, 1, 2) * canvas.shape[::-1], (draw(0.008, 0.02), draw(0.008, 0.015)), 255)


def write_data_set(
    root: Path,
    subjects: int = 10,
    views: tuple[int, ...] = (54, 90, 126),
    walks: tuple[str, ...] = WALKS,
    frames: int = 22,
    size: tuple[int, int] = (120, 160),
    fps: float = 12.5,
    seed: int = 0,
) -> None:
    """A subject is the same whatever else the set holds."""
    for subject, walk, view in product(range(1, subjects + 1), walks, views):
        walk_seed = [seed, subject, WALKS.index(walk)]
        body = Body().varied(np.random.default_rng([seed, subject]), 1)
        body = body.varied(np.random.default_rng([*walk_seed, 1]), 0.3)
        folder = root / f"{subject:03}" / walk / f"{view:03}"
        folder.mkdir(parents=True, exist_ok=True)
        pictures = render(body, view, frames, size, fps, walk[:2], seed=[*walk_seed, 2, view])
        for number, picture in enumerate(pictures, 1):
            png = cv2.imencode(
                ".png",
                picture,
                [
                    cv2.IMWRITE_PNG_COMPRESSION,
                    9,
                    cv2.IMWRITE_PNG_FILTER,
                    cv2.IMWRITE_PNG_FILTER_NONE,
                ],
            )[1]
            (folder / f"{number:03}.png").write_bytes(png.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("root", type=Path)
    for name in ("subjects", "frames", "seed"):
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--views", type=int, nargs="+")
    parser.add_argument("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--fps", type=float)
    write_data_set(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
