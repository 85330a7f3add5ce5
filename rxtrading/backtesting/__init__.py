"""What a position would have earned: fills, the figures that sum them up, and the report."""
