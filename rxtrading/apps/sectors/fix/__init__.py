"""Orders from FIX logs and sockets."""
