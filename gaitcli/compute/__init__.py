"""Cores, memory, messages, and rows that are read in blocks."""

# The environment for a process of gaitcli's own. It spreads fixed tiles over its own threads.
# Threads inside a library would ignore the number of jobs, and make the rounding depend on theirs.
ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
