"""Indicators as further columns of a pandas, Polars or Arrow frame."""
