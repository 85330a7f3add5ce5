"""Backtesting: the simulator of fills, the statistics of its results, and the report."""
