"""Saved state: its form as plain data, the fingerprints of parameters, and migrations."""
