"""Saved state: plain data, what it belongs to, and the migrations of older layouts."""
