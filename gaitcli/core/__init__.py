"""What every package shares: errors, limits, labels, selectors and the table of sequences."""
