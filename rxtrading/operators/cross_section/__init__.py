"""Comparisons of all symbols within one window."""
