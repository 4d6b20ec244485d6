"""From a path to labelled sequences and their frames. Start at `scan.find_sequences`."""
