"""Which sequences train, are enrolled and are probes, and the guard against leaks."""
