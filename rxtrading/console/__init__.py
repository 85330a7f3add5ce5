"""The live view of a pipeline in a terminal."""
