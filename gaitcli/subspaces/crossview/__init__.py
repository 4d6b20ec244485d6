"""Matching across views: an LDA for each pair of views and each strip of the body."""
