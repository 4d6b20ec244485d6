"""The command line. Only this package knows click. `commands.py` has the commands."""

import gc
import os

from gaitcli.compute import ONE_THREAD


def main() -> None:
    """Runs the command line as a process of its own, whose global settings are ours to choose."""
    os.environ.update(ONE_THREAD)
    # Files are replaced whole and never changed, so they need no locks, which some clusters lack.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    gc.set_threshold(50_000)  # Listing a data set makes many small objects, and no garbage.
    from gaitcli.cli.app import run

    run()
