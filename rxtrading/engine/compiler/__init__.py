"""Steps as machine code that does just what Python does, or else hands the row back to Python."""
