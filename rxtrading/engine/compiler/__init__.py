"""The compiler of steps. Its code gives Python's exact results, or leaves the row to Python."""
