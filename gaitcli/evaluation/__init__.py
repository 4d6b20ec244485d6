"""From distances to trials, rates and intervals."""
