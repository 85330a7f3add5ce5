"""The built-in indicators, a family to a file."""
