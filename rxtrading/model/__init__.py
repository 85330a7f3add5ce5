"""Records, columns, schemas and time: what every layer above speaks."""
