"""What operators are built from: events as columns, the test for a trade, and base stages."""
