"""Checking that each symbol's events are in time order, and sorting those that are not."""
