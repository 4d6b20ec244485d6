"""The command line: one module a command. No other package imports click.

Commands import the rest of gaitcli only when they run, which keeps `--help` quick.
"""

import os

# gaitcli runs its own threads over fixed tiles. Threads inside BLAS would ignore --jobs and
# make the rounding depend on their number.
_BLAS_THREADS = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def main() -> None:
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    from gaitcli.cli.app import run

    run()
