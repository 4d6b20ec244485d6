"""Runs gaitcli with one ingredient of the robust method taken out.

python -m benchmarks.ablated 'no bags' evaluate templates.h5
"""

import os
import sys
from typing import Any
from unittest.mock import patch

_FAULTS = ("lost_feet", "tight_outline", "hole")
_DAMAGE = {
    "no simulated damage": ("bag", "coat", *_FAULTS),
    "no bags": ("bag",),
    "no coats": ("coat",),
    "no lost feet": ("lost_feet",),
    "no tight outlines": ("tight_outline",),
    "no holes": ("hole",),
}
VARIANTS = (*_DAMAGE, "no square root", "no gain", "no unit length", "envelope of --gabor")


def _change(variant: str) -> Any:
    from gaitcli.subspaces import robust
    from gaitcli.templates import descriptor

    if variant in _DAMAGE:
        return patch.dict(robust.DAMAGE, dict.fromkeys(_DAMAGE[variant], (0, 0)))
    describe, bank = descriptor.describe, descriptor.BANK
    return {
        "no square root": patch.object(descriptor, "describe", lambda rows: describe(rows) ** 2),
        "no gain": patch.object(robust, "GAIN", 1),
        "no unit length": patch.object(robust, "unit_rows", lambda rows: rows),
        "envelope of --gabor": patch.object(
            descriptor, "BANK", bank._replace(delta=2 * bank.delta)
        ),
    }[variant]


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from gaitcli.cli import main

    with _change(sys.argv.pop(1)):
        main()
