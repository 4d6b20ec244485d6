"""Synthetic data, speed measurements and the accuracy table."""
