"""Ticks to bars: by the clock, and by activity."""
