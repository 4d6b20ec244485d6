"""Selectors, protocols, matching and metrics."""
