"""Gait recognition experiments, from silhouette folders to a paper's tables."""

__version__ = "0.2.0"
