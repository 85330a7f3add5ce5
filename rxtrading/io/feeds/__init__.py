"""Events from iterables and live feeds."""
