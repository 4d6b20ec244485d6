"""Cores, memory and messages."""
