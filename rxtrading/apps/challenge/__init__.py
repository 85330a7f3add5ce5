"""The DEBS 2022 Grand Challenge: its queries, and a gRPC client and service for its protocol."""
