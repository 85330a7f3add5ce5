"""Market logic as Rx operators."""
