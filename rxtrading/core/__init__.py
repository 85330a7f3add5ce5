"""What every room builds on: records, columns, time, the plan and saved state."""
