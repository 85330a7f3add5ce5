"""The groups of options that commands share, and the code that reads each group."""
