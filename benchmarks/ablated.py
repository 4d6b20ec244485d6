"""Runs gaitcli with one ingredient of the robust method taken out.

python -m benchmarks.ablated 'no bags' evaluate templates.h5
"""

import os
import sys
from typing import Any
from unittest.mock import patch

_DAMAGE = {
    "no bags": "bag",
    "no coats": "coat",
    "no holes": "holes",
    "no arm swing": "arm_swing",
    "no strides": "stride",
    "no lost feet": "lost_feet",
    "no tight outlines": "tight_outline",
}
VARIANTS = (
    "no simulated damage",
    *_DAMAGE,
    "no square root",
    "no gain",
    "one cosine for all strips",
    "each cycle matched alone",
    "envelope of --gabor",
)


def _change(variant: str) -> Any:
    from gaitcli.subspaces import robust
    from gaitcli.templates import descriptor

    if variant in _DAMAGE:
        return patch.dict(robust.DAMAGE, {_DAMAGE[variant]: 0})
    describe, bank = descriptor.describe, descriptor.BANK
    return {
        "no simulated damage": patch.dict(robust.DAMAGE, dict.fromkeys(robust.DAMAGE, 0)),
        "no square root": patch.object(descriptor, "describe", lambda rows: describe(rows) ** 2),
        "no gain": patch.object(robust, "GAIN", 1),
        "one cosine for all strips": patch.object(robust, "_StripCosines", robust.Cosine),
        "each cycle matched alone": patch.object(robust, "_MeanProbeGallery", robust.Gallery),
        "envelope of --gabor": patch.object(
            descriptor, "BANK", bank._replace(delta=2 * bank.delta)
        ),
    }[variant]


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from gaitcli.cli import main

    with _change(sys.argv.pop(1)):
        main()
