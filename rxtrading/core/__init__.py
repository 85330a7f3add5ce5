"""What the rest of the package builds on: records, columns, time, the plan and saved state."""
