"""Runs gaitcli with one ingredient of a method taken out.

python -m benchmarks.ablated 'no bags' evaluate templates.h5
"""

import os
import sys
from typing import Any
from unittest.mock import patch

# BLAS reads this when numpy is imported, and the command line would set it too late.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from gaitcli.cli import main
from gaitcli.methods import crossview, robust
from gaitcli.templates import descriptor

_describe, _bank = descriptor.describe, descriptor.BANK

VARIANTS: dict[str, dict[str, Any]] = {
    "crossview": {
        "one subspace for all views": patch.object(crossview, "_DECAY", 1),
        "all strips count almost alike": patch.object(crossview, "_SHARPNESS", 0.1),
        "no weight on the legs": patch.object(crossview, "_LEG_WEIGHT", 1),
        "no handicap for crowding": patch.object(crossview, "_CROWDING_WEIGHT", 0),
        "no stretch of the axes": patch.object(crossview, "_STRETCH", 0),
    },
    "robust": {
        "no simulated damage": patch.dict(robust.DAMAGE, dict.fromkeys(robust.DAMAGE, 0)),
        "no bags": patch.dict(robust.DAMAGE, bag=0),
        "no coats": patch.dict(robust.DAMAGE, coat=0),
        "no holes": patch.dict(robust.DAMAGE, holes=0),
        "no arm swing": patch.dict(robust.DAMAGE, arm_swing=0),
        "no strides": patch.dict(robust.DAMAGE, stride=0),
        "no lost feet": patch.dict(robust.DAMAGE, lost_feet=0),
        "no tight outlines": patch.dict(robust.DAMAGE, tight_outline=0),
        "no square root": patch.object(descriptor, "describe", lambda rows: _describe(rows) ** 2),
        "no gain": patch.object(robust, "GAIN", 1),
        "one cosine for all strips": patch.object(robust, "_StripCosines", robust.Cosine),
        "each cycle matched alone": patch.object(robust, "_MeanProbeGallery", robust.Gallery),
        "envelope of --gabor": patch.object(
            descriptor, "BANK", _bank._replace(delta=2 * _bank.delta)
        ),
    },
}

if __name__ == "__main__":
    with (VARIANTS["crossview"] | VARIANTS["robust"])[sys.argv.pop(1)]:
        main()
