"""A strategy's rows summed up as statistics, trades and curves."""
