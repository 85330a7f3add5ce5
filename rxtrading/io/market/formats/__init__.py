"""What is known of market data files in advance: usual column names and vendors' layouts."""
