"""Applications that are built on the library, each with its own records, readers and rules."""
