"""A query on Spark Structured Streaming."""
