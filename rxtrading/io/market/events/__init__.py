"""Converting blocks of rows to batches of ticks, bars or quotes."""
