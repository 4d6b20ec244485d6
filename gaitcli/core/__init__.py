"""What every package shares: errors, limits, labels and selectors. Start with `catalog`."""
