"""Windows of any shape, with indicators as their aggregates."""
