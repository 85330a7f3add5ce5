"""The Rx machinery under every source and operator. It knows nothing of markets."""
