"""What an indicator is, and how it is run: its graph, the planner and the compiler."""
