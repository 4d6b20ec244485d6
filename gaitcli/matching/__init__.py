"""Distances between features, and from probe sequences to enrolled subjects."""
