"""Sources that read iterables, async iterables and live feeds."""
