"""Tables as market events."""
