"""The report of a strategy, and the heat map of a sweep."""
