"""Ticks from Kafka."""
