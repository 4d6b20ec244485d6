"""Cores, memory, messages, rows that are read in blocks, and linear algebra on such rows.

This file, `console`, `machine` and `workers` must not import numpy: a command starts its workers
first, so that they load numpy while it does.
"""

# The environment of gaitcli's processes, which spread fixed blocks over threads themselves. Threads
# inside a library would ignore `jobs`, and make the rounding depend on the number of cores.
ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
